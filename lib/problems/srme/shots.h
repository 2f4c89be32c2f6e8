/* A batch of a kernel's own shot gathers, and the prediction of their surface multiples.
 *
 * A shot is a row of each slice, so it is convolved with the kernel's transpose. That operator
 * weights its output rather than its input, so the blocks hold traces times their weights. */
#ifndef TLRS_PROBLEMS_SRME_SHOTS_H
#define TLRS_PROBLEMS_SRME_SHOTS_H

#include "mdc/mdc.h"

/* It must not move. */
typedef struct {
    tlrs_space space; /* of the recorded times */
    tlrs_mdc mdc;
    const tlrs_op *predict; /* cut(filter K^T), without the kernel's unit */
    tlrs_block data;
    float *unweight; /* on the device, for each of this rank's traces */
    double scale;    /* A recorded trace is this times `unweight` times its values in `data`. */

    tlrs_mirror spikes;
    tlrs_c32 *factors;
} tlrs_shots;

/* The kernel's sources must be its receivers. Not collective, unlike the rest. */
tlrs_status tlrs_shots_make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded, int64_t width,
                            tlrs_shots *shots, tlrs_error *err);

/* Gives the MDC a factor for each of the kernel's frequencies, or none, beside the kernel's own. */
void tlrs_shots_use_filter(tlrs_shots *shots, const tlrs_c64 *filter);

/* Fills `data` with the filtered shots at these stations, and zeros beyond them.
 * Gives their uncut spectrum, which lasts until the next product. With `reciprocal` they are the
 * gathers of the receivers there, times those receivers' weights. */
tlrs_block tlrs_shots_load(const tlrs_shots *shots, const int64_t *stations, int64_t count,
                           bool reciprocal);

/* to = data + predict(from). The two may be one block. */
static inline void tlrs_shots_subtract_multiples(const tlrs_shots *shots, tlrs_block from,
                                                 tlrs_block to) {
    shots->predict->apply(shots->predict,
                          (tlrs_call){.gain = 1, .x = from, .y = to, .add = shots->data});
}

#endif
