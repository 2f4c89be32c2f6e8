#include "survey/arrival_checks.h"

#include <inttypes.h>
#include <stdio.h>

/* In record lengths. Times beyond these come from wrong units or a fill value, not a deep point. */
enum { MOST_EARLIEST_RECORDS = 4, MOST_LATEST_RECORDS = 100 };
static const double MOST_GRAZING = 0.02; /* a few nodes at a sharp corner do no harm */

void tlrs_warn_if_outside(const tlrs_arrival_checks *checks) {
    for (int64_t i = 0; i < tlrs_points_outer_count(checks->points); i++) {
        double xyz[3];
        tlrs_points_outer(checks->points, i, xyz);
        if (tlrs_aperture_covers(checks->aperture, xyz)) continue;
        tlrs_warn(checks->context,
                  "%s: the point at (%.10g, %.10g, %.10g) lies outside the aperture of %s, so its "
                  "multiples cannot be predicted; trust only points under the stations",
                  checks->points->name, xyz[0], xyz[1], xyz[2], checks->survey->name);
        return;
    }
}

void tlrs_warn_if_above(const tlrs_arrival_checks *checks) {
    const tlrs_stations *stations = &checks->survey->stations;
    double top = INFINITY, xyz[3];
    for (int64_t i = 0; i < stations->count; i++) top = fmin(top, stations->xyz[3 * i + 2]);
    for (int64_t i = 0; i < tlrs_points_outer_count(checks->points); i++) {
        tlrs_points_outer(checks->points, i, xyz);
        if (xyz[2] >= top - 0.1 * checks->aperture->spacing) continue;
        tlrs_warn(checks->context,
                  "%s: the point at (%.10g, %.10g, %.10g) lies above the stations of %s, which are "
                  "at z = %.10g or deeper, and gets the result of its mirror image; count z "
                  "downwards, from the same level",
                  checks->points->name, xyz[0], xyz[1], xyz[2], checks->survey->name, top);
        return;
    }
}

/* A sum over stations aliases once neighbours are more than half a period apart. */
static double most_moveout(const tlrs_arrival_checks *checks) {
    return 0.5 / checks->top_frequency;
}

double tlrs_arrival_moveout(const tlrs_arrival_checks *checks, const float *probed) {
    return checks->warned_of_sparse
               ? 0
               : tlrs_aperture_moveout(checks->aperture, probed, most_moveout(checks));
}

/* A tilted wave goes down as the opposite one comes up. */
TLRS_VECTORISED tlrs_arrival_measures tlrs_arrival_measure(const tlrs_arrival_checks *checks,
                                                           tlrs_arrival *arrival) {
    const tlrs_aperture *aperture = checks->aperture;
    const double *up = arrival->traveltime, *down = arrival->opposite ? arrival->opposite : up;
    const int64_t count = checks->survey->stations.count;
    double earliest = INFINITY, two_way = INFINITY, latest = 0;
    float probed[3 * TLRS_APERTURE_PROBES];
#pragma omp simd reduction(min : earliest, two_way) reduction(max : latest)
    for (int64_t i = 0; i < count; i++) {
        const double later = up[i] > down[i] ? up[i] : down[i];
        earliest = up[i] < earliest ? up[i] : earliest;
        two_way = up[i] + down[i] < two_way ? up[i] + down[i] : two_way;
        latest = later > latest ? later : latest;
    }
    arrival->latest = latest;
    for (int64_t i = 0; i < 3 * aperture->probe_count; i++)
        probed[i] = (float)up[aperture->probes[i / 3][i % 3]];
    return (tlrs_arrival_measures){earliest, two_way, tlrs_arrival_moveout(checks, probed)};
}

typedef struct {
    char text[96];
} label;

/* The numbers of a grid's points mean nothing to the user. */
static label name_of(const tlrs_arrival_checks *checks, const tlrs_arrival *arrival) {
    label name;
    if (checks->points->xyz)
        snprintf(name.text, sizeof name.text, "%s %" PRId64,
                 checks->of_planes ? "plane wave" : "point", arrival->point);
    else
        snprintf(name.text, sizeof name.text, "the point at (%.10g, %.10g, %.10g)", arrival->xyz[0],
                 arrival->xyz[1], arrival->xyz[2]);
    return name;
}

static bool is_first(bool *warned, bool fault) {
    const bool first = fault && !*warned;
    *warned |= fault;
    return first;
}

tlrs_status tlrs_arrival_check(tlrs_arrival_checks *checks, const tlrs_arrival *arrival,
                               tlrs_arrival_measures measures, tlrs_error *err) {
    const tlrs_arrival_survey *survey = checks->survey;
    const double record = (double)survey->sampling.nt * survey->sampling.dt;
    if (measures.earliest > MOST_EARLIEST_RECORDS * record ||
        arrival->latest > MOST_LATEST_RECORDS * record)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s has traveltimes from %.3g to %.3g s, far beyond the record of %s, "
                         "which ends at "
                         "%.3g s; give times in seconds, places in metres and velocities in m/s",
                         checks->points->name, name_of(checks, arrival).text, measures.earliest,
                         arrival->latest, survey->name, record);
    if (is_first(&checks->warned_of_sparse, measures.moveout > most_moveout(checks)))
        tlrs_warn(checks->context,
                  "%s: the stations are too sparse for the band: the direct arrival of %s is "
                  "aliased above %.3g Hz, but reaches %.3g Hz; use a lower wavelet, or interpolate "
                  "the stations",
                  survey->name, name_of(checks, arrival).text, 0.5 / measures.moveout,
                  checks->top_frequency);
    if (is_first(&checks->warned_of_late, measures.two_way > record))
        tlrs_warn(checks->context,
                  "%s: %s has a two-way time of %.3g s, but the record of %s ends at %.3g s; check "
                  "the units, or keep to shallower %s",
                  checks->points->name, name_of(checks, arrival).text, measures.two_way,
                  survey->name, record, checks->of_planes ? "levels" : "points");
    if (is_first(&checks->warned_of_grazing, arrival->grazing > MOST_GRAZING))
        tlrs_warn(checks->context,
                  "%s: %.0f %% of %s turns back on its way up, so its traveltimes are too rough "
                  "there; give smaller {angles}, or smooth the model",
                  checks->velocity_name, 100 * arrival->grazing, name_of(checks, arrival).text);
    return TLRS_OK;
}
