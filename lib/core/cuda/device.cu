/* One GPU: its memory, its stream and its graphs. */
#include "core/cuda/runtime.cuh"

#include <cstdio>
#include <dlfcn.h>

static bool has_failed(const tlrs_device *device) {
    return device->failure.status != TLRS_OK;
}

bool tlrs_cuda_ok(tlrs_device *device, cudaError_t result) {
    if (result == cudaErrorMemoryAllocation && !has_failed(device))
        tlrs_error_set(&device->failure, TLRS_ENOMEM,
                       "%s: out of GPU memory; lower --batch or --memory, or use more GPUs",
                       device->name);
    if (result != cudaSuccess && !has_failed(device))
        tlrs_error_set(&device->failure, TLRS_EDEVICE,
                       "%s: CUDA failed (%s); check the GPU, or use --device cpu", device->name,
                       cudaGetErrorString(result));
    return result == cudaSuccess;
}

bool tlrs_cuda_library_ok(tlrs_device *device, const char *library, int result) {
    if (result != 0 && !has_failed(device))
        tlrs_error_set(
            &device->failure, TLRS_EDEVICE,
            "%s: lib%s failed with status %d; lower --batch or --memory, or use --device cpu",
            device->name, library, result);
    return result == 0;
}

void *tlrs_cuda_symbol(tlrs_device *device, const char *library, int major_version,
                       const char *name) {
    void *opened = nullptr;
    for (const char *folder : {"", TLRS_CUDA_LIBRARY_DIR "/"}) {
        char path[1024];
        snprintf(path, sizeof path, "%slib%s.so.%d", folder, library, major_version);
        if (!opened) opened = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    }
    void *symbol = opened ? dlsym(opened, name) : nullptr;
    if (!symbol && !has_failed(device))
        tlrs_error_set(&device->failure, TLRS_EDEVICE,
                       "lib%s.so.%d: cannot be loaded; put the CUDA Toolkit's libraries on "
                       "LD_LIBRARY_PATH, or use --device cpu",
                       library, major_version);
    return symbol;
}

static void free_on_device(void *memory) {
    cudaFree(memory);
}

static void free_on_host(void *memory) {
    cudaFreeHost(memory);
}

static void zero(tlrs_device *device, void *to, int64_t bytes) {
    if (bytes > 0) tlrs_cuda_ok(device, cudaMemsetAsync(to, 0, (size_t)bytes, tlrs_stream(device)));
}

static void *allocate(tlrs_device *device, tlrs_pool *pool, int64_t bytes, bool staging,
                      tlrs_error *err) {
    void *memory = nullptr;
    const size_t size = (size_t)tlrs_max(bytes, 1);
    const cudaError_t result = staging ? cudaMallocHost(&memory, size) : cudaMalloc(&memory, size);
    if (result != cudaSuccess) {
        cudaGetLastError();
        tlrs_error_set(err, TLRS_ENOMEM,
                       "%s: could not get %.3g GB more of %s memory (%s); lower --batch or "
                       "--memory, or use more ranks",
                       device->name, 1e-9 * (double)bytes, staging ? "pinned host" : "GPU",
                       cudaGetErrorString(result));
        return nullptr;
    }
    if (staging)
        memset(memory, 0, size);
    else
        zero(device, memory, bytes);
    return tlrs_pool_defer(pool, staging ? free_on_host : free_on_device, memory, err) == TLRS_OK
               ? memory
               : nullptr;
}

static int64_t free_memory(tlrs_device *device) {
    size_t available = 0, total = 0;
    tlrs_cuda_ok(device, cudaMemGetInfo(&available, &total));
    return (int64_t)available;
}

static void wait(tlrs_device *device) {
    tlrs_cuda_ok(device, cudaStreamSynchronize(tlrs_stream(device)));
}

