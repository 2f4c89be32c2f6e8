#include "survey/aperture.h"

#include "core/neighbours.h"
#include "reorder/line.h"

#include <math.h>

typedef struct {
    const tlrs_stations *stations;
    const double *here, *nearest;
    int64_t found;
} crossline_search;

/* Takes a station more than 60 degrees off the line to the nearest one. */
static double keep_if_across(void *state, int64_t station, double distance, double reach) {
    crossline_search *search = state;
    double along = 0;
    for (int axis = 0; axis < 3; axis++)
        along += (search->stations->xyz[3 * station + axis] - search->here[axis]) *
                 (search->nearest[axis] - search->here[axis]);
    if (fabs(along) >= distance * tlrs_distance(search->here, search->nearest) / 2) return reach;
    search->found = station;
    return distance;
}

static tlrs_status choose_probes(tlrs_pool *scratch, const tlrs_stations *stations,
                                 tlrs_aperture *aperture, tlrs_error *err) {
    tlrs_neighbours neighbours;
    TLRS_TRY(tlrs_neighbours_make(scratch, stations, &neighbours, err));
    aperture->probe_count = tlrs_min(stations->count, TLRS_APERTURE_PROBES);
    for (int64_t i = 0; i < aperture->probe_count; i++) {
        int64_t *probe = aperture->probes[i], station = i * stations->count / aperture->probe_count;
        const double *here = stations->xyz + 3 * station;
        int64_t nearest = tlrs_neighbours_nearest(&neighbours, here, aperture->spacing / 2);
        if (nearest < 0) nearest = station;
        crossline_search search = {stations, here, stations->xyz + 3 * nearest, station};
        if (!aperture->along)
            tlrs_neighbours_visit(&neighbours, here, INFINITY, keep_if_across, &search);
        probe[0] = station;
        probe[1] = nearest;
        probe[2] = search.found;
    }
    return TLRS_OK;
}

tlrs_status tlrs_aperture_make(tlrs_pool *pool, const tlrs_stations *stations, int dimensions,
                               tlrs_aperture *aperture, tlrs_error *err) {
    *aperture = (tlrs_aperture){0};
    bool straight;
    TLRS_TRY(tlrs_plan_make(pool, stations, &aperture->plan, err));
    TLRS_TRY(tlrs_stations_spacing(&aperture->plan.sites, &aperture->spacing, err));
    TLRS_TRY(tlrs_line_is_straight(&aperture->plan, &straight, err));
    if (straight || dimensions == 2)
        TLRS_TRY(tlrs_line_measure(pool, &aperture->plan, &aperture->along, err));
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, choose_probes(&scratch, stations, aperture, err));
}

void tlrs_aperture_taper(const tlrs_aperture *aperture, int64_t station_count, double width,
                         float *factor) {
    const tlrs_plan *plan = &aperture->plan;
    const double *along = aperture->along;
    double length = 0;
    for (int64_t site = 0; along && site < plan->sites.count; site++)
        length = fmax(length, along[site]);
    for (int64_t i = 0; i < station_count; i++) {
        factor[i] = 1;
        if (width == 0 || plan->sites.count == 1) continue;
        int64_t site = plan->site[i];
        double inset = along ? fmin(along[site], length - along[site])
                             : tlrs_plan_inset(plan, tlrs_plan_site(plan, site));
        double rise = fmin((inset + aperture->spacing) / (width + aperture->spacing), 1);
        factor[i] = (float)pow(sin(M_PI_2 * rise), 2);
    }
}

bool tlrs_aperture_covers(const tlrs_aperture *aperture, const double xyz[3]) {
    const tlrs_plan *plan = &aperture->plan;
    if (plan->from_side) return true;
    double uv[3], margin = aperture->spacing;
    tlrs_plan_locate(plan, xyz, uv);
    if (!aperture->along) return tlrs_plan_inset(plan, uv) >= -margin;
    return uv[0] >= -margin && uv[0] <= plan->length + margin && uv[1] >= -margin &&
           uv[1] <= plan->width + margin;
}

double tlrs_aperture_moveout(const tlrs_aperture *aperture, const float *probed, double least) {
    double steps[TLRS_APERTURE_PROBES];
    int64_t larger = 0;
    for (int64_t i = 0; i < aperture->probe_count; i++) {
        const float *time = probed + 3 * i;
        steps[i] = 0;
        for (int k = 1; k < 3; k++) /* a time of 0 is that of a dead trace */
            if (time[0] > 0 && time[k] > 0) steps[i] = fmax(steps[i], fabsf(time[k] - time[0]));
        larger += steps[i] >= least;
    }
    return 10 * larger < aperture->probe_count ? 0
                                               : tlrs_quantile(steps, aperture->probe_count, 0.9);
}

double tlrs_line_direction(const tlrs_stations *stations) {
    double mean[2] = {0}, xx = 0, xy = 0, yy = 0;
    for (int64_t i = 0; i < 2 * stations->count; i++)
        mean[i % 2] += stations->xyz[3 * (i / 2) + i % 2] / (double)stations->count;
    for (int64_t i = 0; i < stations->count; i++) {
        const double x = stations->xyz[3 * i] - mean[0], y = stations->xyz[3 * i + 1] - mean[1];
        xx += x * x, xy += x * y, yy += y * y;
    }
    const double azimuth = atan2(2 * xy, xx - yy) / 2;
    return azimuth < 1e-6 - M_PI_2 ? azimuth + M_PI : azimuth;
}
