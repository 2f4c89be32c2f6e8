#include "survey/separation/findings.h"

#include "core/neighbours.h"

#include <complex.h>
#include <inttypes.h>
#include <stdio.h>

enum { MOST_NAMED = 20, COMPARED_NODES = 7 };
static const double MOST_MISFIT = 0.25;
static const double MOST_SCATTER = 0.12, MOST_DEPARTURE = 0.6; /* of the gains' logarithms */
/* The direct wave's vz is (1 - R) / (1 + R) of its pressure on a sea bed of coefficient R. */
static const double SOFTEST_BED = 0.75, HARDEST_BED = 5;

typedef struct {
    int64_t count;
    int length;
    char text[MOST_NAMED * 24];
} node_list;

static void add_node(node_list *list, int64_t node) {
    char *end = list->text + list->length;
    const size_t room = sizeof list->text - (size_t)list->length;
    if (list->count < MOST_NAMED)
        list->length += snprintf(end, room, "%s%" PRId64, list->count ? ", " : "", node);
    else
        snprintf(end, room, " and %" PRId64 " more", list->count + 1 - MOST_NAMED);
    list->count++;
}

typedef struct {
    node_list reversed, in_state[TLRS_NODE_UNSEEN + 1];
} node_lists;

static node_lists list_nodes(const tlrs_calibration *calibration) {
    node_lists lists = {0};
    for (int64_t node = 0; node < calibration->traces.components->survey->receivers.count; node++) {
        add_node(&lists.in_state[calibration->state[node]], node);
        if (calibration->gain[node] < 0) add_node(&lists.reversed, node);
    }
    return lists;
}

/* To a tenth, and never minus zero. */
static double in_milliseconds(double seconds) {
    return (double)llround(1e4 * seconds) / 10;
}

static const char *evidence_of(const tlrs_calibration *calibration) {
    return calibration->ghost_used ? "surface ghost" : "direct arrival";
}

void tlrs_findings_announce(const tlrs_context *context, const tlrs_calibration *calibration,
                            tlrs_separation_summary *summary) {
    const tlrs_components *components = calibration->traces.components;
    const char *file = components->job->vz;
    const node_lists lists = list_nodes(calibration);
    const node_list *odd = &lists.in_state[TLRS_NODE_ODD], *dead = &lists.in_state[TLRS_NODE_DEAD];
    const node_list *unseen = &lists.in_state[TLRS_NODE_UNSEEN];
    *summary = (tlrs_separation_summary){
        summary->dimensions, evidence_of(calibration), fabs(calibration->typical_gain),
        calibration->delay,  lists.reversed.count,     dead->count,
        odd->count};
    tlrs_note(
        context,
        "calibrated on the %s: vz is multiplied by about %.3g, and its delay of %.1f ms is removed",
        summary->evidence, summary->gain, in_milliseconds(summary->delay));
    if (lists.reversed.count) tlrs_note(context, "reversed geophones: %s", lists.reversed.text);
    if (unseen->count)
        tlrs_note(context, "too far from the shots to judge, and given the typical gain: nodes %s",
                  unseen->text);
    if (dead->count)
        tlrs_warn(context,
                  "%s: dead nodes, whose hydrophone or geophone is silent or noise: %s; %s", file,
                  dead->text,
                  components->spread.omitted ? "they are interpolated from their neighbours"
                                             : "they count as zero");
    if (odd->count)
        tlrs_warn(context,
                  "%s: odd nodes, which fit the common response poorly, have an extreme gain or a "
                  "reversed hydrophone: %s; they are kept, so look at their traces",
                  file, odd->text);
    /* Sensors that agree as recorded are in water. Any other gain may hide a sea bed's share. */
    if (!calibration->ghost_found && fabs(summary->gain - 1) > MOST_MISFIT)
        tlrs_warn(context,
                  "%s: the sea surface's ghost was not found, so the gains are right only if there "
                  "is water under the nodes; check that depths count from the surface, {velocity}, "
                  "and {over}",
                  file);
}

