#include "synth/streamer.h"

#include "core/scratch.h"
#include "io/output/target.h"
#include "io/segy/writer.h"
#include "io/text/number_list.h"

#include <complex.h>
#include <math.h>

static const tlrs_strata STRATA = {.velocity = {1500, 1700, 1600, 2050, 2400},
                                   .density = {1000, 2000, 1250, 2300, 2900},
                                   .thickness = {200, 150, 240, 320},
                                   .focal_depth = 740};
static const double DT = 0.004, SPACING = 12.5, PEAK = 16, GAP = 100;
static const double SOURCE_DEPTH = 6, CABLE_DEPTH = 10, HIGHEST_PEAK = 30, WIDEST = 2e4;
enum { STATIONS = 161, SAMPLES = 512, DRAW_JITTER = 200, DRAW_NOISE };

tlrs_status tlrs_streamer_refuse_options(const tlrs_synth_job *job, tlrs_error *err) {
    const tlrs_streamer_options *tow = &job->streamer;
    if (tow->near_offset < 0 && !tow->samples && !tow->cables && !tow->shot_every && !tow->missed &&
        !tow->no_ghosts && tow->source_depth + tow->cable_depth + tow->q == 0 &&
        tow->feather == 0 && tow->azimuth == 0 && tow->shot_shift == 0)
        return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_EUSAGE,
        "only streamer has cables, shot lines and loss; model that, or drop their options");
}

static tlrs_status check_options(const tlrs_synth_job *job, tlrs_error *err) {
    const tlrs_node_options *nodes = &job->nodes;
    const tlrs_streamer_options *tow = &job->streamer;
    if (job->sources.nx != job->receivers.nx || job->sources.ny != job->receivers.ny)
        return TLRS_FAIL(err, TLRS_EUSAGE, "streamer: has one set of stations; give --stations");
    if (job->fmin >= 0 || job->fmax >= 0 || job->every > 1 || job->parts > 1 || job->shots)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "streamer: writes all its shots in time; drop --fmin, --fmax, --every, "
                         "--part and --shots");
    if (nodes->sensors || nodes->on_sea_bed || nodes->spacing > 0 || nodes->slope != 0 ||
        nodes->bad_shots || tlrs_has_sensor_faults(nodes))
        return TLRS_FAIL(err, TLRS_EUSAGE, "streamer: has no ocean-bottom nodes; use seabed");
    if (job->peak_frequency > HIGHEST_PEAK)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "--peak: streamer is sampled at %g s; give at most %g Hz", DT,
                         HIGHEST_PEAK);
    if (tow->no_ghosts && tow->source_depth + tow->cable_depth > 0)
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "--no-ghosts puts the source and the cables at z = 0; drop it, or their depths");
    return TLRS_OK;
}

static void take_defaults(tlrs_synth_job *job) {
    tlrs_streamer_options *tow = &job->streamer;
    if (!job->receivers.nx) job->receivers = (tlrs_station_counts){STATIONS, 1};
    if (job->spacing == 0) job->spacing = SPACING;
    if (job->peak_frequency == 0) job->peak_frequency = PEAK;
    if (tow->near_offset < 0) tow->near_offset = job->spacing * (floor(GAP / job->spacing) + 1);
    if (tow->source_depth == 0 && !tow->no_ghosts) tow->source_depth = SOURCE_DEPTH;
    if (tow->cable_depth == 0 && !tow->no_ghosts) tow->cable_depth = CABLE_DEPTH;
    if (!tow->samples) tow->samples = SAMPLES;
    if (!tow->shot_every) tow->shot_every = 1;
    if (!tow->cables || tow->cables >= 2 * job->receivers.ny)
        tow->cables = 2 * job->receivers.ny - 1;
}

/* A place is a complex number of metres, whose real part runs along the boat's course. */
static void to_map(const tlrs_synth_job *job, tlrs_c64 place, double z, double xyz[3]) {
    place *= cexp(I * job->streamer.azimuth * M_PI / 180);
    xyz[0] = creal(place);
    xyz[1] = cimag(place);
    xyz[2] = z;
}

