/* Names that differ only in a number, such as slice9.mat and slice10.mat. */
#ifndef TLRS_IO_ARRAYS_NUMBERED_NAMES_H
#define TLRS_IO_ARRAYS_NUMBERED_NAMES_H

#include "io/input_name.h"

#include <stdbool.h>

/* True if the names are alike but for their digits. */
bool tlrs_names_alike(const char *name, const char *other);

/* Sorts two names or more by the one number in which they differ, and gives the lowest. Refuses
 * other names, and numbers that repeat. order[i] is the name that comes i-th. */
tlrs_status tlrs_names_sort_by_number(tlrs_names names, bool allow_gaps, int64_t *order,
                                      int64_t *lowest, tlrs_error *err);

#endif
