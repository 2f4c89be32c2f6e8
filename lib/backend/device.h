/* Where vectors live and are worked on: the host's cores, or one GPU.
 *
 * A block is a real array [row][column] with one column for each right-hand side. Operations are
 * queued in order and return nothing. A failure sticks to the device, later operations do no
 * harm, and tlrs_device_check reports it, so a rank never leaves its peers inside a collective. */
#ifndef TLRS_BACKEND_DEVICE_H
#define TLRS_BACKEND_DEVICE_H

#include "backend/arrivals.h"
#include "backend/eikonal.h"
#include "backend/recurrence.h"
#include "core/context.h"

enum { TLRS_WIDEST_BLOCK = 2048, TLRS_MOST_ARRAYS = 4 };

/* Arrays of one shape, each aligned to 16 bytes, that a single sweep reads together. */
typedef struct {
    int count;
    const float *at[TLRS_MOST_ARRAYS];
} tlrs_arrays;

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

/* Dense cores are a second form of a kernel, in which wide products are faster. */
typedef struct {
    int64_t width;     /* of the products that are foreseen */
    bool orthonormal;  /* asks for the phases of product.h */
    double most_bytes; /* that they may take, while they are made too */
    /* The relative change that the kernel itself may bear. It is the same in every product, so a
     * solver minds it far less than the rounding of its vectors. */
    double kernel_accuracy;
} tlrs_core_request;

struct tlrs_algebra;
struct tlrs_fft;
struct tlrs_packed;
struct tlrs_product;
struct tlrs_tile_algebra;

/* All that a back end provides. Pointers are to the device's memory, scalars included, unless said
 * otherwise. */
typedef struct {
    const char *name;
    /* A device with memory of its own also works while the host goes on. */
    tlrs_memory_kind memory;
    int64_t usual_batch;   /* Wider batches gain no speed. */
    int64_t least_batch;   /* A narrower one is not worth a group of ranks. */
    int64_t dense_columns; /* Dense products with more columns gain no speed. */

    /* Lets the calling thread use the device. It is NULL where any thread may. */
    void (*attach)(tlrs_device *);
    /* Opens the libraries that products will need. Another thread may do this while the kernel is
     * loaded. It may be NULL. */
    void (*warm_up)(tlrs_device *);
    /* Zeroed. `staging` asks for host memory that the device copies to and from quickly. */
    void *(*allocate)(tlrs_device *, tlrs_pool *, int64_t bytes, bool staging, tlrs_error *);
    int64_t (*free_memory)(tlrs_device *);
    void (*wait)(tlrs_device *); /* It does the idle tasks meanwhile. */
    void (*zero)(tlrs_device *, void *to, int64_t bytes);
    /* Either side may be on the host, which must then wait before it touches that memory. */
    void (*copy_rows)(tlrs_device *, void *to, int64_t to_pitch, const void *from,
                      int64_t from_pitch, int64_t bytes, int64_t rows);
    /* Copies between the device and staging memory, and is complete on return. It does not wait for
     * the queue, in which no work may be using either side. */
    void (*copy_beside)(tlrs_device *, void *to, const void *from, int64_t bytes);
    /* y = b y + the sum of a[k] x[k], with a[block][column] and b[column]; y counts as zero where b
     * is. Unless NULL, `energy` gets the squared norm of each column of the result. */
    void (*combine)(tlrs_device *, int64_t rows, int64_t width, const double *a, tlrs_arrays x,
                    const double *b, float *y, double *energy);
    /* sums[block][column] */
    void (*dot)(tlrs_device *, int64_t rows, int64_t width, tlrs_arrays x, const float *y,
                double *sums);
    /* Puts each column's squared norm in staging memory, while the queue goes on. Until the next
     * wait, no work may change x or form other sums. It is NULL where nothing runs beside. */
    void (*energy_beside)(tlrs_device *, int64_t rows, int64_t width, const float *x,
                          double *energy);
    /* to[k][j][i] = from[i][j][k] for i, j, k below shape. The pitches are the lengths of the last
     * axes. */
    void (*swap_axes)(tlrs_device *, const int64_t shape[3], const float *from, int64_t from_pitch,
                      float *to, int64_t to_pitch);
    void (*multiply)(tlrs_device *, const tlrs_matrix_product *product);
    void (*mix)(tlrs_device *, const tlrs_mix *mix);
    /* out(t)[i] = amplitude[i] pulse(t - delay[i]), for each of a row's signals. */
    void (*place_pulses)(tlrs_device *, tlrs_pulse pulse, const float *delay,
                         const float *amplitude, int64_t signals, tlrs_block out);
    void (*interpolate_times)(tlrs_device *, const tlrs_interpolation *work);
    void (*shift_times)(tlrs_device *, const tlrs_time_shift *shift);
    /* Solves the eikonal equation for teams of sources, and tells how many it can take at once. */
    void (*eikonal)(tlrs_device *, const tlrs_eikonal_sweeps *sweeps);
    int64_t (*eikonal_workers)(const tlrs_device *);
    /* Takes one step of a solver's scalar recurrence, for all columns. */
    void (*step)(tlrs_device *, const tlrs_recurrence *recurrence, tlrs_step step);

    /* Gives the slices dense cores, unless those would be too large or no faster. It is NULL where
     * they never are. */
    tlrs_status (*expand_cores)(tlrs_pool *, struct tlrs_packed *, const tlrs_core_request *,
                                tlrs_error *);
    /* Each of these completes an object whose shape is set; see product.h, fft.h and dense.h. */
    tlrs_status (*make_product)(tlrs_pool *, struct tlrs_product *, tlrs_error *);
    tlrs_status (*make_fft)(tlrs_pool *, struct tlrs_fft *, tlrs_error *);
    tlrs_status (*make_matrix_dft)(tlrs_pool *, struct tlrs_fft *, tlrs_error *);
    /* A faster matrix transform, which leaves the object as it is if the shape or the accuracy does
     * not suit it. It may be NULL. */
    tlrs_status (*try_tensor_dft)(tlrs_pool *, struct tlrs_fft *, tlrs_error *);
    tlrs_status (*add_band_window)(tlrs_pool *, struct tlrs_fft *, tlrs_error *); /* may be NULL */
    tlrs_status (*make_algebra)(tlrs_pool *, int64_t fp16_values, struct tlrs_algebra *,
                                tlrs_error *);
    tlrs_status (*make_tile_algebra)(tlrs_pool *, int64_t side, struct tlrs_tile_algebra *,
                                     tlrs_error *); /* See tile_algebra.h. */
    /* Whether a matrix of this many terms, plus `more_flops`, takes less time than an FFT. An
     * awkward length has a large prime factor. */
    bool (*matrix_is_cheaper)(int64_t length, bool awkward, double terms, double more_flops);
} tlrs_backend;

