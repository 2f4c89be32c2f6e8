/* Which samples each right-hand side's window holds, and which one it gives to the output.
 * Samples are counted from the input's first.
 *
 * A gather's right-hand sides are numbered by their output sample on a trace without delay. A
 * plane wave's delay moves both ends of a trace's window, and its output sample with them: over
 * level layers every field is a function of t - delay alone. */
#ifndef TLRS_PROBLEMS_DEMULTIPLE_SCHEDULE_H
#define TLRS_PROBLEMS_DEMULTIPLE_SCHEDULE_H

#include "run/gather_source.h"

typedef struct {
    double dt;
    double opening; /* the sample, not a whole one, at t = offset */
    int64_t
        reach; /* A window ends before its output sample plus this, which is negative by default. */
    int64_t outputs;  /* samples of a trace */
    tlrs_span window; /* holds every window */
    tlrs_span field;  /* holds those and the output */
    bool delayed;     /* some gather has /delay */
} tlrs_schedule;

typedef struct {
    int64_t opens; /* the window's first sample */
    int64_t shift; /* the delay, to the nearest sample */
} tlrs_trace_timing;

/* Reads every gather's delays. Not collective. */
tlrs_status tlrs_schedule_make(const tlrs_gather_source *input, const tlrs_sampling *sampling,
                               double offset, bool compensate, double tmax, tlrs_schedule *schedule,
                               tlrs_error *err);

/* Fills delay[trace of the file], with zeros for a shot. */
tlrs_status tlrs_schedule_read_delay(const tlrs_gather_source *input, int64_t gather, double *delay,
                                     tlrs_error *err);

tlrs_trace_timing tlrs_schedule_timing(const tlrs_schedule *schedule, double delay);

/* The first right-hand side with an open window; before it the output is the input. */
static inline int64_t tlrs_schedule_first(const tlrs_schedule *schedule) {
    return schedule->window.first - schedule->reach;
}

/* The part of `span` before sample `end`, and at least one sample. */
static inline tlrs_span tlrs_span_before(tlrs_span span, int64_t end) {
    return (tlrs_span){span.first, tlrs_max(1, tlrs_min(span.count, end - span.first))};
}

#endif
