#include "backend/cuda/blas.cuh"

extern "C" {
#include "bench/blas_batch.h"
}

namespace {

constexpr int LANES = 40, THREADS = 256;

/* A handle for each stream, since a handle's workspace serves one call at a time. */
struct lanes {
    tlrs_device *device;
    cudaStream_t streams[LANES];
    cublasHandle_t handles[LANES];
    cudaEvent_t event;
    cudaGraphExec_t graph;
};

void open_lane(lanes *all, int lane) {
    tlrs_device *device = all->device;
    if (all->streams[lane] ||
        !tlrs_cuda_ok(device,
                      cudaStreamCreateWithFlags(&all->streams[lane], cudaStreamNonBlocking)))
        return;
    if (!TLRS_CUBLAS(device, cublasCreate, &all->handles[lane])) return;
    TLRS_CUBLAS(device, cublasSetStream, all->handles[lane], all->streams[lane]);
    TLRS_CUBLAS(device, cublasSetMathMode, all->handles[lane], CUBLAS_TF32_TENSOR_OP_MATH);
}

void follow(const lanes *all, cudaStream_t leader, cudaStream_t follower) {
    tlrs_cuda_ok(all->device, cudaEventRecord(all->event, leader));
    tlrs_cuda_ok(all->device, cudaStreamWaitEvent(follower, all->event));
}

void run(const tlrs_blas_runner *runner, const tlrs_blas_call *calls, int64_t count) {
    lanes *all = static_cast<lanes *>(runner->state);
    tlrs_device *device = runner->device;
    const cuComplex one = {1, 0}, zero = {0, 0};
    const int used = (int)tlrs_min(LANES, count);
    for (int lane = 0; lane < used; lane++) open_lane(all, lane);
    if (device->failure.status != TLRS_OK) return;
    for (int lane = 0; lane < used; lane++) follow(all, tlrs_stream(device), all->streams[lane]);
    for (int64_t i = 0; i < count; i++) {
        const tlrs_blas_call &call = calls[i];
        const cublasOperation_t op = call.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
        const auto *a = reinterpret_cast<const cuComplex *>(call.a),
                   *x = reinterpret_cast<const cuComplex *>(call.x);
        auto *y = reinterpret_cast<cuComplex *>(call.y);
        const int outer = call.transposed ? call.columns : call.rows,
                  inner = call.transposed ? call.rows : call.columns;
        if (call.width == 1)
            TLRS_CUBLAS(device, cublasCgemv, all->handles[i % used], op, call.rows, call.columns,
                        &one, a, call.rows, x, 1, &zero, y, 1);
        else
            TLRS_CUBLAS(device, cublasCgemm, all->handles[i % used], op, CUBLAS_OP_N, outer,
                        call.width, inner, &one, a, call.rows, x, inner, &zero, y, outer);
    }
    for (int lane = 0; lane < used; lane++) follow(all, all->streams[lane], tlrs_stream(device));
}

__global__ void gather(const int64_t *index, int64_t count, const float2 *from, float2 *to) {
    const int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (i < count) to[i] = from[index[i]];
}

void shuffle(const tlrs_blas_runner *runner, const int64_t *index, int64_t count, const float *from,
             float *to) {
    tlrs_launch(runner->device, gather, (unsigned)tlrs_ceil_div(count, THREADS), THREADS, 0, index,
                count, reinterpret_cast<const float2 *>(from), reinterpret_cast<float2 *>(to));
}

constexpr int IN_FLIGHT = 8;

__global__ void read_through(const float4 *values, int64_t count, double *sink) {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; k++) {
        const float4 four = __ldcs(
            values + min(count - 1, ((int64_t)blockIdx.x * IN_FLIGHT + k) * THREADS + threadIdx.x));
        sum += four.x + four.y + four.z + four.w;
    }
    if (isnan(sum)) *sink = sum; /* never, but the compiler must keep the loads */
}

void read_all(const tlrs_blas_runner *runner, const float *values, int64_t count) {
    tlrs_launch(runner->device, read_through,
                (unsigned)tlrs_ceil_div(count / 4, THREADS * IN_FLIGHT), THREADS, 0,
                reinterpret_cast<const float4 *>(values), count / 4,
                tlrs_gpu_of(runner->device)->partial_sums);
}

void triangular(const tlrs_blas_runner *runner, tlrs_routine routine, int n, const float *r_values,
                const float *a_values, float *result) {
    tlrs_device *device = runner->device;
    const cublasHandle_t blas = tlrs_cuda_exact_blas(device);
    const auto *r = reinterpret_cast<const cuComplex *>(r_values),
               *a = reinterpret_cast<const cuComplex *>(a_values);
    auto *c = reinterpret_cast<cuComplex *>(result);
    const cuComplex one = {1, 0};
    if (blas && routine == TLRS_HERK)
        TLRS_CUBLAS(device, cublasCherk, blas, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_C, n, n, &one.x, a,
                    n, &one.y, c, n);
    if (blas && routine == TLRS_TRSM)
        TLRS_CUBLAS(device, cublasCtrsm, blas, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_UPPER,
                    CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, n, n, &one, r, n, c, n);
    if (blas && routine == TLRS_TRMM)
        TLRS_CUBLAS(device, cublasCtrmm, blas, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_UPPER,
                    CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, n, n, &one, r, n, a, n, c, n);
}

void real_product(const tlrs_blas_runner *runner, const tlrs_blas_call *call) {
    const cublasHandle_t blas = tlrs_cuda_blas(runner->device);
    const float one = 1, zero = 0;
    if (blas)
        TLRS_CUBLAS(runner->device, cublasSgemv, blas, call->transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                    call->rows, call->columns, &one, call->a, call->rows, call->x, 1, &zero,
                    call->y, 1);
}

void repeat(const tlrs_blas_runner *runner, void (*work)(void *), void *state) {
    lanes *all = static_cast<lanes *>(runner->state);
    tlrs_device *device = runner->device;
    const cudaStream_t stream = tlrs_stream(device);
    cudaGraph_t graph;
    if (all->graph) return (void)tlrs_cuda_ok(device, cudaGraphLaunch(all->graph, stream));
    work(state); /* This opens the streams, which cannot be done during a capture. */
    if (!tlrs_cuda_ok(device, cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed))) return;
    work(state);
    if (!tlrs_cuda_ok(device, cudaStreamEndCapture(stream, &graph))) return;
    tlrs_cuda_ok(device, cudaGraphInstantiateWithFlags(&all->graph, graph, 0));
    cudaGraphDestroy(graph);
}

void close_lanes(void *state) {
    lanes *all = static_cast<lanes *>(state);
    for (int lane = 0; lane < LANES; lane++) {
        if (all->handles[lane]) TLRS_CUBLAS(all->device, cublasDestroy, all->handles[lane]);
        if (all->streams[lane]) cudaStreamDestroy(all->streams[lane]);
    }
    if (all->graph) cudaGraphExecDestroy(all->graph);
    if (all->event) cudaEventDestroy(all->event);
}

} // namespace

tlrs_status tlrs_cuda_blas_runner_make(tlrs_pool *pool, tlrs_blas_runner *runner, tlrs_error *err) {
    lanes *all;
    TLRS_ALLOC(pool, all, 1, err);
    all->device = runner->device;
    tlrs_cuda_ok(all->device, cudaEventCreateWithFlags(&all->event, cudaEventDisableTiming));
    *runner = {runner->device, run, shuffle, read_all, triangular, real_product, repeat, all};
    return tlrs_pool_defer(pool, close_lanes, all, err);
}