struct tlrs_device {
    const tlrs_backend *ops;
    char name[128];
    uint64_t identity; /* It tells one GPU from all others, however a rank numbers them. */
    int64_t sharers;   /* ranks that use the same GPU */
    void *state;
    double *scalars; /* [3][TLRS_WIDEST_BLOCK], on the device, for passing a sweep its numbers */
    tlrs_error failure;
    struct tlrs_idle_link *idle_tasks;
    bool uses_brief_waits;  /* for them too, so that a test does not depend on timing */
    int64_t idle_steps;     /* that those tasks have taken during waits */
    double stalled_seconds; /* for which files kept the device idle */
};

static inline bool tlrs_has_own_memory(const tlrs_device *device) {
    return device->ops->memory == TLRS_DEVICE_MEMORY;
}

/* A clock that stops while files keep the device idle. */
static inline double tlrs_device_clock(const tlrs_device *device) {
    return tlrs_seconds() - device->stalled_seconds;
}

/* Blames files for all the time since the clock showed `start`. */
static inline void tlrs_device_stalled_since(tlrs_device *device, double start) {
    device->stalled_seconds = tlrs_seconds() - start;
}

/* Collective. AUTO takes GPUs if every rank has one. Ranks on a node take its GPUs in turn. */
tlrs_status tlrs_device_open(tlrs_pool *pool, const tlrs_context *context,
                             tlrs_device_choice choice, tlrs_device **device, tlrs_error *err);

/* Opens the rank's device again, with a queue of its own, for another thread. Not collective. */
tlrs_status tlrs_device_open_beside(tlrs_pool *pool, const tlrs_ranks *ranks,
                                    const tlrs_device *first, tlrs_device **device,
                                    tlrs_error *err);

/* The back ends behind tlrs_device_open. A driver that is there but unusable also sets the device's
 * failure, which a machine without a GPU does not. */
tlrs_status tlrs_cpu_open(tlrs_pool *pool, tlrs_device *device, tlrs_error *err);
tlrs_status tlrs_cuda_open(tlrs_pool *pool, const tlrs_ranks *ranks, tlrs_device *device,
                           tlrs_error *err);

/* The CUDA version that was built in, or NULL. */
const char *tlrs_cuda_version(void);

/* Reports this device's failure so far, without waiting. */
static inline tlrs_status tlrs_device_status(const tlrs_device *device, tlrs_error *err) {
    if (device->failure.status != TLRS_OK) *err = device->failure;
    return device->failure.status;
}

/* Collective. Waits for the queue, and reports any rank's failure. */
tlrs_status tlrs_device_check(tlrs_device *device, const tlrs_ranks *ranks, tlrs_error *err);

/* The back end's `allocate`, unless the pool only counts. */
void *tlrs_device_alloc(tlrs_pool *pool, tlrs_device *device, int64_t bytes, bool staging,
                        tlrs_error *err);

#define TLRS_DEVICE_ALLOC_AS(staging, pool, device, pointer, count, err)                           \
    do {                                                                                           \
        (pointer) = (__typeof__(pointer))tlrs_device_alloc(                                        \
            pool, device, (count) * (int64_t)sizeof(__typeof__(*(pointer))), staging, err);        \
        if (!(pointer)) return TLRS_ENOMEM;                                                        \
    } while (0)
#define TLRS_DEVICE_ALLOC(...) TLRS_DEVICE_ALLOC_AS(false, __VA_ARGS__)
#define TLRS_STAGING_ALLOC(...) TLRS_DEVICE_ALLOC_AS(true, __VA_ARGS__)

/* An array on the device and the host's copy of it, which are one where they share their memory. */
typedef struct {
    float *host, *device;
} tlrs_mirror;

tlrs_status tlrs_mirror_make(tlrs_pool *pool, tlrs_device *device, int64_t count,
                             tlrs_mirror *mirror, tlrs_error *err);

static inline void tlrs_device_attach(tlrs_device *device) {
    if (device->ops->attach) device->ops->attach(device);
}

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

/* A copy to or from the host, complete on return. The two sides may be one. */
static inline void tlrs_device_transfer(tlrs_device *device, void *to, const void *from,
                                        int64_t bytes) {
    if (to != from) tlrs_device_copy(device, to, from, bytes);
    device->ops->wait(device);
}

/* A copy of a host array on the device. NULL, with TLRS_ENOMEM in *err, on failure. */
void *tlrs_device_clone(tlrs_pool *pool, tlrs_device *device, const void *host, int64_t bytes,
                        tlrs_error *err);

/* Collective. Adds the ranks' device arrays of one sweep's sums, in place. */
void tlrs_device_sum(tlrs_device *device, const tlrs_ranks *ranks, double *values, int64_t count);

#endif