static tlrs_c64 station_place(const tlrs_synth_job *job, int64_t station) {
    const tlrs_station_counts grid = job->receivers;
    const int64_t half_steps[] = {2 * (station % grid.nx) + 1 - grid.nx,
                                  2 * (station / grid.nx) + 1 - grid.ny};
    return job->spacing / 2 * ((double)half_steps[0] + I * (double)half_steps[1]);
}

tlrs_status tlrs_streamer_lay_out(tlrs_pool *pool, const tlrs_synth_job *given,
                                  tlrs_streamer_survey *survey, tlrs_error *err) {
    tlrs_synth_job *job = &survey->job;
    const tlrs_streamer_options *tow = &job->streamer;
    TLRS_TRY(check_options(given, err));
    *job = *given;
    take_defaults(job);
    const tlrs_station_counts grid = job->receivers;
    const double length = job->spacing * (double)(grid.nx - 1);
    if (tow->near_offset >= length || job->spacing * (double)tlrs_max(grid.nx, grid.ny) > WIDEST)
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "streamer: the stations span %g m along x, but must span more than the near "
            "offset of %g m and at most %g m either way; change --stations or --spacing",
            length, tow->near_offset, WIDEST);
    survey->setting = (tlrs_strata_setting){
        &STRATA,           grid.ny > 1 ? 3 : 2, DT,    tow->samples, job->peak_frequency,
        tow->source_depth, tow->cable_depth,    tow->q};
    survey->central = grid.ny / 2 * grid.nx + grid.nx / 2;
    survey->stations.count = grid.nx * grid.ny;
    TLRS_ALLOC(pool, survey->stations.xyz, 3 * survey->stations.count, err);
    for (int64_t i = 0; i < survey->stations.count; i++)
        to_map(job, station_place(job, i), 0, survey->stations.xyz + 3 * i);
    return TLRS_OK;
}

/* The layers are flat, so every shot records the same traces. */
typedef struct {
    const tlrs_synth_job *job;
    int64_t channels, written;
    float *traces; /* [cable][channel][time] */
    float *noisy;
    double noise;
    tlrs_segy_writer *writer;
} spread;

/* From the source, before feathering. */
static tlrs_c64 channel_place(const spread *cables, int64_t channel) {
    const tlrs_synth_job *job = cables->job;
    const int64_t aside = channel / cables->channels - (job->streamer.cables - 1) / 2;
    return job->spacing * (I * (double)aside - (double)(channel % cables->channels)) -
           job->streamer.near_offset;
}

static tlrs_status model_spread(tlrs_pool *pool, const tlrs_streamer_survey *survey, spread *cables,
                                tlrs_error *err) {
    const tlrs_streamer_options *tow = &survey->job.streamer;
    const int64_t count = tow->cables * cables->channels;
    double *offsets, power = 0;
    TLRS_ALLOC(pool, offsets, count, err);
    TLRS_ALLOC(pool, cables->traces, count * tow->samples, err);
    TLRS_ALLOC(pool, cables->noisy, tow->samples, err);
    for (int64_t i = 0; i < count; i++) offsets[i] = cabs(channel_place(cables, i));
    TLRS_TRY(tlrs_strata_traces(&survey->setting,
                                tow->no_ghosts ? TLRS_STRATA_RECORDED : TLRS_STRATA_PRESSURE,
                                offsets, count, cables->traces, err));
    for (int64_t i = 0; i < count * tow->samples; i++) power += pow(cables->traces[i], 2);
    cables->noise = survey->job.noise * sqrt(power / (double)(count * tow->samples));
    return TLRS_OK;
}

static const float *with_noise(const spread *cables, const float *trace) {
    const uint64_t seed = tlrs_random_bits(
        tlrs_random_bits((uint64_t)cables->job->seed, DRAW_NOISE), cables->written);
    if (cables->noise == 0) return trace;
    for (int64_t t = 0; t < cables->job->streamer.samples; t++) {
        const double size = sqrt(-2 * log((1 + tlrs_random_uniform(seed, 2 * t)) / 2));
        cables->noisy[t] = trace[t] + (float)(cables->noise * size *
                                              cos(M_PI * tlrs_random_uniform(seed, 2 * t + 1)));
    }
    return cables->noisy;
}

