#include "problems/demultiple/schedule.h"

#include <string.h>

/* Of a sample. The window's ends are open, and rounding must not take in a sample that is on one.
 */
static const double SLACK = 1e-3;

static int64_t first_after(double sample) {
    return (int64_t)floor(sample + SLACK) + 1;
}

tlrs_status tlrs_schedule_read_delay(const tlrs_gather_source *input, int64_t gather, double *delay,
                                     tlrs_error *err) {
    bool found;
    memset(delay, 0, (size_t)input->axes->traces.count * sizeof *delay);
    return tlrs_gather_reader_delay(input->reader, gather, delay, &found, err);
}

tlrs_trace_timing tlrs_schedule_timing(const tlrs_schedule *schedule, double delay) {
    const double samples = delay / schedule->dt;
    return (tlrs_trace_timing){first_after(schedule->opening + samples),
                               (int64_t)floor(samples + 0.5 + SLACK)};
}

/* The most samples between the shifts of one gather. */
static tlrs_status find_tilt(tlrs_pool *scratch, const tlrs_gather_source *input, double period,
                             tlrs_schedule *schedule, int64_t *tilt, tlrs_error *err) {
    double *delay;
    TLRS_ALLOC(scratch, delay, input->axes->traces.count, err);
    for (int64_t gather = 0; gather < input->axes->gathers.count; gather++) {
        double least = INFINITY, most = 0;
        bool found;
        TLRS_TRY(tlrs_gather_reader_delay(input->reader, gather, delay, &found, err));
        if (!found) continue;
        for (int64_t i = 0; i < input->axes->traces.count; i++)
            least = fmin(least, delay[i]), most = fmax(most, delay[i]);
        if (most > period)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: /delay reaches %g in gather %lld, beyond the kernel's %g s; give "
                             "it in seconds",
                             input->name, most, (long long)gather, period);
        schedule->delayed = true;
        *tilt = tlrs_max(*tilt, tlrs_schedule_timing(schedule, most).shift -
                                    tlrs_schedule_timing(schedule, least).shift);
    }
    return TLRS_OK;
}

tlrs_status tlrs_schedule_make(const tlrs_gather_source *input, const tlrs_sampling *sampling,
                               double offset, bool compensate, double tmax, tlrs_schedule *schedule,
                               tlrs_error *err) {
    const double dt = sampling->dt, start = input->axes->start_time,
                 period = (double)sampling->nfft * dt;
    const int64_t samples = input->axes->sample_count;
    const double outputs = fmin((double)samples, floor((tmax - start) / dt + SLACK) + 1),
                 last = start + (outputs - 1) * dt;
    if (outputs < 1)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: starts at %g s, after {tmax}; raise {tmax}",
                         input->name, start);
    if (last > period || start < -period)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: runs from %g to %g s, beyond the kernel's %g s; count /time in "
                         "seconds from the shot",
                         input->name, start, last, period);
    if (offset > period)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{window-offset} %g is beyond the kernel's %g s; give it in seconds",
                         offset, period);
    *schedule =
        (tlrs_schedule){.dt = dt,
                        .opening = (offset - start) / dt,
                        .reach = (int64_t)ceil((compensate ? offset : -offset) / dt - SLACK),
                        .outputs = (int64_t)outputs};
    tlrs_pool scratch = {0};
    int64_t tilt = 0;
    TLRS_TRY(tlrs_pool_finish(&scratch, find_tilt(&scratch, input, period, schedule, &tilt, err)));
    const int64_t first = first_after(schedule->opening), origin = tlrs_min(0, first),
                  end = tlrs_min(samples, schedule->outputs + tilt) + tlrs_max(0, schedule->reach);
    schedule->window = (tlrs_span){first, tlrs_max(1, end - first)};
    schedule->field = (tlrs_span){origin, first + schedule->window.count - origin};
    return TLRS_OK;
}
