#include "core/neighbours.h"
#include "core/scratch.h"
#include "io/hdf5/image.h"
#include "io/plain_file.h"
#include "synth/streamer.h"

#include <stdio.h>

static const double SIGNATURE_PERIODS = 5, RMS_STEP = 0.02, MODEL_STEP = 5, MODEL_BOTTOM = 1500;

typedef struct {
    tlrs_pool *pool;
    const tlrs_context *context;
    const tlrs_streamer_survey *survey;
    double *offsets; /* [station]: from the central one */
    float *traces;
    tlrs_gather_writer *writer; /* of the latest file */
} truths;

static const char *path_of(const truths *out, const char *name, tlrs_error *err) {
    return tlrs_pool_format(out->pool, err, "%s/%s", out->survey->job.folder, name);
}

/* One gather, at this depth under the central station. */
static tlrs_status begin_gather(truths *out, const char *name, double z, tlrs_error *err) {
    const tlrs_streamer_survey *survey = out->survey;
    const double *centre = survey->stations.xyz + 3 * survey->central;
    const tlrs_gather_axes axes = {{1, (double[]){centre[0], centre[1], z}},
                                   survey->stations,
                                   survey->setting.dt,
                                   0,
                                   survey->setting.nt};
    const char *path = path_of(out, name, err);
    if (!path) return TLRS_ENOMEM;
    TLRS_TRY(tlrs_gather_writer_create(out->pool, out->context, path, &axes, &out->writer, err));
    const tlrs_parameter parameters[] = {
        {"central_receiver", .number = (double)survey->central},
        {"peak_frequency", .number = survey->setting.peak_frequency},
        {0}};
    return tlrs_gather_writer_record(out->writer, parameters, err);
}

static tlrs_status write_values(const truths *out, const tlrs_field *field, int64_t traces,
                                tlrs_error *err) {
    TLRS_TRY(tlrs_gather_writer_add(out->writer, field, err));
    return tlrs_gather_writer_write(out->writer, field->name, 0, (tlrs_span){0, traces},
                                    out->traces, 1, err);
}

static tlrs_status write_field(const truths *out, const char *name, const char *description,
                               tlrs_strata_field field, tlrs_error *err) {
    const int64_t count = out->survey->stations.count;
    tlrs_strata_setting lossless = out->survey->setting;
    lossless.q = 0;
    TLRS_TRY(tlrs_strata_traces(&lossless, field, out->offsets, count, out->traces, err));
    return write_values(out, &(tlrs_field){name, description, .kind = TLRS_FIELD_TRACES}, count,
                        err);
}

static tlrs_status write_gathers(truths *out, tlrs_error *err) {
    const tlrs_strata *strata = out->survey->setting.strata;
    const int64_t count = out->survey->stations.count;
    TLRS_TRY(begin_gather(out, "shot_truth.h5", 0, err));
    TLRS_TRY(write_field(out, "data", "reflection response with the signature",
                         TLRS_STRATA_REFLECTION, err));
    TLRS_TRY(write_field(out, "with_surface", "the same with the surface's multiples",
                         TLRS_STRATA_RECORDED, err));
    TLRS_TRY(tlrs_gather_writer_commit(out->writer, err));
    TLRS_TRY(begin_gather(out, "green_truth.h5", strata->focal_depth, err));
    TLRS_TRY(write_field(out, "data", "exact Green's function", TLRS_STRATA_GREEN, err));
    TLRS_TRY(write_field(out, "with_surface", "the same with the surface's multiples",
                         TLRS_STRATA_GREEN_RECORDED, err));
    TLRS_TRY(tlrs_gather_writer_commit(out->writer, err));
    TLRS_TRY(begin_gather(out, "direct.h5", strata->focal_depth, err));
    TLRS_TRY(
        write_field(out, "data", "direct arrival from the focal point", TLRS_STRATA_DIRECT, err));
    for (int64_t i = 0; i < count; i++)
        out->traces[i] = (float)tlrs_strata_traveltime(strata, out->offsets[i]);
    TLRS_TRY(write_values(out,
                          &(tlrs_field){"traveltime", "time of the direct arrival", "s",
                                        .kind = TLRS_FIELD_PER_TRACE},
                          count, err));
    return tlrs_gather_writer_commit(out->writer, err);
}

