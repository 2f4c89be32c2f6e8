/* Where vectors live and are worked on: the host's cores, or one GPU.
 *
 * A block is a real array [row][column] with one column for each right-hand side. Operations are
 * queued in order and return nothing. A failure sticks to the device, later operations do no
 * harm, and tlrs_device_check reports it, so a rank never leaves its peers inside a collective. */
#ifndef TLRS_BACKEND_DEVICE_H
#define TLRS_BACKEND_DEVICE_H

#include "core/context.h"

enum { TLRS_WIDEST_BLOCK = 2048, TLRS_MOST_ARRAYS = 4 };

/* Blocks of one shape, each aligned to 16 bytes, that a single sweep reads together. */
typedef struct {
    int count;
    const float *at[TLRS_MOST_ARRAYS];
} tlrs_arrays;

/* Of a block in time, [sample][trace][column]. */
typedef struct {
    int64_t samples, traces, width;
} tlrs_time_shape;

typedef enum { TLRS_DEVICE_AUTO, TLRS_DEVICE_CPU, TLRS_DEVICE_CUDA } tlrs_device_choice;

typedef struct tlrs_device tlrs_device;

/* c[rows][columns] = op(a) b, with b[inner][columns]; a is [inner][rows] if transposed. */
typedef struct {
    int64_t rows, columns, inner;
    bool transposed;
    double accuracy; /* relative error that may be traded for speed */
    const float *a, *b;
    float *c;
} tlrs_matrix_product;

/* Work that was recorded, to be queued as a whole. Zero it to start. */
typedef struct {
    bool ready; /* the owner clears this when the work's arguments change */
    void *graph;
} tlrs_replay;

/* Pointers are to the device's memory, scalars included, unless said otherwise. */
typedef struct {
    /* Zeroed. `staging` asks for host memory that the device copies to and from quickly. */
    void *(*allocate)(tlrs_device *, tlrs_pool *, int64_t bytes, bool staging, tlrs_error *);
    int64_t (*free_memory)(tlrs_device *);
    void (*wait)(tlrs_device *); /* and does chores meanwhile */
    void (*zero)(tlrs_device *, void *to, int64_t bytes);
    /* Either side may be on the host, which must then wait before it touches that memory. */
    void (*copy_rows)(tlrs_device *, void *to, int64_t to_pitch, const void *from,
                      int64_t from_pitch, int64_t bytes, int64_t rows);
    /* Finishes the last such copy and starts this one, between the device and staging memory. It
     * runs beside the queue, in which no work may be using either side. */
    void (*copy_aside)(tlrs_device *, void *to, const void *from, int64_t bytes);
    /* y = b y + the sum of a[k] x[k], with a[block][column] and b[column]; y counts as zero where b
     * is. Unless NULL, `energy` gets the squared norm of each column of the result. */
    void (*combine)(tlrs_device *, int64_t rows, int64_t width, const double *a, tlrs_arrays x,
                    const double *b, float *y, double *energy);
    /* sums[block][column] */
    void (*dot)(tlrs_device *, int64_t rows, int64_t width, tlrs_arrays x, const float *y,
                double *sums);
    /* to[k][j][i] = from[i][j][k] for i, j, k below shape. The pitches are the lengths of the last
     * axes. */
    void (*swap_axes)(tlrs_device *, const int64_t shape[3], const float *from, int64_t from_pitch,
                      float *to, int64_t to_pitch);
    void (*multiply)(tlrs_device *, const tlrs_matrix_product *product);
    /* Records what work(state) would queue now, and queues nothing. The work must not wait, and its
     * like must have run before, so that libraries are set up. NULL work frees the replay. */
    void (*record)(tlrs_device *, tlrs_replay *, void (*work)(void *), void *state);
    /* Queues the recording if that is ready, and else does work(state). */
    void (*replay)(tlrs_device *, const tlrs_replay *, void (*work)(void *), void *state);
} tlrs_device_ops;

struct tlrs_device {
    const tlrs_device_ops *ops;
    bool is_gpu;
    char name[128];
    int64_t sharers; /* ranks that use the same GPU */
    void *state;
    tlrs_error failure;
    struct tlrs_chore_link *chores;
    double stalled_seconds; /* that it stood idle while a chore on files ended its step */
};

/* Collective. AUTO takes GPUs if every rank has one. Ranks on a node take its GPUs in turn. */
tlrs_status tlrs_device_open(tlrs_pool *pool, const tlrs_context *context,
                             tlrs_device_choice choice, tlrs_device **device, tlrs_error *err);

/* The back ends behind tlrs_device_open. */
tlrs_status tlrs_cpu_open(tlrs_pool *pool, tlrs_device *device, tlrs_error *err);
tlrs_status tlrs_cuda_open(tlrs_pool *pool, const tlrs_ranks *ranks, tlrs_device *device,
                           tlrs_error *err);

/* The CUDA version that was built in, or NULL. */
const char *tlrs_cuda_version(void);

/* Collective. Waits for the queue, and reports any rank's failure. */
tlrs_status tlrs_device_check(tlrs_device *device, const tlrs_ranks *ranks, tlrs_error *err);

#define TLRS_DEVICE_ALLOC_AS(staging, pool, device, pointer, count, err)                           \
    do {                                                                                           \
        (pointer) = (__typeof__(pointer))(device)->ops->allocate(                                  \
            device, pool, (count) * (int64_t)sizeof(__typeof__(*(pointer))), staging, err);        \
        if (!(pointer)) return TLRS_ENOMEM;                                                        \
    } while (0)
#define TLRS_DEVICE_ALLOC(...) TLRS_DEVICE_ALLOC_AS(false, __VA_ARGS__)
#define TLRS_STAGING_ALLOC(...) TLRS_DEVICE_ALLOC_AS(true, __VA_ARGS__)

/* The operations of the same names, for one block x. */
static inline void tlrs_device_combine(tlrs_device *device, int64_t rows, int64_t width,
                                       const double *a, const float *x, const double *b, float *y,
                                       double *energy) {
    const tlrs_arrays one = {1, {x}};
    device->ops->combine(device, rows, width, a, one, b, y, energy);
}

static inline void tlrs_device_dot(tlrs_device *device, int64_t rows, int64_t width, const float *x,
                                   const float *y, double *sums) {
    const tlrs_arrays one = {1, {x}};
    device->ops->dot(device, rows, width, one, y, sums);
}

static inline void tlrs_device_copy(tlrs_device *device, void *to, const void *from,
                                    int64_t bytes) {
    device->ops->copy_rows(device, to, bytes, from, bytes, bytes, 1);
}

/* A copy to or from the host, complete on return. */
static inline void tlrs_device_transfer(tlrs_device *device, void *to, const void *from,
                                        int64_t bytes) {
    tlrs_device_copy(device, to, from, bytes);
    device->ops->wait(device);
}

static inline void tlrs_device_finish_aside(tlrs_device *device) {
    device->ops->copy_aside(device, NULL, NULL, 0);
}

/* A copy of a host array on the device. NULL, with TLRS_ENOMEM in *err, on failure. */
void *tlrs_device_clone(tlrs_pool *pool, tlrs_device *device, const void *host, int64_t bytes,
                        tlrs_error *err);

/* Collective. Adds the ranks' device arrays of one sweep's sums, in place. */
void tlrs_device_sum(tlrs_device *device, const tlrs_ranks *ranks, double *values, int64_t count);

#endif
