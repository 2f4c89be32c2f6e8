/* A frame is a CUDA graph: a gate that waits for the input and fetches it, the product, and a
 * signal. Each frame launches the next one's graph while the GPU works, which hides the launch. */
#include "backend/cuda/runtime.cuh"

extern "C" {
#include "control/frame.h"
}

#include <atomic>

namespace {

constexpr int THREADS = 1024, AT_ONCE = 8;
/* A gate gives up after so many cycles, about 2.5 ms, since whatever waits for the whole GPU also
 * waits for it. The graph then repeats the last product, which changes nothing. */
constexpr int64_t PATIENCE = 5000000;
constexpr uint32_t WARM_UPS = 4; /* The driver allocates when its queue first gets this deep. */
constexpr double BETWEEN_CHECKS = 0.1; /* seconds */

/* Counts, which may wrap. */
struct progress {
    uint32_t graphs, frames;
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
        *own = {own->graphs + 1, served + is_asked};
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
    mail->done = (uint64_t)own->graphs << 32 | own->frames;
}

} // namespace

struct tlrs_frame {
    tlrs_device *device;
    cudaGraph_t graph;
    cudaGraphExec_t recorded;
    volatile mailbox *mail;
    uint32_t launched;

    progress done() const {
        const uint64_t word = mail->done;
        std::atomic_thread_fence(std::memory_order_acquire);
        return {(uint32_t)(word >> 32), (uint32_t)word};
    }
};

static void destroy(void *object) {
    const tlrs_frame *frame = static_cast<tlrs_frame *>(object);
    cudaStreamSynchronize(tlrs_stream(frame->device));
    if (frame->recorded) cudaGraphExecDestroy(frame->recorded);
    if (frame->graph) cudaGraphDestroy(frame->graph);
}

static tlrs_status status_of(const tlrs_device *device, tlrs_error *err) {
    if (device->failure.status != TLRS_OK) *err = device->failure;
    return device->failure.status;
}

tlrs_status tlrs_frame_make(tlrs_pool *pool, const tlrs_product *product, tlrs_mirror x,
                            int64_t count, float *y, tlrs_frame **frame, tlrs_error *err) {
    tlrs_device *device = product->packed->device;
    const cudaStream_t stream = tlrs_stream(device);
    mailbox *mail;
    progress *own;
    TLRS_ALLOC(pool, *frame, 1, err);
    TLRS_STAGING_ALLOC(pool, device, mail, 1, err);
    TLRS_DEVICE_ALLOC(pool, device, own, 1, err);
    (*frame)->device = device;
    (*frame)->mail = mail;
    TLRS_TRY(tlrs_pool_defer(pool, destroy, *frame, err));
    if (!tlrs_cuda_ok(device, cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed)))
        return status_of(device, err);
    tlrs_launch(device, gate, 1, THREADS, 0, mail, own, reinterpret_cast<float4 *>(x.host),
                reinterpret_cast<float4 *>(x.device), (int)tlrs_ceil_div(count, 4));
    product->apply(product, TLRS_FORWARD, x.device, y);
    tlrs_launch(device, signal, 1, 1, 0, mail, own);
    if (tlrs_cuda_ok(device, cudaStreamEndCapture(stream, &(*frame)->graph)))
        tlrs_cuda_ok(device,
                     cudaGraphInstantiateWithFlags(&(*frame)->recorded, (*frame)->graph, 0));
    TLRS_TRY(status_of(device, err));
    for (; (*frame)->launched < WARM_UPS; (*frame)->launched++)
        tlrs_cuda_ok(device, cudaGraphLaunch((*frame)->recorded, stream));
    for (uint32_t i = 0; i < WARM_UPS; i++) TLRS_TRY(tlrs_frame_run(*frame, err));
    return TLRS_OK;
}

/* Of two graphs in the queue, the second is sure to see this frame if the first gives up. */
tlrs_status tlrs_frame_run(tlrs_frame *frame, tlrs_error *err) {
    tlrs_device *device = frame->device;
    const cudaStream_t stream = tlrs_stream(device);
    const uint32_t wanted = frame->mail->asked + 1;
    TLRS_TRY(status_of(device, err));
    std::atomic_thread_fence(std::memory_order_release);
    frame->mail->asked = wanted;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (const uint32_t ended = frame->done().graphs; frame->launched - ended < 2;
         frame->launched++)
        tlrs_cuda_ok(device, cudaGraphLaunch(frame->recorded, stream));
    for (double due = tlrs_seconds() + BETWEEN_CHECKS; frame->done().frames != wanted;) {
        TLRS_TRY(status_of(device, err));
        if (tlrs_seconds() < due) continue;
        tlrs_cuda_ok(device, cudaStreamSynchronize(stream)); /* A failed GPU never signals. */
        due = tlrs_seconds() + BETWEEN_CHECKS;
    }
    return status_of(device, err);
}
