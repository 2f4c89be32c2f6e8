/* What the functions of the public API share. */
#ifndef TLRS_API_LOWRANK_H
#define TLRS_API_LOWRANK_H

#include "mdc/mdc.h"

struct tlrs_lowrank {
    tlrs_pool pool;
    tlrs_loaded_kernel loaded; /* The kernel itself is not kept. */
    double error, stored_bytes;
    int threads;
};

typedef struct {
    const char *name;
    double *value; /* holds the default */
    double least, most;
    bool whole;
} tlrs_known_setting;

/* `known` ends with {0}. */
tlrs_status tlrs_settings_read(const tlrs_setting *settings, const tlrs_known_setting *known,
                               tlrs_error *err);

/* Refuses a caller's array that is NULL or has too short a stride and, if `is_input`, NaN and Inf.
 */
tlrs_status tlrs_columns_check(const char *name, const float *values, int64_t rows, int64_t columns,
                               int64_t stride, bool is_input, tlrs_error *err);

/* Sets OpenMP to `threads` and BLAS to one, until the pool is released. */
tlrs_status tlrs_threads_borrow(tlrs_pool *pool, int threads, tlrs_error *err);

#endif
