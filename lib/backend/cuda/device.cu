/* One GPU: its memory, its streams and its table of operations. */
#include "backend/cuda/runtime.cuh"

extern "C" {
#include "backend/fft.h"
#include "backend/idle_tasks.h"
}

#include <cstdio>
#include <cstring>
#include <dlfcn.h>

/* Seconds. A wait that ends sooner could hide no idle task, and is better spent on the next. */
static const double BRIEF_WAIT = 50e-6;
static const int64_t LARGE_STAGING = 16 << 20; /* bytes */

static bool has_failed(const tlrs_device *device) {
    return device->failure.status != TLRS_OK;
}

bool tlrs_cuda_ok(tlrs_device *device, cudaError_t result) {
    if (result == cudaErrorMemoryAllocation && !has_failed(device))
        tlrs_error_set(&device->failure, TLRS_ENOMEM,
                       "%s: out of GPU memory; lower {batch} or {memory}, or use more GPUs",
                       device->name);
    if (result != cudaSuccess && !has_failed(device))
        tlrs_error_set(&device->failure, TLRS_EDEVICE,
                       "%s: CUDA failed (%s); check the GPU, or use {device} cpu", device->name,
                       cudaGetErrorString(result));
    return result == cudaSuccess;
}

bool tlrs_cuda_library_ok(tlrs_device *device, const char *library, int result) {
    if (result != 0 && !has_failed(device))
        tlrs_error_set(
            &device->failure, TLRS_EDEVICE,
            "%s: lib%s failed with status %d; lower {batch} or {memory}, or use {device} cpu",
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
                       "LD_LIBRARY_PATH, or use {device} cpu",
                       library, major_version);
    return symbol;
}

static void attach(tlrs_device *device) {
    tlrs_cuda_ok(device, cudaSetDevice(tlrs_gpu_of(device)->index));
}

static void free_on_device(void *memory) {
    cudaFree(memory);
}

static void free_on_host(void *memory) {
    cudaDeviceSynchronize(); /* a failed job may leave a copy under way */
    cudaFreeHost(memory);
}

static void unpin(void *memory) {
    cudaDeviceSynchronize();
    cudaHostUnregister(memory);
}

static void zero(tlrs_device *device, void *to, int64_t bytes) {
    if (bytes > 0) tlrs_cuda_ok(device, cudaMemsetAsync(to, 0, (size_t)bytes, tlrs_stream(device)));
}

/* In the queue, this could come after a copy_beside into the new memory, and undo it. */
static void zero_beside(tlrs_device *device, void *to, size_t bytes) {
    const cudaStream_t beside = tlrs_gpu_of(device)->beside;
    tlrs_cuda_ok(device, cudaMemsetAsync(to, 0, bytes, beside));
    tlrs_cuda_ok(device, cudaStreamSynchronize(beside));
}

static void *refuse(const tlrs_device *device, int64_t bytes, bool staging, cudaError_t result,
                    tlrs_error *err) {
    cudaGetLastError();
    tlrs_error_set(err, TLRS_ENOMEM,
                   "%s: could not get %.3g GB more of %s memory (%s); lower {batch} or "
                   "{memory}, or use more ranks",
                   device->name, 1e-9 * (double)bytes, staging ? "pinned host" : "GPU",
                   cudaGetErrorString(result));
    return nullptr;
}

/* The driver's own allocation takes small pages, and clears them on one thread. */
static void *pin_pages(tlrs_device *device, tlrs_pool *pool, int64_t bytes, tlrs_error *err) {
    void *memory = tlrs_pool_resident(pool, bytes, err);
    if (!memory) return nullptr;
    const cudaError_t result = cudaHostRegister(memory, (size_t)bytes, cudaHostRegisterDefault);
    if (result != cudaSuccess) return refuse(device, bytes, true, result, err);
    return tlrs_pool_defer(pool, unpin, memory, err) == TLRS_OK ? memory : nullptr;
}

static void *allocate(tlrs_device *device, tlrs_pool *pool, int64_t bytes, bool staging,
                      tlrs_error *err) {
    if (staging && bytes >= LARGE_STAGING) return pin_pages(device, pool, bytes, err);
    void *memory = nullptr;
    const size_t size = (size_t)tlrs_max(bytes, 1);
    const cudaError_t result = staging ? cudaMallocHost(&memory, size) : cudaMalloc(&memory, size);
    if (result != cudaSuccess) return refuse(device, bytes, staging, result, err);
    if (staging)
        memset(memory, 0, size);
    else
        zero_beside(device, memory, size);
    return tlrs_pool_defer(pool, staging ? free_on_host : free_on_device, memory, err) == TLRS_OK
               ? memory
               : nullptr;
}

