/* Complex values, in whichever way a file stores their two parts. For lib/io alone. */
#ifndef TLRS_IO_ARRAYS_COMPLEX_ARRAY_H
#define TLRS_IO_ARRAYS_COMPLEX_ARRAY_H

#include "io/arrays/variables.h"

typedef enum {
    TLRS_PARTS_JOINED,     /* a complex type */
    TLRS_PARTS_LAST_AXIS,  /* an axis of 2, which is stored last */
    TLRS_PARTS_FIRST_AXIS, /* the same in a file with reversed axes */
    TLRS_PARTS_APART,      /* two variables */
    TLRS_PARTS_REAL_ONLY
} tlrs_parts;

typedef struct {
    tlrs_variable values, imaginary;
    tlrs_parts parts;
    int rank; /* this and the next two leave out an axis of 2 */
    int64_t shape[TLRS_MOST_AXES], chunk[TLRS_MOST_AXES];
} tlrs_complex_array;

/* If `imaginary` is NULL, the partner of a real variable is sought by name: real and imag, or
 * re and im. */
tlrs_status tlrs_complex_array_open(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                                    const char *imaginary, tlrs_complex_array *array,
                                    tlrs_error *err);

/* Values that are not stored as tlrs_c32 pass through a small buffer. */
tlrs_status tlrs_complex_array_read(const tlrs_complex_array *array, const tlrs_span *box,
                                    tlrs_c32 *values, tlrs_error *err);

#endif
