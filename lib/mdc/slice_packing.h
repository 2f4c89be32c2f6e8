/* One compressed slice, rearranged into the strips of backend/packed.h. */
#ifndef TLRS_MDC_SLICE_PACKING_H
#define TLRS_MDC_SLICE_PACKING_H

#include "backend/packed.h"
#include "compress/matrix.h"

/* The caller sets all but `slot`, and `data` only between the two steps. */
typedef struct {
    const tlrs_matrix *matrix;
    tlrs_strip *strips[2];
    bool paired;
    char *data; /* slice->bytes of zeros, on the host */
    /* The slot of each panel's first vector, by side and precision. */
    int32_t (*slot)[2][TLRS_PRECISION_COUNT];
} tlrs_slice_packing;

/* Gives the strips their counts and offsets, and the slice its slots and bytes. */
tlrs_status tlrs_slice_lay_out(tlrs_pool *scratch, tlrs_slice_packing *work,
                               tlrs_packed_slice *slice, tlrs_error *err);

tlrs_status tlrs_slice_fill(tlrs_slice_packing *work, tlrs_error *err);

#endif