static int64_t free_memory(tlrs_device *device) {
    size_t available = 0, total = 0;
    tlrs_cuda_ok(device, cudaMemGetInfo(&available, &total));
    return (int64_t)available;
}

static bool is_busy(tlrs_device *device) {
    const cudaError_t state = cudaStreamQuery(tlrs_stream(device));
    if (state == cudaErrorNotReady) cudaGetLastError();
    return state == cudaErrorNotReady;
}

static void do_idle_tasks(tlrs_device *device) {
    const tlrs_gpu *gpu = tlrs_gpu_of(device);
    float milliseconds;
    for (const double start = tlrs_seconds();
         !device->uses_brief_waits && tlrs_seconds() < start + BRIEF_WAIT;)
        if (!is_busy(device)) return;
    if (tlrs_cuda_ok(device, cudaEventRecord(gpu->drained, gpu->stream)) &&
        tlrs_idle_tasks_run(device, is_busy) &&
        tlrs_cuda_ok(device, cudaEventRecord(gpu->resumed, gpu->stream)) &&
        tlrs_cuda_ok(device, cudaEventSynchronize(gpu->resumed)) &&
        tlrs_cuda_ok(device, cudaEventElapsedTime(&milliseconds, gpu->drained, gpu->resumed)))
        device->stalled_seconds += 1e-3 * milliseconds;
}

static void wait(tlrs_device *device) {
    tlrs_gpu *gpu = tlrs_gpu_of(device);
    if (gpu->has_forked) {
        gpu->has_forked = false;
        tlrs_cuda_ok(device, cudaStreamSynchronize(gpu->beside));
    }
    if (device->idle_tasks) do_idle_tasks(device);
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

static void copy_beside(tlrs_device *device, void *to, const void *from, int64_t bytes) {
    const cudaStream_t beside = tlrs_gpu_of(device)->beside;
    tlrs_cuda_ok(device, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, beside));
    tlrs_cuda_ok(device, cudaStreamSynchronize(beside));
}

static bool matrix_is_cheaper(int64_t length, bool awkward, double terms, double more_flops) {
    return 4 * terms + more_flops < (double)length * (awkward ? 4000 : 1000);
}

static tlrs_backend cuda_table() {
    tlrs_backend ops = {};
    ops.name = "cuda";
    ops.memory = TLRS_DEVICE_MEMORY;
    ops.usual_batch = ops.least_batch = 128;
    ops.dense_columns = 4096;
    ops.attach = attach;
    ops.warm_up = tlrs_cuda_warm_up;
    ops.allocate = allocate;
    ops.free_memory = free_memory;
    ops.wait = wait;
    ops.zero = zero;
    ops.copy_rows = copy_rows;
    ops.copy_beside = copy_beside;
    ops.combine = tlrs_cuda_combine;
    ops.dot = tlrs_cuda_dot;
    ops.energy_beside = tlrs_cuda_energy_beside;
    ops.swap_axes = tlrs_cuda_swap_axes;
    ops.multiply = tlrs_cuda_multiply;
    ops.mix = tlrs_cuda_mix;
    ops.eikonal = tlrs_cuda_eikonal;
    ops.eikonal_workers = tlrs_cuda_eikonal_workers;
    ops.place_pulses = tlrs_cuda_pulses;
    ops.interpolate_times = tlrs_cuda_interpolate_times;
    ops.shift_times = tlrs_cuda_shift_times;
    ops.step = tlrs_cuda_step;
    ops.make_product = tlrs_cuda_product_make;
#ifdef TLRS_HAVE_HOPPER
    ops.expand_cores = tlrs_cuda_expand_cores;
    ops.try_tensor_dft = tlrs_cuda_folded_dft_make;
#endif
    ops.make_fft = tlrs_cufft_make;
    ops.make_matrix_dft = tlrs_matrix_dft_make;
    ops.add_band_window = tlrs_cuda_band_window_make;
    ops.make_algebra = tlrs_cuda_algebra_make;
    ops.make_tile_algebra = tlrs_cuda_tile_algebra_make;
    ops.matrix_is_cheaper = matrix_is_cheaper;
    return ops;
}

