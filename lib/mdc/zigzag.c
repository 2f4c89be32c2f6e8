#include "mdc/zigzag.h"

#include "mdc/pack.h"

#include <stdlib.h>

typedef struct {
    int64_t bytes, index;
} sized_slice;

static int largest_first(const void *a, const void *b) {
    const sized_slice *one = a, *other = b;
    return one->bytes != other->bytes ? (one->bytes < other->bytes ? 1 : -1)
                                      : (one->index < other->index ? 1 : -1);
}

tlrs_status tlrs_zigzag_assign(tlrs_pool *pool, const tlrs_kernel *kernel, int64_t ranks,
                               tlrs_assignment *assignment, tlrs_error *err) {
    const int64_t count = kernel->survey.bin_count;
    sized_slice *sizes;
    int64_t *owner;
    TLRS_ALLOC(pool, sizes, count, err);
    TLRS_ALLOC(pool, owner, count, err);
    TLRS_ALLOC(pool, assignment->slices, count, err);
    TLRS_ALLOC(pool, assignment->first, ranks + 1, err);
    TLRS_ALLOC(pool, assignment->bytes, ranks, err);
    for (int64_t i = 0; i < count; i++) sizes[i] = (sized_slice){kernel->slices[i].stored_bytes, i};
    qsort(sizes, (size_t)count, sizeof *sizes, largest_first);
    for (int64_t i = 0; i < count; i++) owner[sizes[i].index] = tlrs_zigzag(i, ranks);
    for (int64_t rank = 0, assigned = 0; rank < ranks; assignment->first[++rank] = assigned)
        for (int64_t i = 0; i < count; i++) {
            if (owner[i] != rank) continue;
            assignment->slices[assigned++] = i;
            assignment->bytes[rank] += tlrs_pack_estimate(kernel, i);
        }
    return TLRS_OK;
}
