/* A window in time, with its own centre and half width for each trace of each right-hand side. With
 * u = (half_width - |t - centre|) / taper, it is 0 for u <= 0, sin^2(pi u / 2) between, and 1 for u
 * >= 1.
 */
#ifndef TLRS_OPERATOR_WINDOW_H
#define TLRS_OPERATOR_WINDOW_H

#include "operator/operator.h"

/* Its address must not change. */
typedef struct {
    tlrs_op op;
    tlrs_window_tables tables;
    tlrs_mirror values; /* the half widths, then any centres */
} tlrs_window;

/* The taper is in samples, and 0 gives a step. Unless `has_centres`, all centres are at t = 0. */
tlrs_status tlrs_window_make(tlrs_pool *pool, const tlrs_space *space, double taper,
                             bool has_centres, tlrs_window *window, tlrs_error *err);

/* Sets one of this rank's traces, in samples. It takes effect with the next upload. */
static inline void tlrs_window_set(const tlrs_window *window, int64_t trace, int64_t column,
                                   double centre, double half_width) {
    const tlrs_space *space = window->op.domain;
    float *entry = window->values.host + trace * space->width + column;
    entry[0] = (float)half_width;
    if (window->tables.centre) entry[space->traces * space->width] = (float)centre;
}

void tlrs_window_upload(const tlrs_window *window);

/* As TLRS_SUM, but a term's window_gain is multiplied by this window. */
#define TLRS_WINDOWED_SUM(of, to, ...)                                                             \
    tlrs_space_mix((of)->op.domain,                                                                \
                   (tlrs_mix){.window = (of)->tables, .out = (to), .terms = {__VA_ARGS__}})

#endif
