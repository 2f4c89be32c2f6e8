#include "synth/earths.h"

#include "io/text/number_list.h"
#include "synth/nodes.h"

#include <math.h>
#include <string.h>

static const tlrs_earth earths[] =
    {[TLRS_EARTH_SEABED] = {.name = "seabed",
                            .layers = {.velocity = 1500,
                                       .cell = 10,
                                       .free_surface = true,
                                       .interface_count = 3,
                                       .interfaces = {{110, 0.4}, {200, -0.25}, {300, 0.3}}},
                            .sampling = {.dt = 0.008, .nfft = 256, .nt = 128},
                            .fmin = 2,
                            .fmax = 32,
                            .peak_frequency = 12,
                            .sources = {23, 17},
                            .receivers = {28, 22}, /* even: none on an axis of symmetry */
                            .spacing = 20,
                            .source_depth = 10,
                            .receiver_depth = 40,
                            .slice_file_count = 2,
                            .slice_files = {{"down.h5", TLRS_EMIT_WAVELET, TLRS_DOWNGOING},
                                            {"up.h5", TLRS_EMIT_WAVELET, TLRS_UPGOING}}},
     [TLRS_EARTH_LAYERS] = {.name = "layers",
                            .layers = {.velocity = 2000,
                                       .cell = 10,
                                       .interface_count = 3,
                                       .interfaces = {{80, 0.55}, {220, -0.55}, {410, 0.25}}},
                            .sampling = {.dt = 0.008, .nfft = 160, .nt = 80},
                            .fmin = 1,
                            .fmax = 52,
                            .peak_frequency = 20,
                            .sources = {27, 27},
                            .receivers = {27, 27},
                            .spacing = 25,
                            .focal_depth = 350,
                            .slice_file_count = 1,
                            .slice_files = {{"reflection.h5", TLRS_EMIT_REFLECTION, TLRS_UPGOING}}},
     [TLRS_EARTH_CARPET] =
         {.name = "carpet",
          .layers = {.velocity = 2400,
                     .dip = 5,
                     .cell = 40,
                     .interface_count = 5,
                     .interfaces =
                         {{200, 0.375}, {360, -0.3}, {560, 0.43}, {760, -0.33}, {880, 0.27}}},
          .diffractors = {.count = 500, .top = 250, .bottom = 1000, .strength = 1.5},
          .sampling = {.dt = 0.0025, .nfft = 1201, .nt = 601},
          .fmax = 49.7, /* bins 0 to 149 */
          .sources = {121, 81},
          .receivers = {121, 81},
          .spacing = 15,
          .slice_file_count = 1,
          .slice_files = {{"reflection.h5", TLRS_EMIT_REFLECTION, TLRS_UPGOING}}},
     [TLRS_EARTH_ROUGH] = {.name = "rough",
                           .layers = {.velocity = 1500,
                                      .cell = 10,
                                      .interface_count = 2,
                                      .interfaces = {{150, 0.4}, {320, -0.25}}},
                           .relief = 12,
                           .facet = 16,
                           .sampling = {.dt = 0.01, .nfft = 320, .nt = 160},
                           .fmin = 5,
                           .fmax = 40,
                           .sources = {51, 51},
                           .receivers = {51, 51},
                           .spacing = 20,
                           .slice_file_count = 1,
                           .slice_files = {{"reflection.h5", TLRS_EMIT_REFLECTION, TLRS_UPGOING}}}};

static void take_defaults(const tlrs_earth *earth, tlrs_synth_job *job) {
    if (job->sources.nx == 0) job->sources = earth->sources;
    if (job->receivers.nx == 0) job->receivers = earth->receivers;
    if (job->spacing == 0) job->spacing = earth->spacing;
    if (job->peak_frequency == 0) job->peak_frequency = earth->peak_frequency;
    if (job->relief < 0) job->relief = earth->relief;
    if (job->fmin < 0) job->fmin = earth->fmin;
    if (job->fmax < 0) job->fmax = earth->fmax;
}

