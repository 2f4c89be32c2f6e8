/* What all CUDA code shares. Include it first: it brings the C headers in with C linkage. */
#ifndef TLRS_BACKEND_CUDA_RUNTIME_CUH
#define TLRS_BACKEND_CUDA_RUNTIME_CUH

#include <cmath>
#include <cuda_runtime.h>

extern "C" {
#include "backend/device.h"
}

enum { TLRS_PARTIAL_SUMS = 1 << 21 };

/* A safe bound on the relative error of a product in fp16 or TF32, whose mantissas are alike. */
constexpr double TLRS_HALF_ERROR = 9e-4;

struct tlrs_gpu {
    cudaStream_t stream, beside;
    cudaEvent_t drained, resumed; /* around the time that an idle task keeps the stream empty */
    cudaEvent_t forked;           /* where work beside the stream branches off it */
    bool has_forked;              /* since the last wait */
    int index, processors, capability; /* The last is 90 for Hopper. */
    size_t shared_bytes;               /* the most for one block */
    double *partial_sums;              /* [TLRS_PARTIAL_SUMS] */
    void *blas;                        /* made on first use */
};

static inline tlrs_gpu *tlrs_gpu_of(const tlrs_device *device) {
    return static_cast<tlrs_gpu *>(device->state);
}

static inline cudaStream_t tlrs_stream(const tlrs_device *device) {
    return tlrs_gpu_of(device)->stream;
}

/* Both keep the device's first failure, and say whether this call succeeded. */
bool tlrs_cuda_ok(tlrs_device *device, cudaError_t result);
bool tlrs_cuda_library_ok(tlrs_device *device, const char *library, int result);

/* Queues a kernel, unless the grid is empty. */
template <class... Parameters, class... Arguments>
void tlrs_launch_on(tlrs_device *device, cudaStream_t stream, void (*kernel)(Parameters...),
                    dim3 grid, dim3 block, size_t shared_bytes, Arguments... arguments) {
    if (grid.x == 0 || grid.y == 0) return;
    kernel<<<grid, block, shared_bytes, stream>>>(arguments...);
    tlrs_cuda_ok(device, cudaGetLastError());
}

template <class... Parameters, class... Arguments>
void tlrs_launch(tlrs_device *device, void (*kernel)(Parameters...), dim3 grid, dim3 block,
                 size_t shared_bytes, Arguments... arguments) {
    tlrs_launch_on(device, tlrs_stream(device), kernel, grid, block, shared_bytes, arguments...);
}

/* cuBLAS and cuFFT are opened only when needed, so the programs start on machines without them.
 * NULL, with the device failed, if the library or the function is missing. */
void *tlrs_cuda_symbol(tlrs_device *device, const char *library, int major_version,
                       const char *name);

#define TLRS_STRINGIFY(name) #name
/* The function's status, or -1 if it is missing. */
#define TLRS_CUDA_STATUS(device, library, version, function, ...)                                  \
    [&] {                                                                                          \
        static decltype(&function) found;                                                          \
        if (!found)                                                                                \
            found = (decltype(&function))tlrs_cuda_symbol(device, library, version,                \
                                                          TLRS_STRINGIFY(function));               \
        return found ? (int)found(__VA_ARGS__) : -1;                                               \
    }()
#define TLRS_CUDA_CALL(device, library, ...)                                                       \
    tlrs_cuda_library_ok(device, library, TLRS_CUDA_STATUS(device, library, __VA_ARGS__))

/* The entries of the table in device.cu that have files of their own. */
void tlrs_cuda_combine(tlrs_device *device, int64_t rows, int64_t width, const double *a,
                       tlrs_arrays x, const double *b, float *y, double *energy);
void tlrs_cuda_dot(tlrs_device *device, int64_t rows, int64_t width, tlrs_arrays x, const float *y,
                   double *sums);
void tlrs_cuda_energy_beside(tlrs_device *device, int64_t rows, int64_t width, const float *x,
                             double *energy);
void tlrs_cuda_swap_axes(tlrs_device *device, const int64_t shape[3], const float *from,
                         int64_t from_pitch, float *to, int64_t to_pitch);
void tlrs_cuda_multiply(tlrs_device *device, const tlrs_matrix_product *product);
void tlrs_cuda_eikonal(tlrs_device *device, const tlrs_eikonal_sweeps *sweeps);
int64_t tlrs_cuda_eikonal_workers(const tlrs_device *device);
void tlrs_cuda_mix(tlrs_device *device, const tlrs_mix *mix);
void tlrs_cuda_pulses(tlrs_device *device, tlrs_pulse pulse, const float *delay,
                      const float *amplitude, int64_t signals, tlrs_block out);
void tlrs_cuda_interpolate_times(tlrs_device *device, const tlrs_interpolation *work);
void tlrs_cuda_shift_times(tlrs_device *device, const tlrs_time_shift *shift);
void tlrs_cuda_step(tlrs_device *device, const tlrs_recurrence *recurrence, tlrs_step step);
tlrs_status tlrs_cuda_product_make(tlrs_pool *pool, tlrs_product *product, tlrs_error *err);
tlrs_status tlrs_cuda_expand_cores(tlrs_pool *pool, tlrs_packed *packed,
                                   const tlrs_core_request *request, tlrs_error *err);
tlrs_status tlrs_cufft_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err);
tlrs_status tlrs_cuda_folded_dft_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err);
tlrs_status tlrs_cuda_band_window_make(tlrs_pool *pool, tlrs_fft *fft, tlrs_error *err);
tlrs_status tlrs_cuda_algebra_make(tlrs_pool *pool, int64_t values, tlrs_algebra *algebra,
                                   tlrs_error *err);
tlrs_status tlrs_cuda_tile_algebra_make(tlrs_pool *pool, int64_t side, tlrs_tile_algebra *algebra,
                                        tlrs_error *err);
void tlrs_cuda_warm_up(tlrs_device *device);
void tlrs_cuda_close_blas(tlrs_device *device);

#endif
