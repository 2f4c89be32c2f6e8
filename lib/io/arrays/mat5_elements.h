/* The chain of elements in a MAT 5 file, for the checks that matio leaves out. */
#ifndef TLRS_IO_ARRAYS_MAT5_ELEMENTS_H
#define TLRS_IO_ARRAYS_MAT5_ELEMENTS_H

#include "core/numeric.h"
#include "io/plain_file.h"

typedef struct {
    tlrs_span body; /* its bytes in the file, after the tag */
    bool compressed;
} tlrs_mat5_element;

/* Follows the sizes to the end of the file, since matio does not notice a cut. */
tlrs_status tlrs_mat5_elements(tlrs_pool *pool, const tlrs_plain_file *file,
                               tlrs_mat5_element **elements, int64_t *count, tlrs_error *err);

/* matio stops short of a compressed element's checksum, so flipped bits would pass. Thread-safe. */
bool tlrs_mat5_is_intact(const tlrs_plain_file *file, tlrs_mat5_element element);

tlrs_status tlrs_mat5_refuse(const char *path, tlrs_error *err);

#endif
