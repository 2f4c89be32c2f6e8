#include "seismic/synth/truths.h"

#include <complex.h>
#include <fftw3.h>
#include <math.h>

/* One file of a single gather, which has a trace for each receiver. */
typedef struct {
    tlrs_pool *pool;
    const tlrs_context *context;
    const tlrs_scene *scene;
    tlrs_truth_files *files;
    double *point; /* where the gather is */
    tlrs_gather_writer *writer;
} gather_file;

static tlrs_status begin_file(gather_file *file, const char *name, tlrs_error *err) {
    const tlrs_scene *scene = file->scene;
    const tlrs_gather_axes axes = {.gathers = {1, file->point},
                                   .traces = scene->survey.receivers,
                                   .dt = scene->survey.sampling.dt,
                                   .sample_count = scene->survey.sampling.nt};
    const char *path = tlrs_pool_format(file->pool, err, "%s/%s", scene->job.folder, name);
    if (!path) return TLRS_ENOMEM;
    TLRS_TRY(tlrs_gather_writer_create(file->pool, file->context, path, &axes, &file->writer, err));
    file->files->writers[file->files->count++] = file->writer;
    const tlrs_parameter parameters[] = {
        {"central_receiver", .number = (double)scene->central_receiver},
        {"velocity", .number = scene->earth->layers.velocity},
        {"peak_frequency", .number = scene->job.peak_frequency},
        {0}};
    return tlrs_gather_writer_record(file->writer, parameters, err);
}

static tlrs_status write_field(const gather_file *file, const tlrs_field *field,
                               const float *values, tlrs_error *err) {
    const tlrs_span traces = {0, file->scene->survey.receivers.count};
    TLRS_TRY(tlrs_gather_writer_add(file->writer, field, err));
    return tlrs_gather_writer_write(file->writer, field->name, 0, traces, values, 1, err);
}

static tlrs_status write_traces(const gather_file *file, const char *name, const char *description,
                                const tlrs_mirrors *mirrors, tlrs_error *err) {
    const tlrs_stations *receivers = &file->scene->survey.receivers;
    const tlrs_span band = file->scene->band;
    const int64_t nfft = file->scene->survey.sampling.nfft, nt = file->scene->survey.sampling.nt;
    const int64_t half = nfft / 2 + 1;
    tlrs_c32 *spectra;
    float *period, *traces;
    TLRS_ALLOC(file->pool, spectra, receivers->count * half, err);
    TLRS_ALLOC(file->pool, period, nfft, err);
    TLRS_ALLOC(file->pool, traces, receivers->count * nt, err);
#pragma omp parallel for schedule(static)
    for (int64_t r = 0; r < receivers->count; r++)
        for (int64_t bin = band.first; bin < band.first + band.count; bin++)
            spectra[r * half + bin] =
                tlrs_mirrors_sum(mirrors, bin, file->point[0], receivers->xyz[3 * r],
                                 receivers->xyz[3 * r + 1] - file->point[1]);
    fftwf_plan plan =
        fftwf_plan_dft_c2r_1d((int)nfft, spectra, period, FFTW_ESTIMATE | FFTW_UNALIGNED);
    for (int64_t r = 0; r < receivers->count; r++) {
        fftwf_execute_dft_c2r(plan, spectra + r * half, period);
        for (int64_t t = 0; t < nt; t++) traces[r * nt + t] = period[t] / (float)nfft;
    }
    fftwf_destroy_plan(plan);
    return write_field(file, &(tlrs_field){name, description, .kind = TLRS_FIELD_TRACES}, traces,
                       err);
}

static tlrs_status write_reflectivity(gather_file *file, tlrs_error *err) {
    const tlrs_scene *scene = file->scene;
    const double depth = scene->earth->receiver_depth;
    const tlrs_experiment experiment = {depth, depth, TLRS_EMIT_REFLECTION,
                                        .heading = TLRS_UPGOING};
    tlrs_layers water_above = scene->earth->layers;
    water_above.free_surface = false;
    tlrs_mirrors mirrors;
    file->point = scene->survey.receivers.xyz + 3 * scene->central_receiver;
    TLRS_TRY(tlrs_scene_mirrors(file->pool, scene, &water_above, experiment, &mirrors, err));
    TLRS_TRY(begin_file(file, "reflectivity_truth.h5", err));
    return write_traces(file, "data", "exact reflection response below the receivers", &mirrors,
                        err);
}

/* By reciprocity, the focal point is the receiver of a source at each station. */
static tlrs_status find_green(const gather_file *file, tlrs_heading heading, tlrs_mirrors *mirrors,
                              tlrs_error *err) {
    const tlrs_earth *earth = file->scene->earth;
    const tlrs_experiment experiment = {earth->receiver_depth, earth->focal_depth,
                                        TLRS_EMIT_INJECTION, .heading = heading};
    return tlrs_scene_mirrors(file->pool, file->scene, &earth->layers, experiment, mirrors, err);
}

static tlrs_status write_direct(gather_file *file, tlrs_error *err) {
    const tlrs_stations *receivers = &file->scene->survey.receivers;
    tlrs_mirrors mirrors;
    TLRS_TRY(find_green(file, TLRS_DOWNGOING, &mirrors, err));
    mirrors.count = 1;
    TLRS_TRY(begin_file(file, "direct.h5", err));
    TLRS_TRY(write_traces(file, "data", "direct arrival from the focal point", &mirrors, err));
    float *traveltime;
    TLRS_ALLOC(file->pool, traveltime, receivers->count, err);
    for (int64_t r = 0; r < receivers->count; r++) {
        const double *at = receivers->xyz + 3 * r, *point = file->point;
        const double distance = hypot(hypot(at[0] - point[0], at[1] - point[1]), at[2] - point[2]);
        traveltime[r] = (float)(distance / mirrors.velocity);
    }
    const tlrs_field field = {"traveltime", "time of the direct arrival", "s",
                              .kind = TLRS_FIELD_PER_TRACE};
    return write_field(file, &field, traveltime, err);
}

static tlrs_status write_green(gather_file *file, tlrs_error *err) {
    static const struct {
        const char *name, *description;
        tlrs_heading heading;
    } fields[] = {{"data", "exact Green's function", TLRS_BOTH_WAYS},
                  {"green_minus", "its part that is up-going at the focal point", TLRS_UPGOING},
                  {"green_plus", "its part that is down-going at the focal point", TLRS_DOWNGOING}};
    TLRS_TRY(begin_file(file, "green_truth.h5", err));
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        tlrs_mirrors mirrors;
        TLRS_TRY(find_green(file, fields[i].heading, &mirrors, err));
        TLRS_TRY(write_traces(file, fields[i].name, fields[i].description, &mirrors, err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_truths_write(tlrs_pool *pool, const tlrs_context *context, const tlrs_scene *scene,
                              tlrs_truth_files *files, tlrs_error *err) {
    gather_file file = {pool, context, scene, .files = files};
    files->count = 0;
    if (scene->earth->layers.free_surface) return write_reflectivity(&file, err);
    if (scene->earth->focal_depth == 0) return TLRS_OK;
    TLRS_ALLOC(pool, file.point, 3, err);
    file.point[2] = scene->earth->focal_depth;
    TLRS_TRY(write_direct(&file, err));
    return write_green(&file, err);
}
