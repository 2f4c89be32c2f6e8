/* Moves a trace, given as its spectrum, to another offset and depth. With v the rms velocity, the
 * trace at offset h is r(h', sqrt(t^2 + (h'^2 - h^2) / v(t)^2)), with no factor on its amplitude.
 */
#ifndef TLRS_SURVEY_REGULAR_MOVEOUT_H
#define TLRS_SURVEY_REGULAR_MOVEOUT_H

#include "survey/import/conditioner.h"

/* It is linear between its times, and constant beyond them. */
typedef struct {
    int64_t count;
    const double *pairs; /* [count][2]: the time, which rises, and the velocity */
} tlrs_rms_velocity;

/* `text` is metres a second or a table's file, and `setting` names it in messages. */
tlrs_status tlrs_rms_velocity_open(tlrs_pool *pool, const char *setting, const char *text,
                                   tlrs_rms_velocity *velocity, tlrs_error *err);

typedef struct tlrs_moveout tlrs_moveout;

/* Spectra hold the bins of `axis`, which start at 0. */
tlrs_status tlrs_moveout_make(tlrs_pool *pool, const tlrs_trace_target *axis, double water_velocity,
                              tlrs_moveout **made, tlrs_error *err);

/* This comes before the first move, and not during one. */
void tlrs_moveout_use(tlrs_moveout *moveout, const tlrs_rms_velocity *velocity);

typedef struct {
    double from, to; /* offsets */
    double rise;     /* the metres by which the two ends come up, added together */
} tlrs_move;

/* Works in place, and keeps only the recorded times from t = 0 on. Threads may call it at once. */
void tlrs_moveout_apply(const tlrs_moveout *moveout, tlrs_move move, tlrs_c32 *spectrum);

#endif
