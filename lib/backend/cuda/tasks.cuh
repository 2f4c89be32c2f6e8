/* The strips as the GPU's kernels get them, and what both kinds of product share. */
#ifndef TLRS_BACKEND_CUDA_TASKS_CUH
#define TLRS_BACKEND_CUDA_TASKS_CUH

#include "backend/cuda/runtime.cuh"

extern "C" {
#include "backend/product.h"
}

/* A strip with all that it needs of its slice, so that a block starts after one load. */
struct tlrs_strip_task : tlrs_strip {
    const char *basis_values, *stack_values;
    const tlrs_link *basis_links, *links;
    const tlrs_station *station;
    float gain;
    int32_t is_real;
    int32_t slice_slot; /* the slice's first slot in its wave */
};

/* `data` is where the slice will be read, and `stations` the device's copy of the packed ones. */
tlrs_strip_task tlrs_task_of(const tlrs_strip &strip, const tlrs_packed_slice &slice,
                             const char *data, const tlrs_station *stations);

/* How many terms stand for a float on the tensor cores; 0 keeps to fp32 arithmetic. */
int tlrs_terms_for(const tlrs_packed *packed, int64_t width);

/* One side of a product. */
struct tlrs_phase {
    tlrs_product_mode mode;
    int width;
    int64_t plane;       /* floats in the real part of a slice */
    const double *a, *b; /* of an update, by column; NULL for a plain product */

    __device__ int64_t offset(const tlrs_strip_task &task, int trace) const {
        return 2 * plane * task.slice + (int64_t)trace * width;
    }
    __device__ float sign(const tlrs_strip_task &task, int column) const {
        return tlrs_imaginary_sign(mode, width, column, task.is_real);
    }
};

struct tlrs_schedule {
    tlrs_waves waves;
    tlrs_strip_task *host_tasks[2], *tasks[2]; /* in the order of waves.strips */
    /* Queues the two phases of one wave. */
    void (*run_wave)(const tlrs_product *product, int64_t wave, tlrs_phase in, tlrs_phase out,
                     const float *x, float *y);
    /* If the kernels can update: by output side, [norm_rows][column]. Its squares add up to the
     * energy of the last update. */
    float *norms[2];
    int64_t norm_rows[2];
    void *state;
};

static inline tlrs_schedule *tlrs_schedule_of(const tlrs_product *product) {
    return static_cast<tlrs_schedule *>(product->state);
}

/* Each sets run_wave and state. `terms` is the number of fp16 values that stand for one float. */
tlrs_status tlrs_narrow_make(tlrs_pool *pool, const tlrs_product *product, tlrs_error *err);
tlrs_status tlrs_wide_make(tlrs_pool *pool, const tlrs_product *product, int terms,
                           tlrs_error *err);

/* It is built for Hopper alone, and completes a product that has dense cores. */
tlrs_status tlrs_dense_product_make(tlrs_pool *pool, tlrs_product *product, tlrs_error *err);

enum { TLRS_WIDE_COLUMNS = 32 }; /* a wide block's width is rounded up to a multiple of this */

#endif