tlrs_status tlrs_findings_record(tlrs_pool *pool, const tlrs_calibration *calibration,
                                 tlrs_slice_writer *writer, tlrs_error *err) {
    const tlrs_survey *survey = calibration->traces.components->survey;
    const int64_t nodes = survey->receivers.count, bins = survey->bin_count;
    double *state, *amplitude, *phase;
    TLRS_ALLOC(pool, state, nodes, err);
    TLRS_ALLOC(pool, amplitude, bins, err);
    TLRS_ALLOC(pool, phase, bins, err);
    for (int64_t node = 0; node < nodes; node++) state[node] = calibration->state[node];
    for (int64_t i = 0; i < bins; i++) {
        const double frequency = tlrs_bin_frequency(&survey->sampling, survey->bins[i]);
        amplitude[i] = cabs(calibration->response[i]);
        phase[i] =
            carg(calibration->response[i] * cexp(-2 * M_PI * I * frequency * calibration->delay));
    }
    const tlrs_curve curves[] = {
        {"signed factor on vz", "receiver", nodes, .values = calibration->gain},
        {"0 sound, 1 odd, 2 dead, 3 too far from the shots", "receiver", nodes, .values = state},
        {"amplitude of the filter on vz", "frequency", bins, .values = amplitude},
        {"its phase in radians, less the delay", "frequency", bins, .values = phase}};
    const tlrs_parameter parameters[] = {{"calibration", .text = evidence_of(calibration)},
                                         {"vz_delay", .number = calibration->delay},
                                         {"vz_gain", .curve = &curves[0]},
                                         {"node_state", .curve = &curves[1]},
                                         {"vz_amplitude", .curve = &curves[2]},
                                         {"vz_phase", .curve = &curves[3]},
                                         {0}};
    return tlrs_slice_writer_record(writer, parameters, err);
}

/* Gains are compared with their neighbours', since the sea bed's own effect varies slowly. Only
 * nodes that have a shot overhead are sure enough. */
static tlrs_status gains_differ(tlrs_pool *pool, const tlrs_calibration *calibration, bool *differ,
                                tlrs_error *err) {
    const tlrs_near_traces *traces = &calibration->traces;
    const tlrs_stations *nodes = &traces->components->survey->receivers;
    tlrs_neighbours neighbours;
    double square = 0, count = 0, most = 0;
    TLRS_TRY(tlrs_neighbours_make(pool, nodes, &neighbours, err));
    for (int64_t node = 0; node < nodes->count; node++) {
        int64_t near[COMPARED_NODES];
        double sizes[COMPARED_NODES];
        if (calibration->state[node] != TLRS_NODE_SOUND ||
            tlrs_near_traces_cosine(traces, node * traces->per_node) < 0.85)
            continue;
        const int found = tlrs_neighbours_closest(&neighbours, nodes->xyz + 3 * node,
                                                  COMPARED_NODES, near, sizes);
        for (int i = 0; i < found; i++) sizes[i] = fabs(calibration->gain[near[i]]);
        const double departure =
            log(fabs(calibration->gain[node]) / tlrs_quantile(sizes, found, 0.5));
        square += departure * departure;
        most = fmax(most, fabs(departure));
        count++;
    }
    *differ = most > MOST_DEPARTURE || square > MOST_SCATTER * MOST_SCATTER * count;
    return TLRS_OK;
}

/* The rms of factor response[bin] - 1, weighted by the power. */
static double distance_from_one(const tlrs_calibration *calibration, double factor) {
    double sum = 0;
    for (int64_t i = 0; i < calibration->traces.components->survey->bin_count; i++)
        sum += calibration->power[i] * pow(cabs(factor * calibration->response[i] - 1), 2);
    return sqrt(sum);
}

tlrs_status tlrs_findings_warn_of_mismatch(tlrs_pool *pool, const tlrs_context *context,
                                           const tlrs_calibration *calibration, bool *warned,
                                           tlrs_error *err) {
    *warned = false;
    if (calibration->obstacle) return TLRS_OK;
    const node_lists lists = list_nodes(calibration);
    const node_list *dead = &lists.in_state[TLRS_NODE_DEAD], *odd = &lists.in_state[TLRS_NODE_ODD];
    const double gain = fabs(calibration->typical_gain);
    const bool may_be_sea_bed =
        !calibration->ghost_found && gain > SOFTEST_BED && gain < HARDEST_BED;
    const char *cause = "";
    bool uneven;
    TLRS_TRY(gains_differ(pool, calibration, &uneven, err));
    if (calibration->typical_gain < 0)
        cause = "its polarity is reversed";
    else if (lists.reversed.count)
        cause = tlrs_pool_format(pool, err, "reversed geophones: %s", lists.reversed.text);
    else if (dead->count || odd->count)
        cause = tlrs_pool_format(pool, err, "%s nodes: %s", dead->count ? "dead" : "odd",
                                 dead->count ? dead->text : odd->text);
    else if (uneven)
        cause = "the gains differ from node to node";
    else if (!calibration->fits_as_recorded &&
             distance_from_one(calibration, may_be_sea_bed ? 1 : gain) > MOST_MISFIT)
        cause = tlrs_pool_format(pool, err, "its gain is %.2g, and its delay %.1f ms", 1 / gain,
                                 in_milliseconds(calibration->delay));
    if (!cause) return TLRS_ENOMEM;
    *warned = *cause;
    if (*warned)
        tlrs_warn(context,
                  "%s: does not match the pressure (%s), so down and up will leak into each other; "
                  "add {calibrate}, or check {vz-scale} and {vz-polarity}",
                  calibration->traces.components->job->vz, cause);
    return TLRS_OK;
}
