/* The operations of control/lapack.h on a GPU. cuSOLVER is opened only if there is a factor. */
#include "backend/cuda/blas.cuh"

extern "C" {
#include "control/lapack.h"
}

#include <cusolverDn.h>

#define TLRS_CUSOLVER(device, ...)                                                                 \
    TLRS_CUDA_CALL(device, "cusolver", CUSOLVER_VER_MAJOR, __VA_ARGS__)

namespace {

constexpr int THREADS = 256, NORM_BLOCKS = 1024;

struct solver {
    tlrs_device *device;
    cusolverDnHandle_t handle;
    cusolverDnParams_t parameters;
    int64_t *pivots;
    int *info; /* It is not read, since a zero pivot shows in the solution. */
    char *on_device, *on_host;
    size_t device_bytes, host_bytes;
};

bool is_sound(const tlrs_lapack *lapack) {
    return lapack->device->failure.status == TLRS_OK;
}

void multiply(const tlrs_lapack *lapack, const tlrs_gemm *product) {
    const cublasHandle_t blas = tlrs_cuda_exact_blas(lapack->device);
    const tlrs_doubles &a = product->a, &b = product->b, &c = product->c;
    if (!blas || !is_sound(lapack)) return;
    TLRS_CUBLAS(lapack->device, cublasDgemm, blas, product->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
                product->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N, (int)c.rows, (int)c.columns,
                (int)(product->transpose_a ? a.rows : a.columns), &product->alpha, a.at,
                (int)a.pitch, b.at, (int)b.pitch, &product->beta, c.at, (int)c.pitch);
}

/* A thread takes neighbouring columns, so that a transposed read uses whole sectors. */
__global__ void update_values(tlrs_update work) {
    const int64_t row = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    const tlrs_span mine = tlrs_share(work.to.columns, blockIdx.y, gridDim.y);
    for (int64_t j = mine.first; row < work.to.rows && j < mine.first + mine.count; j++)
        tlrs_update_value(&work, row, j);
}

void update(const tlrs_lapack *lapack, const tlrs_update *work) {
    const dim3 grid((unsigned)tlrs_ceil_div(work->to.rows, THREADS),
                    (unsigned)tlrs_min(tlrs_ceil_div(work->to.columns, 16), 4096));
    tlrs_launch(lapack->device, update_values, grid, THREADS, 0, *work);
}

__global__ void sum_squares(tlrs_doubles a, double *sums) {
    __shared__ double parts[THREADS];
    double sum = 0;
    for (int64_t j = blockIdx.x; j < a.columns; j += gridDim.x)
        for (int64_t i = threadIdx.x; i < a.rows; i += THREADS)
            sum += a.at[j * a.pitch + i] * a.at[j * a.pitch + i];
    parts[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int i = 1; i < THREADS; i++) sum += parts[i];
    sums[blockIdx.x] = sum;
}

double norm(const tlrs_lapack *lapack, tlrs_doubles a) {
    double *sums = tlrs_gpu_of(lapack->device)->partial_sums, parts[NORM_BLOCKS] = {}, sum = 0;
    tlrs_launch(lapack->device, sum_squares, NORM_BLOCKS, THREADS, 0, a, sums);
    tlrs_device_transfer(lapack->device, parts, sums, sizeof parts);
    for (const double part : parts) sum += part;
    return is_sound(lapack) ? sqrt(sum) : NAN;
}

void factor(const tlrs_lapack *lapack, tlrs_doubles a) {
    const solver *lu = static_cast<solver *>(lapack->state);
    if (!is_sound(lapack)) return;
    TLRS_CUSOLVER(lu->device, cusolverDnXgetrf, lu->handle, lu->parameters, a.rows, a.rows,
                  CUDA_R_64F, a.at, a.pitch, lu->pivots, CUDA_R_64F, lu->on_device,
                  lu->device_bytes, lu->on_host, lu->host_bytes, lu->info);
}

void solve(const tlrs_lapack *lapack, tlrs_doubles a, tlrs_doubles b) {
    const solver *lu = static_cast<solver *>(lapack->state);
    if (!is_sound(lapack)) return;
    TLRS_CUSOLVER(lu->device, cusolverDnXgetrs, lu->handle, lu->parameters, CUBLAS_OP_N, a.rows,
                  b.columns, CUDA_R_64F, a.at, a.pitch, lu->pivots, CUDA_R_64F, b.at, b.pitch,
                  lu->info);
}

void close_solver(void *state) {
    const solver *lu = static_cast<solver *>(state);
    if (lu->parameters) TLRS_CUSOLVER(lu->device, cusolverDnDestroyParams, lu->parameters);
    if (lu->handle) TLRS_CUSOLVER(lu->device, cusolverDnDestroy, lu->handle);
}

/* A smaller factor may ask for more workspace than a larger one, so both sizes are asked for. */
tlrs_status open_solver(tlrs_pool *pool, const int64_t orders[2], solver *lu, tlrs_error *err) {
    tlrs_device *device = lu->device;
    TLRS_TRY(tlrs_pool_defer(pool, close_solver, lu, err));
    TLRS_DEVICE_ALLOC(pool, device, lu->pivots, tlrs_max(orders[0], orders[1]), err);
    TLRS_DEVICE_ALLOC(pool, device, lu->info, 1, err);
    bool ready = TLRS_CUSOLVER(device, cusolverDnCreate, &lu->handle) &&
                 TLRS_CUSOLVER(device, cusolverDnSetStream, lu->handle, tlrs_stream(device)) &&
                 TLRS_CUSOLVER(device, cusolverDnCreateParams, &lu->parameters);
    for (int i = 0; ready && i < 2; i++) {
        size_t on_device = 0, on_host = 0;
        ready = TLRS_CUSOLVER(device, cusolverDnXgetrf_bufferSize, lu->handle, lu->parameters,
                              orders[i], orders[i], CUDA_R_64F, device->scalars,
                              tlrs_doubles_pitch(orders[i]), CUDA_R_64F, &on_device, &on_host);
        lu->device_bytes = tlrs_max(lu->device_bytes, on_device);
        lu->host_bytes = tlrs_max(lu->host_bytes, on_host);
    }
    TLRS_DEVICE_ALLOC(pool, device, lu->on_device, lu->device_bytes, err);
    TLRS_ALLOC(pool, lu->on_host, lu->host_bytes, err);
    return TLRS_OK;
}

} // namespace

tlrs_status tlrs_cuda_lapack_make(tlrs_pool *pool, const int64_t *orders, tlrs_lapack *lapack,
                                  tlrs_error *err) {
    solver *lu;
    TLRS_ALLOC(pool, lu, 1, err);
    lu->device = lapack->device;
    *lapack = {lu->device, tlrs_stream(lu->device), multiply, update, norm, factor, solve, lu};
    tlrs_cuda_blas(lu->device);
    if (orders) TLRS_TRY(open_solver(pool, orders, lu, err));
    return tlrs_lapack_check(lapack, err);
}
