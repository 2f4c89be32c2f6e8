#include "synth/truths.h"

#include <complex.h>
#include <fftw3.h>
#include <math.h>

/* One file whose gathers have a trace for each receiver. */
typedef struct {
    tlrs_pool *pool;
    const tlrs_context *context;
    const tlrs_scene *scene;
    tlrs_truth_files *files;
    tlrs_stations points; /* where the gathers are */
    tlrs_gather_writer *writer;
} gather_file;

static tlrs_status begin_file(gather_file *file, const char *name, tlrs_error *err) {
    const tlrs_scene *scene = file->scene;
    const tlrs_gather_axes axes = {.gathers = file->points,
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

static tlrs_status write_gather(tlrs_pool *scratch, const gather_file *file, const char *name,
                                int64_t gather, const tlrs_mirrors *mirrors, tlrs_error *err) {
    const tlrs_stations *receivers = &file->scene->survey.receivers;
    const tlrs_span band = file->scene->band;
    const int64_t nfft = file->scene->survey.sampling.nfft, nt = file->scene->survey.sampling.nt;
    const int64_t half = nfft / 2 + 1;
    const double *point = file->points.xyz + 3 * gather;
    tlrs_c32 *spectra;
    float *period, *traces;
    TLRS_ALLOC(scratch, spectra, receivers->count * half, err);
    TLRS_ALLOC(scratch, period, nfft, err);
    TLRS_ALLOC(scratch, traces, receivers->count * nt, err);
#pragma omp parallel for schedule(static)
    for (int64_t r = 0; r < receivers->count; r++)
        for (int64_t bin = band.first; bin < band.first + band.count; bin++)
            spectra[r * half + bin] =
                tlrs_mirrors_sum(mirrors, bin, point[0], receivers->xyz[3 * r],
                                 receivers->xyz[3 * r + 1] - point[1]);
    fftwf_plan plan =
        fftwf_plan_dft_c2r_1d((int)nfft, spectra, period, FFTW_ESTIMATE | FFTW_UNALIGNED);
    for (int64_t r = 0; r < receivers->count; r++) {
        fftwf_execute_dft_c2r(plan, spectra + r * half, period);
        for (int64_t t = 0; t < nt; t++) traces[r * nt + t] = period[t] / (float)nfft;
    }
    fftwf_destroy_plan(plan);
    return tlrs_gather_writer_write(file->writer, name, gather, (tlrs_span){0, receivers->count},
                                    traces, 1, err);
}

static tlrs_status write_traces(const gather_file *file, const char *name, const char *description,
                                const tlrs_mirrors *mirrors, tlrs_error *err) {
    const tlrs_field field = {name, description, .kind = TLRS_FIELD_TRACES};
    TLRS_TRY(tlrs_gather_writer_add(file->writer, &field, err));
    for (int64_t gather = 0; gather < file->points.count; gather++) {
        tlrs_pool scratch = {0};
        TLRS_TRY(
            tlrs_pool_finish(&scratch, write_gather(&scratch, file, name, gather, mirrors, err)));
    }
    return TLRS_OK;
}

static tlrs_status write_reflectivity(gather_file *file, tlrs_error *err) {
    const tlrs_scene *scene = file->scene;
    const double depth = scene->earth->receiver_depth;
    const tlrs_experiment experiment = {depth, depth, TLRS_EMIT_REFLECTION,
                                        .heading = TLRS_UPGOING};
    tlrs_layers water_above = scene->earth->layers;
    water_above.free_surface = false;
    tlrs_mirrors mirrors;
    file->points = (tlrs_stations){1, scene->survey.receivers.xyz + 3 * scene->central_receiver};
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
        const double *at = receivers->xyz + 3 * r, *point = file->points.xyz;
        const double distance = hypot(hypot(at[0] - point[0], at[1] - point[1]), at[2] - point[2]);
        traveltime[r] = (float)(distance / mirrors.velocity);
    }
    const tlrs_field field = {"traveltime", "time of the direct arrival", "s",
                              .kind = TLRS_FIELD_PER_TRACE};
    TLRS_TRY(tlrs_gather_writer_add(file->writer, &field, err));
    return tlrs_gather_writer_write(file->writer, field.name, 0, (tlrs_span){0, receivers->count},
                                    traveltime, 1, err);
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

static tlrs_status write_shots(gather_file *file, tlrs_error *err) {
    const tlrs_layers *layers = &file->scene->earth->layers;
    const tlrs_experiment experiment = {.emission = TLRS_EMIT_SHOT, .heading = TLRS_UPGOING};
    tlrs_mirrors mirrors;
    file->points = file->scene->shots;
    TLRS_TRY(tlrs_scene_mirrors(file->pool, file->scene, layers, experiment, &mirrors, err));
    TLRS_TRY(begin_file(file, "shots.h5", err));
    TLRS_TRY(write_traces(file, "data", "reflection response with a wavelet", &mirrors, err));
    TLRS_TRY(begin_file(file, "primaries_truth.h5", err));
    tlrs_mirrors_keep_primaries(layers, false, &mirrors);
    TLRS_TRY(write_traces(file, "data", "exact primaries", &mirrors, err));
    tlrs_mirrors_keep_primaries(layers, true, &mirrors);
    return write_traces(file, "compensated", "exact primaries without transmission loss", &mirrors,
                        err);
}

tlrs_status tlrs_truths_write(tlrs_pool *pool, const tlrs_context *context, const tlrs_scene *scene,
                              tlrs_truth_files *files, tlrs_error *err) {
    gather_file file = {pool, context, scene, .files = files};
    files->count = 0;
    if (scene->job.nodes.on_sea_bed) return TLRS_OK;
    if (scene->earth->layers.free_surface) return write_reflectivity(&file, err);
    if (scene->earth->focal_depth == 0) return TLRS_OK;
    file.points.count = 1;
    TLRS_ALLOC(pool, file.points.xyz, 3, err);
    file.points.xyz[2] = scene->earth->focal_depth;
    TLRS_TRY(write_direct(&file, err));
    TLRS_TRY(write_green(&file, err));
    return write_shots(&file, err);
}
