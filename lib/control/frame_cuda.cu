/* A frame is a round of kernels: a gate that waits for the input and fetches it, the product, and a
 * signal. Each frame queues the next one's round while the GPU works, which hides the launches.
 * Capturing a CUDA graph would fail if another thread waited for the whole GPU meanwhile. */
#include "backend/cuda/runtime.cuh"

extern "C" {
#include "control/frame.h"
}

#include <atomic>

namespace {

constexpr int THREADS = 1024, AT_ONCE = 8;
/* A gate gives up after so many cycles, about 2.5 ms, since whatever waits for the whole GPU also
 * waits for it. The round then repeats the last product, which changes nothing. */
constexpr int64_t PATIENCE = 5000000;
constexpr double BETWEEN_CHECKS = 0.1; /* seconds */

/* Counts, which may wrap. */
struct progress {
    uint32_t rounds, frames;
};

/* In pinned memory, with a cache line for each writer. */
struct alignas(128) mailbox {
    uint32_t asked;
    alignas(128) uint64_t done; /* a progress */
};

__global__ void __launch_bounds__(THREADS)
    gate(const volatile mailbox *mail, progress *own, const float4 *from, float4 *to, int count) {
    bool is_asked = false;
    if (threadIdx.x == 0) {
        const uint32_t served = own->frames;
        for (const int64_t start = clock64(); !is_asked && clock64() - start < PATIENCE;)
            is_asked = mail->asked != served;
        *own = {own->rounds + 1, served + is_asked};
        __threadfence_system();
    }
    if (!__syncthreads_or(is_asked)) return;
    for (int first = threadIdx.x; first < count; first += AT_ONCE * THREADS) {
        float4 values[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            if (first + i * THREADS < count) values[i] = __ldcv(from + first + i * THREADS);
        for (int i = 0; i < AT_ONCE; i++)
            if (first + i * THREADS < count) to[first + i * THREADS] = values[i];
    }
}

__global__ void signal(volatile mailbox *mail, const progress *own) {
    __threadfence_system();
    mail->done = (uint64_t)own->rounds << 32 | own->frames;
}

} // namespace

struct tlrs_frame {
    const tlrs_product *product;
    tlrs_mirror x;
    int64_t count;
    float *y;
    progress *own; /* on the GPU */
    volatile mailbox *mail;
    uint32_t launched;

    progress done() const {
        const uint64_t word = mail->done;
        std::atomic_thread_fence(std::memory_order_acquire);
        return {(uint32_t)(word >> 32), (uint32_t)word};
    }
};

static void drain(void *device) {
    cudaStreamSynchronize(tlrs_stream(static_cast<tlrs_device *>(device)));
}

static void launch_round(const tlrs_frame *frame) {
    tlrs_device *device = frame->product->packed->device;
    tlrs_launch(device, gate, 1, THREADS, 0, frame->mail, frame->own,
                reinterpret_cast<float4 *>(frame->x.host),
                reinterpret_cast<float4 *>(frame->x.device), (int)tlrs_ceil_div(frame->count, 4));
    frame->product->apply(frame->product, TLRS_FORWARD, frame->x.device, frame->y);
    tlrs_launch(device, signal, 1, 1, 0, frame->mail, frame->own);
}

tlrs_status tlrs_frame_make(tlrs_pool *pool, const tlrs_product *product, tlrs_mirror x,
                            int64_t count, float *y, tlrs_frame **frame, tlrs_error *err) {
    tlrs_device *device = product->packed->device;
    mailbox *mail;
    progress *own;
    TLRS_ALLOC(pool, *frame, 1, err);
    TLRS_STAGING_ALLOC(pool, device, mail, 1, err);
    TLRS_DEVICE_ALLOC(pool, device, own, 1, err);
    **frame = {product, x, count, y, own, mail, 0};
    return tlrs_pool_defer(pool, drain, device, err);
}

/* Of two rounds in the queue, the second is sure to see this frame if the first gives up. */
tlrs_status tlrs_frame_run(tlrs_frame *frame, tlrs_error *err) {
    tlrs_device *device = frame->product->packed->device;
    const cudaStream_t stream = tlrs_stream(device);
    const uint32_t wanted = frame->mail->asked + 1;
    TLRS_TRY(tlrs_device_status(device, err));
    std::atomic_thread_fence(std::memory_order_release);
    frame->mail->asked = wanted;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (const uint32_t ended = frame->done().rounds; frame->launched - ended < 2;
         frame->launched++)
        launch_round(frame);
    for (double due = tlrs_seconds() + BETWEEN_CHECKS; frame->done().frames != wanted;) {
        TLRS_TRY(tlrs_device_status(device, err));
        if (tlrs_seconds() < due) continue;
        tlrs_cuda_ok(device, cudaStreamSynchronize(stream)); /* A failed GPU never signals. */
        due = tlrs_seconds() + BETWEEN_CHECKS;
    }
    return tlrs_device_status(device, err);
}
