/* Spaces, and the arithmetic of the blocks in them. backend/mix.h defines a block. */
#ifndef TLRS_OPERATOR_SPACE_H
#define TLRS_OPERATOR_SPACE_H

#include "backend/device.h"

/* The shape of a block on this rank. A space must not move while an operator refers to it, but its
 * samples may change from one batch to the next. */
typedef struct {
    tlrs_device *device;
    const tlrs_ranks *ranks; /* over which the rows are spread */
    int64_t traces, width;
    tlrs_span samples;
    int64_t most_samples; /* for which blocks are allocated */
    bool is_spectrum;
} tlrs_space;

static inline int64_t tlrs_space_rows(const tlrs_space *space) {
    return space->samples.count * space->traces;
}

/* The floats of the largest block. */
static inline int64_t tlrs_space_size(const tlrs_space *space) {
    return space->most_samples * space->traces * space->width;
}

/* The space of two blocks side by side, [sample][trace][part][column]. */
static inline tlrs_space tlrs_space_of_pairs(tlrs_space space) {
    space.traces *= 2;
    return space;
}

/* Views memory on the device as a block of the space's present samples, or of others. */
static inline tlrs_block tlrs_block_in(const tlrs_space *space, const float *values) {
    return (tlrs_block){(float *)values, space->samples, space->width, space->is_spectrum};
}

static inline tlrs_block tlrs_block_on(tlrs_block block, tlrs_span samples) {
    block.samples = samples;
    return block;
}

/* Part 0 or 1 of a pair. Only sums and pointwise operators can take it, as it is not contiguous. */
static inline tlrs_block tlrs_block_part(tlrs_block pair, int part) {
    if (pair.values) pair.values += part * pair.pitch;
    pair.pitch *= 2;
    return pair;
}

/* A block of the space's traces and width, with memory for `samples`. */
tlrs_status tlrs_block_make(tlrs_pool *pool, const tlrs_space *space, tlrs_span samples,
                            tlrs_block *block, tlrs_error *err);

/* Queues a mix whose traces and width are the space's. */
void tlrs_space_mix(const tlrs_space *space, tlrs_mix mix);

/* to = the sum of up to three tlrs_terms. */
#define TLRS_SUM(space, to, ...)                                                                   \
    tlrs_space_mix(space, (tlrs_mix){.out = (to), .terms = {__VA_ARGS__}})

/* Collective. sums[column], on the host, is the sum of x y over x's samples and all traces. */
void tlrs_block_dot(const tlrs_space *space, tlrs_block x, tlrs_block y, double *sums);

/* y = a x + b y, with a[column] and b[column] on the host. Unless `energy` is NULL, the call is
 * collective and gives the squared norm of each column of the result. */
void tlrs_block_combine(const tlrs_space *space, const double *a, tlrs_block x, const double *b,
                        tlrs_block y, double *energy);

#endif
