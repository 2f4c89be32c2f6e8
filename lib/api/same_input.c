/* Ranks with arrays of different shapes would wait for one another for ever, and those with
 * different values would mix them into one result. */
#include "api/tlr.h"
#include "core/checksum.h"
#include "core/scratch.h"
#include "io/arrays/memory_file.h"

#include <math.h>

enum { MOST_SAMPLED = 1024 };
static const double ROUNDING = 1e-3; /* by which the ranks' own arithmetic may differ */

/* Adds the logarithm of a weighted sum over the first entry. Values on a GPU are left out. */
static tlrs_status add_size(const char *name, const tlrs_array *array, double *sizes,
                            tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const bool is_single = array->element == TLRS_FLOAT32 || array->element == TLRS_COMPLEX64;
    const int64_t values = tlrs_array_size(array, 1),
                  count = values << tlrs_array_is_complex(array);
    char *entry = array->values;
    double sum = 0;
    if (array->on_device) return TLRS_OK;
    if (!entry) {
        TLRS_RESERVE(scratch, entry, values * tlrs_array_value_bytes(array), err);
        if (array->read(array->state, 0, entry) != 0)
            return TLRS_FAIL(err, TLRS_EIO, "%s: could not be read; check its source", name);
    }
    for (int64_t i = 0; i < count; i += count / MOST_SAMPLED | 1)
        sum += fabs(is_single ? ((float *)entry)[i] : ((double *)entry)[i]) * (double)(1 + i % 7);
    if (isnormal(sum)) *sizes += log(sum);
    return TLRS_OK;
}

tlrs_status tlrs_ranks_check_input(const tlrs_ranks *ranks, const tlrs_argument *arguments,
                                   tlrs_error *err) {
    tlrs_status status = TLRS_OK;
    uint32_t shapes = 0;
    double size = 0;
    if (ranks->size == 1) return TLRS_OK;
    for (const tlrs_argument *given = arguments; given && given->name; given++) {
        const tlrs_array *array = given->array;
        if (!array || array->rank < 1 || status != TLRS_OK) continue;
        shapes += tlrs_checksum(0, array->shape, array->rank * (int64_t)sizeof *array->shape);
        if (array->rank == 3) status = add_size(given->name, array, &size, err);
    }
    TLRS_TRY(tlrs_agree(ranks, status, err));
    double most[] = {shapes, -(double)shapes, size, -size};
    tlrs_ranks_max(ranks, most, 4);
    if (most[0] == -most[1] && most[2] + most[3] < ROUNDING) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "an array differs between the ranks; give each all of it");
}
