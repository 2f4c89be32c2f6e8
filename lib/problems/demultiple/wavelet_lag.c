#include "problems/demultiple/wavelet_lag.h"

#include "core/neighbours.h"

enum { MOST_REACH = 1024 };            /* samples to either side of the shot */
static const double REACH = 8;         /* half lengths; the wavelet takes a quarter of that */
static const double LEAST_SHARE = 0.6; /* of the energy, that the wavelet must hold to stand out */

static int64_t nearest_station(const tlrs_stations *stations, const double xyz[3]) {
    int64_t nearest = 0;
    for (int64_t i = 1; i < stations->count; i++)
        if (tlrs_distance(stations->xyz + 3 * i, xyz) <
            tlrs_distance(stations->xyz + 3 * nearest, xyz))
            nearest = i;
    return nearest;
}

/* The centre of the energy around the largest sample, or NAN if that does not stand out. */
static double pulse_centre(const double *trace, int64_t count, double half_width) {
    int64_t peak = 0;
    double all = 0, near = 0, moment = 0;
    for (int64_t i = 0; i < count; i++) peak = fabs(trace[i]) > fabs(trace[peak]) ? i : peak;
    for (int64_t i = 0; i < count; i++) {
        const double energy = trace[i] * trace[i];
        all += energy;
        if (fabs((double)(i - peak)) > half_width) continue;
        near += energy;
        moment += energy * (double)i;
    }
    return near > LEAST_SHARE * all ? moment / near : NAN;
}

double tlrs_wavelet_lag(tlrs_sweep *sweep, int64_t number, double half_length) {
    tlrs_projected *p = &sweep->projected;
    const tlrs_space *space = &p->equations.space;
    const tlrs_gather_axes *axes = sweep->loader.source->axes;
    const double dt = sweep->schedule->dt;
    const int64_t reach = (int64_t)ceil(REACH * half_length / dt), count = 2 * reach + 1;
    if (sweep->count == 0 || reach > MOST_REACH || count > sweep->schedule->field.count) return 0;
    const int64_t station = nearest_station(&sweep->job->loaded.kernel->survey.receivers,
                                            axes->gathers.xyz + 3 * number),
                  trace = station - sweep->loader.traces.first;
    const double shot = (sweep->delays[station] - axes->start_time) / dt;
    const tlrs_block correlation =
        tlrs_block_on(p->work, (tlrs_span){llround(shot) - reach, count});
    float own[2 * MOST_REACH + 1] = {0};
    double values[2 * MOST_REACH + 1];
    tlrs_projected_start(p, sweep->schedule, sweep->loader.block, 1);
    p->equations.r.op.apply(
        &p->equations.r.op,
        (tlrs_call){.conjugate = true, .gain = 1, .x = p->data, .y = correlation});
    if (trace >= 0 && trace < space->traces)
        space->device->ops->copy_rows(
            space->device, own, sizeof *own, correlation.values + trace * space->width,
            space->traces * space->width * (int64_t)sizeof *own, sizeof *own, count);
    space->device->ops->wait(space->device);
    for (int64_t i = 0; i < count; i++) values[i] = own[i];
    tlrs_ranks_sum(space->ranks, values, count);
    const double centre = pulse_centre(values, count, 2 * half_length / dt);
    return isnan(centre) ? 0 : ((double)correlation.samples.first + centre - shot) * dt;
}