static void close_device(void *object) {
    tlrs_device *device = static_cast<tlrs_device *>(object);
    const tlrs_gpu *gpu = tlrs_gpu_of(device);
    tlrs_cuda_close_blas(device);
    for (cudaEvent_t event : {gpu->drained, gpu->resumed, gpu->forked})
        if (event) cudaEventDestroy(event);
    for (cudaStream_t stream : {gpu->stream, gpu->beside})
        if (stream) cudaStreamDestroy(stream);
}

__global__ static void probe() {
}

const char *tlrs_cuda_version(void) {
    return TLRS_CUDA_VERSION;
}

/* The runtime gives one error for an old driver and for none; only the version tells them apart. */
static tlrs_status explain_absence(cudaError_t cause, tlrs_device *device, tlrs_error *err) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (cause == cudaErrorInsufficientDriver && driver > 0)
        tlrs_error_set(err, TLRS_EDEVICE,
                       "the NVIDIA driver is too old: it supports CUDA %d.%d, and this build needs "
                       "%d.0; update it, build with an older CUDA Toolkit, or use {device} cpu",
                       driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    else
        tlrs_error_set(
            err, TLRS_EDEVICE,
            "no usable GPU (%s); run on a node with a GPU and its driver, or use {device} cpu",
            driver > 0 ? cudaGetErrorString(cause) : "no NVIDIA driver was found");
    if (driver > 0 && cause != cudaSuccess && cause != cudaErrorNoDevice &&
        cause != cudaErrorStubLibrary)
        device->failure = *err;
    return TLRS_EDEVICE;
}

static uint64_t identity_of(const cudaUUID_t &uuid) {
    uint64_t words[2];
    memcpy(words, uuid.bytes, sizeof words);
    return words[0] ^ words[1];
}

tlrs_status tlrs_cuda_open(tlrs_pool *pool, const tlrs_ranks *ranks, tlrs_device *device,
                           tlrs_error *err) {
    static const tlrs_backend ops = cuda_table();
    int count = 0;
    const cudaError_t found = cudaGetDeviceCount(&count);
    if (found != cudaSuccess || count == 0) return explain_absence(found, device, err);
    const int index = ranks->node_rank % count;
    tlrs_gpu *gpu;
    TLRS_ALLOC(pool, gpu, 1, err);
    *device = {};
    device->ops = &ops;
    device->state = gpu;
    snprintf(device->name, sizeof device->name, "GPU %d", index);
    TLRS_TRY(tlrs_pool_defer(pool, close_device, device, err));
    cudaDeviceProp properties;
    cudaFuncAttributes built_for_it;
    if (tlrs_cuda_ok(device, cudaGetDeviceProperties(&properties, index)))
        snprintf(device->name, sizeof device->name, "%.100s", properties.name);
    if (has_failed(device) || !tlrs_cuda_ok(device, cudaSetDevice(index)) ||
        !tlrs_cuda_ok(device, cudaFuncGetAttributes(&built_for_it, probe)) ||
        !tlrs_cuda_ok(device, cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking)) ||
        !tlrs_cuda_ok(device, cudaStreamCreateWithFlags(&gpu->beside, cudaStreamNonBlocking)) ||
        !tlrs_cuda_ok(device, cudaEventCreateWithFlags(&gpu->forked, cudaEventDisableTiming)) ||
        !tlrs_cuda_ok(device, cudaEventCreate(&gpu->drained)) ||
        !tlrs_cuda_ok(device, cudaEventCreate(&gpu->resumed))) {
        *err = device->failure;
        return err->status;
    }
    device->identity = identity_of(properties.uuid);
    gpu->shared_bytes = properties.sharedMemPerBlockOptin;
    gpu->index = index;
    gpu->capability = 10 * properties.major + properties.minor;
    gpu->processors = properties.multiProcessorCount;
    TLRS_DEVICE_ALLOC(pool, device, device->scalars, 3 * TLRS_WIDEST_BLOCK, err);
    TLRS_DEVICE_ALLOC(pool, device, gpu->partial_sums, TLRS_PARTIAL_SUMS, err);
    return TLRS_OK;
}