static bool same_grid(const tlrs_synth_job *job) {
    return job->sources.nx == job->receivers.nx && job->sources.ny == job->receivers.ny;
}

static double farthest_x(const tlrs_scene *scene) {
    return scene->half_width + scene->job.jitter * scene->job.spacing;
}

static tlrs_status check_against_earth(const tlrs_scene *scene, tlrs_error *err) {
    const tlrs_earth *earth = scene->earth;
    if (earth->focal_depth > 0 && !same_grid(&scene->job))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: its sources and receivers are the same stations; use --stations",
                         earth->name);
    if (earth->peak_frequency == 0 && scene->job.peak_frequency != 0)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: carries no wavelet; drop --peak", earth->name);
    if (earth->focal_depth == 0 && scene->job.shots)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has no shot gathers; drop --shots", earth->name);
    if (earth->facet == 0 && scene->job.relief > 0)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has plane interfaces; drop --relief", earth->name);
    if (scene->job.noise == 0 && scene->job.noise_spread > 1)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "--noise-spread: there is no noise to spread; give --noise");
    const double slope = sin(earth->layers.dip * M_PI / 180);
    if (farthest_x(scene) * slope >= earth->layers.interfaces[0].depth)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: the first interface meets the surface %.0f m from the centre, within "
                         "the stations; use fewer along x or a smaller --spacing",
                         earth->name, earth->layers.interfaces[0].depth / slope);
    return TLRS_OK;
}

static tlrs_status choose_band(tlrs_scene *scene, tlrs_error *err) {
    const tlrs_synth_job *job = &scene->job;
    const double step = tlrs_bin_frequency(&scene->earth->sampling, 1);
    const double nyquist = 0.5 / scene->earth->sampling.dt;
    if (job->fmax > nyquist)
        return TLRS_FAIL(err, TLRS_EUSAGE, "--fmax: %s is sampled up to %g Hz; give at most that",
                         scene->earth->name, nyquist);
    const double slack = job->fmin == job->fmax ? 0.5 : 1e-6;
    const int64_t highest = scene->earth->sampling.nfft / 2;
    const double first = ceil(job->fmin / step - slack);
    const double last = job->fmin == job->fmax ? first : floor(job->fmax / step + slack);
    if (first > last || first > (double)highest)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: has no frequency from %g to %g Hz, as they are %.4g Hz apart; widen "
                         "the band with --fmin and --fmax",
                         scene->earth->name, job->fmin, job->fmax, step);
    scene->band = (tlrs_span){(int64_t)first, (int64_t)(last - first) + 1};
    return TLRS_OK;
}

static tlrs_status choose_bins(tlrs_pool *pool, tlrs_scene *scene, tlrs_error *err) {
    const tlrs_synth_job *job = &scene->job;
    tlrs_survey *survey = &scene->survey;
    const int64_t kept = tlrs_ceil_div(scene->band.count, job->every);
    if (job->parts > kept)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "--part: %lld frequencies cannot fill %lld parts; use fewer parts",
                         (long long)kept, (long long)job->parts);
    TLRS_ALLOC(pool, survey->bins, kept, err);
    for (int64_t i = 0; i < kept; i++)
        if (tlrs_zigzag(i, job->parts) == job->part)
            survey->bins[survey->bin_count++] = scene->band.first + i * job->every;
    return TLRS_OK;
}

static tlrs_status place_stations(tlrs_pool *pool, const tlrs_scene *scene,
                                  tlrs_station_counts grid, double depth, int draw,
                                  tlrs_stations *stations, tlrs_error *err) {
    const uint64_t seed = tlrs_scene_seed(scene, draw);
    stations->count = grid.nx * grid.ny;
    TLRS_ALLOC(pool, stations->xyz, 3 * stations->count, err);
    for (int64_t i = 0; i < stations->count; i++) {
        const int64_t half_steps[] = {2 * (i % grid.nx) + 1 - grid.nx,
                                      2 * (i / grid.nx) + 1 - grid.ny};
        for (int axis = 0; axis < 2; axis++) {
            const double shift = scene->job.jitter * tlrs_random_uniform(seed, 2 * i + axis);
            stations->xyz[3 * i + axis] =
                scene->job.spacing * ((double)half_steps[axis] / 2 + shift);
        }
        stations->xyz[3 * i + 2] = depth;
    }
    return TLRS_OK;
}