/* Only the channels over the stations record. */
static tlrs_status write_shot(spread *cables, int64_t station, tlrs_error *err) {
    const tlrs_synth_job *job = cables->job;
    const tlrs_streamer_options *tow = &job->streamer;
    const uint64_t seed = tlrs_random_bits((uint64_t)job->seed, DRAW_JITTER);
    const tlrs_c64 planned = station_place(job, station) + tow->shot_shift * job->spacing;
    const tlrs_c64 corner = -station_place(job, 0) + 0.25 * job->spacing * (1 + I);
    const tlrs_c64 shot = planned + job->jitter * job->spacing *
                                        (tlrs_random_uniform(seed, 2 * station) +
                                         I * tlrs_random_uniform(seed, 2 * station + 1));
    double source[3], receiver[3];
    to_map(job, shot, tow->source_depth, source);
    for (int64_t channel = 0; channel < tow->cables * cables->channels; channel++) {
        const tlrs_c64 behind = channel_place(cables, channel);
        if (fabs(creal(planned + behind)) > creal(corner) ||
            fabs(cimag(planned + behind)) > cimag(corner))
            continue;
        to_map(job, shot + behind * cexp(I * tow->feather * M_PI / 180), tow->cable_depth,
               receiver);
        TLRS_TRY(tlrs_segy_writer_append(
            cables->writer, station, channel, source, receiver,
            with_noise(cables, cables->traces + channel * tow->samples), 1, err));
        cables->written++;
    }
    return TLRS_OK;
}

tlrs_status tlrs_streamer_write(const tlrs_context *context, const tlrs_streamer_survey *survey,
                                tlrs_error *err) {
    TLRS_SCRATCH(pool);
    const tlrs_synth_job *job = &survey->job;
    const tlrs_streamer_options *tow = &job->streamer;
    const int64_t nx = job->receivers.nx, count = survey->stations.count;
    spread cables = {.job = job, .channels = nx + 1 - (int64_t)(tow->near_offset / job->spacing)};
    const tlrs_segy_plan plan = {.sample_count = tow->samples,
                                 .traces_per_gather = tow->cables * cables.channels,
                                 .step = DT,
                                 .largest_xy = 4 * WIDEST,
                                 .largest_z = fmax(tow->source_depth, tow->cable_depth)};
    const double traces = (double)(count * cables.channels) *
                          (double)tlrs_min(tow->cables, job->receivers.ny) /
                          (double)(2 * tow->shot_every);
    const char *path = tlrs_pool_format(pool, err, "%s/shots.sgy", job->folder);
    tlrs_number_list list = {0};
    bool *missed;
    if (!path) return TLRS_ENOMEM;
    if (tow->missed)
        TLRS_TRY(tlrs_number_list_parse(pool, "--missed-shots", tow->missed, count, &list, err));
    TLRS_ALLOC(pool, missed, count, err);
    for (int64_t i = 0; i < list.count; i++) missed[list.items[i]] = true;
    TLRS_TRY(tlrs_output_check_space(job->folder, job->folder,
                                     traces * (double)(240 + 4 * tow->samples), err));
    TLRS_TRY(tlrs_segy_writer_create(pool, context, path, &plan, &cables.writer, err));
    TLRS_TRY(model_spread(pool, survey, &cables, err));
    for (int64_t station = 0; station < count; station++) {
        TLRS_TRY(tlrs_stop_check(context->ranks.stop, err));
        if (!missed[station] && (nx - 1 - station % nx) % tow->shot_every == 0)
            TLRS_TRY(write_shot(&cables, station, err));
    }
    if (cables.written == 0)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "streamer: no shot has a channel over the stations; miss fewer, or give "
                         "more --stations");
    tlrs_note(context, "streamer: %lld traces over %lld stations, in %d-D",
              (long long)cables.written, (long long)count, survey->setting.dimensions);
    TLRS_TRY(tlrs_streamer_write_truths(context, survey, err));
    return tlrs_segy_writer_commit(cables.writer, err);
}
