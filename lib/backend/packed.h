/* A rank's slices laid out for the products, in the same way on every back end.
 *
 * All vectors of a strip (a row of tiles on the sources' side, a column on the receivers') are
 * stacked behind its basis. A product has two phases. Each strip of the input side projects its
 * stations on its basis and then on its stack, and sends every result to its slot on the other
 * side. Each strip of the output side then sums its stack, weighted by its slots, and expands
 * that in its basis. The sides are alike, so the adjoint only swaps them. */
#ifndef TLRS_BACKEND_PACKED_H
#define TLRS_BACKEND_PACKED_H

#include "backend/device.h"
#include "core/factors.h"

#include <assert.h>

enum {
    TLRS_VECTOR_STEP = 8, /* vectors are padded with zeros to a multiple of this */
    /* A dense tile is its columns times unit vectors, which are not stored. Their one value is
     * this, near the peak of a stored vector, so that all slots have one range. */
    TLRS_UNIT_PEAK = 64
};

/* What becomes of the projection on one vector. */
typedef struct {
    int32_t target; /* the slot on the other side or, for a basis, the vector's own number */
    float scale;
} tlrs_link;

typedef struct {
    int32_t trace; /* in the blocks */
    float weight;
} tlrs_station;

typedef struct {
    int64_t values;     /* byte offset in the slice: the basis, then the stack, each by precision */
    int32_t first_link; /* the basis's, the stack's, then the unit vectors' */
    int32_t first_slot; /* the stack's, then the unit vectors' */
    int32_t slice, first_station, stations;
    int32_t length; /* of the stack's vectors */
    int32_t has_basis;
    int32_t dense_tiles; /* each has `length` unit vectors; receivers' side only */
    int32_t basis[TLRS_PRECISION_COUNT], stack[TLRS_PRECISION_COUNT];
} tlrs_strip;

typedef struct {
    const char *data; /* the links, then the values */
    int64_t bytes;
    int32_t slots; /* on each side */
    int32_t is_real;
    float gain;
    int32_t on_host; /* not in the GPU's memory, and streamed through it */
} tlrs_packed_slice;

typedef struct tlrs_packed {
    tlrs_device *device;
    double spare_accuracy;  /* the relative error that a faster path may add */
    int64_t longest_vector; /* padded */
    int64_t trace_count[2];
    int64_t slice_count;
    tlrs_packed_slice *slices; /* this and the other tables are on the host */
    tlrs_strip *strips[2];     /* slice by slice */
    int64_t *first_strip[2];   /* [slice_count + 1] */
    tlrs_station *stations;
    int64_t station_count;
    int64_t unused_bytes;    /* that were allocated with the slices */
    const void *dense_cores; /* the back end's own; may be NULL */
    int64_t dense_core_bytes;
} tlrs_packed;

TLRS_INLINE int32_t tlrs_padded(int32_t length) {
    return (length + TLRS_VECTOR_STEP - 1) / TLRS_VECTOR_STEP * TLRS_VECTOR_STEP;
}

TLRS_INLINE int32_t tlrs_vector_total(const int32_t *count) {
    int32_t total = 0;
    for (int type = 0; type < TLRS_PRECISION_COUNT; type++) total += count[type];
    return total;
}

/* GPU code cannot read tlrs_storage_types, so the sizes stand here again. */
static_assert(TLRS_PRECISION_COUNT == 3, "add the new storage type to tlrs_vector_bytes");

TLRS_INLINE int64_t tlrs_vector_bytes(const int32_t *count, int32_t length) {
    return (int64_t)tlrs_padded(length) *
           (8 * count[TLRS_FP32] + 4 * count[TLRS_FP16] + 2 * count[TLRS_INT8]);
}

TLRS_INLINE int64_t tlrs_strip_bytes(const tlrs_strip *strip) {
    return tlrs_vector_bytes(strip->basis, strip->stations) +
           tlrs_vector_bytes(strip->stack, strip->length);
}

#endif
