#include "synth/nodes.h"

#include "io/text/number_list.h"

#include <complex.h>
#include <math.h>

enum { DRAW_GAINS = 100, DRAW_POLARITIES, DRAW_BAD_SHOTS };
static const double BAD_SHOT_NOISE = 5, GEOPHONE_DAMPING = 0.7;

tlrs_status tlrs_nodes_adapt_earth(tlrs_pool *pool, tlrs_scene *scene, tlrs_error *err) {
    const tlrs_node_options *nodes = &scene->job.nodes;
    if (tlrs_has_sensor_faults(nodes) && !nodes->sensors)
        return TLRS_FAIL(err, TLRS_EUSAGE, "faults of the geophones need --sensors; add it");
    if (!nodes->sensors && !nodes->on_sea_bed && nodes->slope == 0 && nodes->spacing == 0)
        return TLRS_OK;
    if (!scene->earth->layers.free_surface)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has no ocean-bottom nodes; use seabed",
                         scene->earth->name);
    if (nodes->on_sea_bed && nodes->slope != 0)
        return TLRS_FAIL(err, TLRS_EUSAGE, "the sea bed is level; drop --slope or --on-sea-bed");
    tlrs_earth *earth;
    TLRS_ALLOC(pool, earth, 1, err);
    *earth = *scene->earth;
    scene->earth = earth;
    if (nodes->on_sea_bed) earth->receiver_depth = earth->layers.interfaces[0].depth;
    if (!nodes->sensors) return TLRS_OK;
    earth->slice_files[0] = (struct tlrs_slice_file){"p.h5", TLRS_EMIT_WAVELET, TLRS_BOTH_WAYS};
    earth->slice_files[1] = (struct tlrs_slice_file){"vz.h5", TLRS_EMIT_VELOCITY, TLRS_BOTH_WAYS};
    return TLRS_OK;
}

tlrs_status tlrs_nodes_move(tlrs_scene *scene, tlrs_error *err) {
    const tlrs_node_options *nodes = &scene->job.nodes;
    const tlrs_earth *earth = scene->earth;
    tlrs_survey *survey = &scene->survey;
    const double stretch = nodes->spacing > 0 ? nodes->spacing / scene->job.spacing : 1;
    const double slope = tan(nodes->slope * M_PI / 180);
    for (int64_t r = 0; r < survey->receivers.count; r++) {
        double *xyz = survey->receivers.xyz + 3 * r;
        xyz[0] *= stretch;
        xyz[1] *= stretch;
        xyz[2] += slope * xyz[0];
        if (survey->receiver_weight) survey->receiver_weight[r] *= stretch * stretch;
        if (slope != 0 &&
            (xyz[2] <= earth->source_depth || xyz[2] >= earth->layers.interfaces[0].depth))
            return TLRS_FAIL(err, TLRS_EUSAGE,
                             "--slope: puts a node at z = %.4g m, outside the water between the "
                             "sources and the sea bed; use a smaller one",
                             xyz[2]);
    }
    return TLRS_OK;
}

tlrs_status tlrs_faults_make(tlrs_pool *pool, const tlrs_scene *scene, int file,
                             tlrs_faults *faults, tlrs_error *err) {
    const tlrs_node_options *nodes = &scene->job.nodes;
    const int64_t sources = scene->survey.sources.count, receivers = scene->survey.receivers.count;
    tlrs_number_list list = {0};
    *faults = (tlrs_faults){scene, .is_vz = scene->earth->slice_files[file].emission ==
                                            TLRS_EMIT_VELOCITY};
    TLRS_ALLOC(pool, faults->bad, sources, err);
    if (nodes->bad_shots)
        TLRS_TRY(
            tlrs_number_list_parse(pool, "--bad-shots", nodes->bad_shots, sources, &list, err));
    for (int64_t i = 0; i < list.count; i++) faults->bad[list.items[i]] = true;
    list.count = 0;
    if (nodes->dead)
        TLRS_TRY(
            tlrs_number_list_parse(pool, "--dead-geophones", nodes->dead, receivers, &list, err));
    if (!faults->is_vz) return TLRS_OK;
    TLRS_ALLOC(pool, faults->gain, receivers, err);
    for (int64_t r = 0; r < receivers; r++) {
        const double size = tlrs_random_uniform(tlrs_scene_seed(scene, DRAW_GAINS), r);
        const double toss = tlrs_random_uniform(tlrs_scene_seed(scene, DRAW_POLARITIES), r);
        faults->gain[r] = nodes->vz_gain * pow(nodes->vz_spread, size / 2) *
                          ((1 + toss) / 2 < nodes->vz_reversed ? -1 : 1);
    }
    for (int64_t i = 0; i < list.count; i++) faults->gain[list.items[i]] = 0;
    return TLRS_OK;
}

/* The delay, and a damped mass on a spring. */
static tlrs_c64 geophone_response(const tlrs_node_options *nodes, double frequency) {
    const tlrs_c64 late = cexp(-2 * M_PI * I * frequency * nodes->vz_delay);
    if (nodes->geophone == 0) return late;
    const double ratio = frequency / nodes->geophone;
    return late * ratio * ratio / (ratio * ratio - 1 - 2 * I * GEOPHONE_DAMPING * ratio);
}

void tlrs_faults_apply(const tlrs_faults *faults, int64_t bin, int64_t source, tlrs_c32 *row) {
    const tlrs_scene *scene = faults->scene;
    const int64_t width = scene->survey.receivers.count;
    if (faults->bad[source]) {
        const uint64_t seed = tlrs_random_bits(tlrs_scene_seed(scene, DRAW_BAD_SHOTS), bin);
        for (int64_t r = 0; r < width; r++)
            row[r] *= (tlrs_c32)(BAD_SHOT_NOISE *
                                 cexp(I * M_PI * tlrs_random_uniform(seed, source * width + r)));
    }
    if (!faults->is_vz) return;
    const tlrs_c64 response =
        geophone_response(&scene->job.nodes, tlrs_bin_frequency(&scene->survey.sampling, bin));
    for (int64_t r = 0; r < width; r++) row[r] *= (tlrs_c32)(faults->gain[r] * response);
}
