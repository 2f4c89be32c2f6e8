/* What the functions of the public API share. */
#ifndef TLRS_API_LOWRANK_H
#define TLRS_API_LOWRANK_H

#include "backend/lone_device.h"
#include "mdc/mdc.h"

#include <stdatomic.h>

struct tlrs_lowrank {
    tlrs_pool pool;
    atomic_int owners;         /* the caller, and each real-time loop */
    tlrs_loaded_kernel loaded; /* The kernel itself is not kept. */
    double error, stored_bytes;
    int threads;
    int gpu;   /* its number, or -1 on the CPU */
    int parts; /* floats in a value: 1 or 2 */
    /* The caller's number of each row of a block. They are in the order of the tiles, so that each
     * strip writes one run of the result, which a GPU can send straight to the host. */
    int64_t *row_order;
    /* The last product's workspace serves the next one of the same width. */
    tlrs_pool workspace;
    tlrs_product product;
    tlrs_mirror blocks[2];
};

/* Puts a caller's column, scaled to about 1, into a block of this width on the host. Gives the
 * factor that restores its size, or 0 if it has NaN or Inf. */
double tlrs_column_load(const tlrs_lowrank *matrix, tlrs_side side, const float *column,
                        int64_t width, float *block);

/* The reverse, times `factor`. A result that is not finite is TLRS_ENUMERIC. */
tlrs_status tlrs_column_store(const tlrs_lowrank *matrix, tlrs_side side, const float *block,
                              int64_t width, double factor, float *column, tlrs_error *err);

typedef struct {
    const char *name;
    double *value; /* holds the default */
    double least, most;
    bool whole;
} tlrs_known_setting;

/* `known` ends with {0}. */
tlrs_status tlrs_settings_read(const tlrs_setting *settings, const tlrs_known_setting *known,
                               tlrs_error *err);

/* Refuses a caller's array that is NULL or has too short a stride. */
tlrs_status tlrs_columns_check(const char *name, const void *values, int64_t rows, int64_t columns,
                               int64_t stride, tlrs_error *err);

/* Sets OpenMP to `threads` and BLAS to one, until the pool is released. */
tlrs_status tlrs_threads_borrow(tlrs_pool *pool, int threads, tlrs_error *err);

#endif