static tlrs_status place_survey(tlrs_pool *pool, tlrs_scene *scene, tlrs_error *err) {
    const tlrs_synth_job *job = &scene->job;
    const tlrs_earth *earth = scene->earth;
    tlrs_survey *survey = &scene->survey;
    const bool co_located = same_grid(job) && earth->source_depth == earth->receiver_depth;
    TLRS_TRY(place_stations(pool, scene, job->sources, earth->source_depth,
                            co_located ? TLRS_DRAW_RECEIVERS : TLRS_DRAW_SOURCES, &survey->sources,
                            err));
    TLRS_TRY(place_stations(pool, scene, job->receivers, earth->receiver_depth, TLRS_DRAW_RECEIVERS,
                            &survey->receivers, err));
    scene->central_receiver = job->receivers.ny / 2 * job->receivers.nx + job->receivers.nx / 2;
    if (job->jitter > 0) return TLRS_OK; /* readers then derive the weights from the positions */
    TLRS_ALLOC(pool, survey->receiver_weight, survey->receivers.count, err);
    for (int64_t r = 0; r < survey->receivers.count; r++)
        survey->receiver_weight[r] = job->spacing * job->spacing;
    return TLRS_OK;
}

static tlrs_status choose_shots(tlrs_pool *pool, tlrs_scene *scene, tlrs_error *err) {
    const tlrs_stations *stations = &scene->survey.receivers;
    tlrs_number_list list = {1, &scene->central_receiver};
    if (scene->job.shots)
        TLRS_TRY(
            tlrs_number_list_parse(pool, "--shots", scene->job.shots, stations->count, &list, err));
    scene->shots.count = list.count;
    TLRS_ALLOC(pool, scene->shots.xyz, 3 * list.count, err);
    for (int64_t i = 0; i < list.count; i++)
        memcpy(scene->shots.xyz + 3 * i, stations->xyz + 3 * list.items[i],
               3 * sizeof *stations->xyz);
    return TLRS_OK;
}

tlrs_status tlrs_scene_lay_out(tlrs_pool *pool, const tlrs_synth_job *job, tlrs_scene *scene,
                               tlrs_error *err) {
    const tlrs_earth *earth = &earths[job->earth];
    *scene = (tlrs_scene){*job, earth, .survey.sampling = earth->sampling};
    take_defaults(earth, &scene->job);
    const tlrs_station_counts sources = scene->job.sources, receivers = scene->job.receivers;
    scene->half_width = scene->job.spacing * (double)(tlrs_max(sources.nx, receivers.nx) - 1) / 2;
    scene->half_length = scene->job.spacing * (double)(tlrs_max(sources.ny, receivers.ny) - 1) / 2;
    TLRS_TRY(check_against_earth(scene, err));
    TLRS_TRY(tlrs_nodes_adapt_earth(pool, scene, err));
    TLRS_TRY(choose_band(scene, err));
    TLRS_TRY(choose_bins(pool, scene, err));
    TLRS_TRY(place_survey(pool, scene, err));
    TLRS_TRY(tlrs_nodes_move(scene, err));
    return choose_shots(pool, scene, err);
}

tlrs_status tlrs_scene_mirrors(tlrs_pool *pool, const tlrs_scene *scene, const tlrs_layers *layers,
                               tlrs_experiment experiment, tlrs_mirrors *mirrors, tlrs_error *err) {
    experiment.peak_frequency = scene->job.peak_frequency;
    experiment.slope = tan(scene->job.nodes.slope * M_PI / 180);
    experiment.sampling = scene->survey.sampling;
    return tlrs_mirrors_find(pool, layers, &experiment, farthest_x(scene), mirrors, err);
}