static tlrs_status write_signature(truths *out, tlrs_error *err) {
    const tlrs_strata_setting *setting = &out->survey->setting;
    const tlrs_stations origin = {1, (double[]){0, 0, 0}};
    const int64_t count = (int64_t)(SIGNATURE_PERIODS / setting->peak_frequency / setting->dt);
    const char *path = path_of(out, "signature.h5", err);
    if (!path) return TLRS_ENOMEM;
    TLRS_ALLOC(out->pool, out->traces, count, err);
    for (int64_t t = 0; t < count; t++)
        out->traces[t] =
            (float)tlrs_gun_signature(setting->peak_frequency, (double)t * setting->dt);
    TLRS_TRY(tlrs_gather_writer_create(out->pool, out->context, path,
                                       &(tlrs_gather_axes){origin, origin, setting->dt, 0, count},
                                       &out->writer, err));
    TLRS_TRY(write_values(
        out, &(tlrs_field){"data", "the gun's signature", .kind = TLRS_FIELD_TRACES}, 1, err));
    return tlrs_gather_writer_commit(out->writer, err);
}

/* The model has one column, which holds at every x and y. */
static tlrs_status write_model(const truths *out, tlrs_error *err) {
    const tlrs_strata *strata = out->survey->setting.strata;
    double zero = 0, bottom = strata->thickness[0];
    tlrs_grid grid = {.count = {1, 1, (int64_t)(MODEL_BOTTOM / MODEL_STEP) + 1},
                      .axis = {&zero, &zero}};
    tlrs_image_writer *writer;
    float *column;
    const char *path = path_of(out, "velocity.h5", err);
    if (!path) return TLRS_ENOMEM;
    TLRS_ALLOC(out->pool, grid.axis[2], grid.count[2], err);
    TLRS_ALLOC(out->pool, column, grid.count[2], err);
    for (int64_t i = 0, layer = 0; i < grid.count[2]; i++) {
        const double z = grid.axis[2][i] = MODEL_STEP * (double)i;
        if (z > bottom)
            bottom = ++layer < TLRS_STRATA - 1 ? bottom + strata->thickness[layer] : INFINITY;
        column[i] =
            (float)((strata->velocity[layer] + strata->velocity[layer + (z == bottom)]) / 2);
    }
    TLRS_TRY(tlrs_image_writer_create(out->pool, out->context, path, &grid, &writer, err));
    TLRS_TRY(tlrs_image_writer_add(writer, "data", "velocity", "m/s", err));
    TLRS_TRY(tlrs_image_writer_column(writer, "data", 0, column, err));
    return tlrs_image_writer_commit(writer, err);
}

static tlrs_status write_table(const truths *out, const char *name, const char *header,
                               const double *values, int64_t rows, int columns, tlrs_error *err) {
    tlrs_staged_file *staged;
    tlrs_plain_file *file;
    char text[64];
    const char *path = path_of(out, name, err);
    if (!path) return TLRS_ENOMEM;
    TLRS_TRY(tlrs_staged_file_begin(out->pool, path, &staged, err));
    TLRS_TRY(tlrs_plain_file_stage(out->pool, staged, &file, err));
    TLRS_TRY(tlrs_plain_file_append(file, text, snprintf(text, sizeof text, "%s\n", header), err));
    for (int64_t i = 0; i < rows * columns; i++) {
        const int length =
            snprintf(text, sizeof text, "%.4f%c", values[i], (i + 1) % columns ? ' ' : '\n');
        TLRS_TRY(tlrs_plain_file_append(file, text, length, err));
    }
    return tlrs_staged_file_commit(staged, err);
}

tlrs_status tlrs_streamer_write_truths(const tlrs_context *context,
                                       const tlrs_streamer_survey *survey, tlrs_error *err) {
    TLRS_SCRATCH(pool);
    const tlrs_stations *stations = &survey->stations;
    const int64_t times = (int64_t)((double)survey->setting.nt * survey->setting.dt / RMS_STEP);
    truths out = {.pool = pool, .context = context, .survey = survey};
    double *rms;
    TLRS_ALLOC(pool, out.offsets, stations->count, err);
    TLRS_ALLOC(pool, out.traces, stations->count * survey->setting.nt, err);
    TLRS_ALLOC(pool, rms, 2 * times, err);
    for (int64_t i = 0; i < stations->count; i++)
        out.offsets[i] = tlrs_distance(stations->xyz + 3 * i, stations->xyz + 3 * survey->central);
    for (int64_t i = 0; i < times; i++) {
        rms[2 * i] = RMS_STEP * (double)(i + 1);
        rms[2 * i + 1] = tlrs_strata_rms_velocity(survey->setting.strata, rms[2 * i]);
    }
    TLRS_TRY(write_gathers(&out, err));
    TLRS_TRY(write_signature(&out, err));
    TLRS_TRY(write_model(&out, err));
    TLRS_TRY(write_table(&out, "rms.txt", "# time (s), rms velocity (m/s)", rms, times, 2, err));
    return write_table(&out, "stations.txt", "x y z", stations->xyz, stations->count, 3, err);
}