static void copy_rows(tlrs_device *device, void *to, int64_t to_pitch, const void *from,
                      int64_t from_pitch, int64_t bytes, int64_t rows) {
    if (bytes == 0 || rows == 0) return;
    if (rows > 1 && tlrs_max(to_pitch, from_pitch) < INT32_MAX) {
        tlrs_cuda_ok(device, cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, bytes, rows,
                                               cudaMemcpyDefault, tlrs_stream(device)));
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        tlrs_cuda_ok(device, cudaMemcpyAsync((char *)to + row * to_pitch,
                                             (const char *)from + row * from_pitch, bytes,
                                             cudaMemcpyDefault, tlrs_stream(device)));
}

/* The first run is direct, so that libraries can do their one-off set-up outside the capture. */
static void replay(tlrs_device *device, tlrs_replay *record, void (*work)(void *), void *state) {
    const cudaStream_t stream = tlrs_stream(device);
    cudaGraphExec_t ready = static_cast<cudaGraphExec_t>(record->graph);
    if (!work) {
        if (ready) cudaGraphExecDestroy(ready);
        *record = {};
        return;
    }
    if (record->runs++ == 0) return work(state);
    if (!ready &&
        tlrs_cuda_ok(device, cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed))) {
        cudaGraph_t graph;
        work(state);
        if (!tlrs_cuda_ok(device, cudaStreamEndCapture(stream, &graph))) return;
        if (tlrs_cuda_ok(device, cudaGraphInstantiateWithFlags(&ready, graph, 0)))
            record->graph = ready;
        cudaGraphDestroy(graph);
    }
    if (record->graph) tlrs_cuda_ok(device, cudaGraphLaunch(ready, stream));
}

static void close_device(void *object) {
    tlrs_device *device = static_cast<tlrs_device *>(object);
    tlrs_cuda_close_blas(device);
    cudaStreamDestroy(tlrs_stream(device));
}

__global__ static void probe() {
}

const char *tlrs_cuda_version(void) {
    return TLRS_CUDA_VERSION;
}

tlrs_status tlrs_cuda_open(tlrs_pool *pool, const tlrs_ranks *ranks, tlrs_device *device,
                           tlrs_error *err) {
    static const tlrs_device_ops ops = {allocate,      free_memory,         wait,
                                        zero,          copy_rows,           tlrs_cuda_combine,
                                        tlrs_cuda_dot, tlrs_cuda_swap_axes, tlrs_cuda_multiply,
                                        replay};
    int count = 0;
    const cudaError_t found = cudaGetDeviceCount(&count);
    if (found != cudaSuccess || count == 0)
        return TLRS_FAIL(
            err, TLRS_EDEVICE,
            "no usable GPU (%s); run on a node with a GPU and its driver, or use --device cpu",
            cudaGetErrorString(found));
    const int index = ranks->node_rank % count;
    tlrs_gpu *gpu;
    TLRS_ALLOC(pool, gpu, 1, err);
    *device = {};
    device->ops = &ops;
    device->is_gpu = true;
    device->sharers = tlrs_ceil_div(ranks->node_size - index, count);
    device->state = gpu;
    snprintf(device->name, sizeof device->name, "GPU %d", index);
    cudaDeviceProp properties;
    cudaFuncAttributes built_for_it;
    if (tlrs_cuda_ok(device, cudaGetDeviceProperties(&properties, index)))
        snprintf(device->name, sizeof device->name, "%.100s", properties.name);
    if (has_failed(device) || !tlrs_cuda_ok(device, cudaSetDevice(index)) ||
        !tlrs_cuda_ok(device, cudaFuncGetAttributes(&built_for_it, probe)) ||
        !tlrs_cuda_ok(device, cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking))) {
        *err = device->failure;
        return err->status;
    }
    gpu->shared_bytes = properties.sharedMemPerBlockOptin;
    gpu->processors = properties.multiProcessorCount;
    TLRS_TRY(tlrs_pool_defer(pool, close_device, device, err));
    TLRS_DEVICE_ALLOC(pool, device, gpu->partial_sums, TLRS_PARTIAL_SUMS, err);
    return TLRS_OK;
}
