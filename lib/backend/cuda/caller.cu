/* What a host program's arrays need of the GPU: see caller_gpu.h and trace_fft.h. */
#include "backend/cuda/runtime.cuh"

extern "C" {
#include "backend/caller_gpu.h"
#include "backend/trace_fft.h"
}

#include <cufft.h>

#define CUFFT(device, ...) TLRS_CUDA_CALL(device, "cufft", CUFFT_VER_MAJOR, __VA_ARGS__)

/* A failure is cleared, or the next launch would report it as its own. */
static bool succeeds(cudaError_t result) {
    if (result != cudaSuccess) cudaGetLastError();
    return result == cudaSuccess;
}

int tlrs_gpu_count(void) {
    int count = 0;
    return succeeds(cudaGetDeviceCount(&count)) ? count : 0;
}

int tlrs_gpu_current(void) {
    int index = 0;
    succeeds(cudaGetDevice(&index));
    return index;
}

void tlrs_gpu_select(int index) {
    succeeds(cudaSetDevice(index));
}

tlrs_status tlrs_gpu_accept(const char *name, const void *values, void *stream, tlrs_error *err) {
    cudaPointerAttributes memory;
    if (!succeeds(cudaPointerGetAttributes(&memory, values)) ||
        (memory.type != cudaMemoryTypeDevice && memory.type != cudaMemoryTypeManaged))
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: is not in a GPU's memory; give it as the host's",
                         name);
    if (memory.type == cudaMemoryTypeDevice && memory.device != tlrs_gpu_current())
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "%s: is on GPU %d but the kernel is on GPU %d; move it, or open the kernel "
            "with {gpu} %d",
            name, memory.device, tlrs_gpu_current(), memory.device);
    const cudaError_t result = cudaStreamSynchronize(static_cast<cudaStream_t>(stream));
    if (succeeds(result)) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDEVICE, "%s: the work that makes it failed (%s); check that work",
                     name, cudaGetErrorString(result));
}

int tlrs_gpu_fetch(void *to, const void *from, int64_t bytes) {
    return !succeeds(cudaMemcpy(to, from, (size_t)bytes, cudaMemcpyDefault));
}

namespace {

struct workspace {
    tlrs_device *device;
    cufftHandle plans[2];
    int plan_count;
};

void to_bins(const tlrs_trace_fft *fft, const float *time, float *bins) {
    const workspace *space = static_cast<workspace *>(fft->state);
    CUFFT(fft->device, cufftExecR2C, space->plans[0], const_cast<float *>(time),
          reinterpret_cast<cufftComplex *>(bins));
}

void to_time(const tlrs_trace_fft *fft, float *bins, float *time) {
    const workspace *space = static_cast<workspace *>(fft->state);
    CUFFT(fft->device, cufftExecC2R, space->plans[1], reinterpret_cast<cufftComplex *>(bins), time);
}

void destroy_plans(void *state) {
    workspace *space = static_cast<workspace *>(state);
    for (int i = 0; i < space->plan_count; i++) CUFFT(space->device, cufftDestroy, space->plans[i]);
}

} // namespace

tlrs_status tlrs_cuda_trace_fft_make(tlrs_pool *pool, tlrs_trace_fft *fft, tlrs_error *err) {
    tlrs_device *device = fft->device;
    if (pool->count) /* Each plan may take a gather's worth. */
        return tlrs_pool_count(pool, TLRS_DEVICE_MEMORY, 8.0 * fft->length * fft->traces, err)
                   ? TLRS_OK
                   : TLRS_ENOMEM;
    workspace *space;
    TLRS_ALLOC(pool, space, 1, err);
    space->device = device;
    TLRS_TRY(tlrs_pool_defer(pool, destroy_plans, space, err));
    int length = (int)fft->length, *const dense = nullptr;
    for (int i = 0; i < 2; i++) {
        space->plan_count += CUFFT(device, cufftPlanMany, &space->plans[i], 1, &length, dense, 1, 0,
                                   dense, 1, 0, i ? CUFFT_C2R : CUFFT_R2C, (int)fft->traces);
        if (space->plan_count > i &&
            CUFFT(device, cufftSetStream, space->plans[i], tlrs_stream(device)))
            continue;
        *err = device->failure;
        return err->status;
    }
    fft->to_bins = to_bins;
    fft->to_time = to_time;
    fft->state = space;
    return TLRS_OK;
}
