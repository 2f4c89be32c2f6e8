/* Brings slices of the two fields from their kernels to the device, in reduced form. That is work
 * for the host, so beside a GPU it is done a slice ahead. Nothing here is collective. */
#ifndef TLRS_PROBLEMS_MDD_REDUCER_H
#define TLRS_PROBLEMS_MDD_REDUCER_H

#include "problems/mdd/reduced.h"

typedef enum { TLRS_DOWNGOING, TLRS_UPGOING, TLRS_MDD_FIELDS } tlrs_mdd_field;

typedef struct {
    const tlrs_kernel *kernel; /* NULL for a field that has none */
    tlrs_extent most;
    const int64_t *source_trace;  /* NULL for each source's own number */
    const double *weights;        /* NULL for none */
    const double *source_weights; /* likewise */
    double factor;                /* 0 gives each slice a norm of 1 */
} tlrs_reduction;

typedef struct tlrs_reducer tlrs_reducer;

tlrs_status tlrs_reducer_make(tlrs_pool *pool, tlrs_device *device,
                              const tlrs_reduction requests[TLRS_MDD_FIELDS],
                              tlrs_reducer **reducer, tlrs_error *err);

tlrs_status tlrs_reducer_load(tlrs_reducer *reducer, tlrs_mdd_field field, int64_t index,
                              tlrs_reduced *slice, tlrs_error *err);

/* Names each field's next slice, or a negative number. A failure is left for that slice's turn. */
void tlrs_reducer_look_ahead(tlrs_reducer *reducer, const int64_t next[TLRS_MDD_FIELDS]);

#endif
