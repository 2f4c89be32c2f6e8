/* The product on a GPU: picks the kernels, and streams the slices that do not fit. */
#include "backend/cuda/tasks.cuh"

namespace {

constexpr int64_t WAVE_SLOTS = 1 << 20, NARROW_WAVE_VALUES = 1 << 25;
constexpr double SPLIT_FP16_ERROR = 2.5e-5; /* twice what is measured */

struct plan : tlrs_schedule {
    char *ring[2]; /* streamed slices take turns in these */
    cudaStream_t copier;
    cudaEvent_t arrived[2], vacated[2];
};

/* Wide blocks keep their slots within the size of a spectrum. */
int64_t wave_slots(const tlrs_packed *packed, int64_t width) {
    if (tlrs_terms_for(packed, width) == 0) return NARROW_WAVE_VALUES / width;
    return tlrs_min(WAVE_SLOTS,
                    packed->slice_count * tlrs_max(packed->trace_count[0], packed->trace_count[1]));
}

int64_t largest_streamed(const tlrs_packed *packed) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < packed->slice_count; i++)
        bytes = tlrs_max(bytes, packed->slices[i].on_host ? packed->slices[i].bytes : 0);
    return bytes;
}

void run_waves(const tlrs_product *product, tlrs_product_mode mode, const double *a, const float *x,
               const double *b, float *y) {
    const plan *work = static_cast<plan *>(tlrs_schedule_of(product));
    const tlrs_packed *packed = product->packed;
    tlrs_device *device = packed->device;
    const cudaStream_t stream = tlrs_stream(device);
    const int side = tlrs_input_side(mode), width = (int)product->width;
    const tlrs_phase in = {mode, width, packed->trace_count[side] * width, nullptr, nullptr},
                     out = {mode, width, packed->trace_count[!side] * width, a, b};
    for (int turn = 0; work->copier && turn < 2; turn++)
        tlrs_cuda_ok(device, cudaEventRecord(work->vacated[turn], stream));
    for (int64_t wave = 0; wave < work->waves.count; wave++) {
        const int64_t first = work->waves.first_slice[wave], turn = first % 2;
        const tlrs_packed_slice *slice = &packed->slices[first];
        if (slice->on_host) {
            tlrs_cuda_ok(device, cudaStreamWaitEvent(work->copier, work->vacated[turn]));
            tlrs_cuda_ok(device, cudaMemcpyAsync(work->ring[turn], slice->data, slice->bytes,
                                                 cudaMemcpyHostToDevice, work->copier));
            tlrs_cuda_ok(device, cudaEventRecord(work->arrived[turn], work->copier));
            tlrs_cuda_ok(device, cudaStreamWaitEvent(stream, work->arrived[turn]));
        }
        work->run_wave(product, wave, in, out, x, y);
        if (slice->on_host) tlrs_cuda_ok(device, cudaEventRecord(work->vacated[turn], stream));
    }
}

void apply(const tlrs_product *product, tlrs_product_mode mode, const float *x, float *y) {
    run_waves(product, mode, nullptr, x, nullptr, y);
}

void update(const tlrs_product *product, tlrs_product_mode mode, const double *a, const float *x,
            const double *b, float *y, double *energy) {
    const tlrs_schedule *schedule = tlrs_schedule_of(product);
    const int side = !tlrs_input_side(mode);
    run_waves(product, mode, a, x, b, y);
    tlrs_device_dot(product->packed->device, schedule->norm_rows[side], product->width,
                    schedule->norms[side], schedule->norms[side], energy);
}

void stop_streaming(void *state) {
    const plan *work = static_cast<plan *>(state);
    for (cudaEvent_t event :
         {work->arrived[0], work->arrived[1], work->vacated[0], work->vacated[1]})
        if (event) cudaEventDestroy(event);
    if (work->copier) cudaStreamDestroy(work->copier);
}

tlrs_status start_streaming(tlrs_pool *pool, tlrs_device *device, int64_t bytes, plan *work,
                            tlrs_error *err) {
    TLRS_TRY(tlrs_pool_defer(pool, stop_streaming, work, err));
    tlrs_cuda_ok(device, cudaStreamCreateWithFlags(&work->copier, cudaStreamNonBlocking));
    for (int turn = 0; turn < 2; turn++) {
        TLRS_DEVICE_ALLOC(pool, device, work->ring[turn], bytes, err);
        tlrs_cuda_ok(device,
                     cudaEventCreateWithFlags(&work->arrived[turn], cudaEventDisableTiming));
        tlrs_cuda_ok(device,
                     cudaEventCreateWithFlags(&work->vacated[turn], cudaEventDisableTiming));
    }
    return TLRS_OK;
}

tlrs_status list_tasks(tlrs_pool *pool, const tlrs_packed *packed, plan *work, tlrs_error *err) {
    const auto *stations = static_cast<tlrs_station *>(
        tlrs_device_clone(pool, packed->device, packed->stations,
                          packed->station_count * (int64_t)sizeof(tlrs_station), err));
    if (!stations) return TLRS_ENOMEM;
    for (int side = 0; side < 2; side++) {
        const int64_t count = packed->first_strip[side][packed->slice_count];
        TLRS_ALLOC(pool, work->host_tasks[side], count, err);
        for (int64_t i = 0; i < count; i++) {
            const tlrs_strip &strip = work->waves.strips[side][i];
            const tlrs_packed_slice &slice = packed->slices[strip.slice];
            tlrs_strip_task &task = work->host_tasks[side][i];
            task = tlrs_task_of(strip, slice,
                                slice.on_host ? work->ring[strip.slice % 2] : slice.data, stations);
            task.slice_slot = (int32_t)work->waves.first_slot[strip.slice];
        }
        work->tasks[side] = static_cast<tlrs_strip_task *>(
            tlrs_device_clone(pool, packed->device, work->host_tasks[side],
                              count * (int64_t)sizeof(tlrs_strip_task), err));
        if (!work->tasks[side]) return TLRS_ENOMEM;
    }
    return TLRS_OK;
}

} // namespace

int tlrs_terms_for(const tlrs_packed *packed, int64_t width) {
    if (width <= TLRS_WIDEST_NARROW) return 0;
    return packed->spare_accuracy >= TLRS_HALF_ERROR    ? 1
           : packed->spare_accuracy >= SPLIT_FP16_ERROR ? 2
                                                        : 0;
}

tlrs_strip_task tlrs_task_of(const tlrs_strip &strip, const tlrs_packed_slice &slice,
                             const char *data, const tlrs_station *stations) {
    tlrs_strip_task task = {};
    static_cast<tlrs_strip &>(task) = strip;
    task.basis_values = data + strip.values;
    task.stack_values = task.basis_values + tlrs_basis_bytes(&strip);
    task.basis_links = reinterpret_cast<const tlrs_link *>(data) + strip.first_link;
    task.links = task.basis_links + tlrs_vector_total(strip.basis);
    task.station = stations + strip.first_station;
    task.gain = slice.gain;
    task.is_real = slice.is_real;
    return task;
}

tlrs_status tlrs_cuda_product_make(tlrs_pool *pool, tlrs_product *product, tlrs_error *err) {
    const tlrs_packed *packed = product->packed;
    const int terms = tlrs_terms_for(packed, product->width);
#ifdef TLRS_HAVE_HOPPER
    if (terms && packed->dense_cores) return tlrs_dense_product_make(pool, product, err);
#endif
    plan *work;
    TLRS_ALLOC(pool, work, 1, err);
    product->apply = apply;
    product->update = terms ? update : nullptr;
    product->state = static_cast<tlrs_schedule *>(work);
    TLRS_TRY(
        tlrs_waves_make(pool, packed, wave_slots(packed, product->width), 1, &work->waves, err));
    if (largest_streamed(packed) > 0)
        TLRS_TRY(start_streaming(pool, packed->device, largest_streamed(packed), work, err));
    TLRS_TRY(list_tasks(pool, packed, work, err));
    return terms ? tlrs_wide_make(pool, product, terms, err) : tlrs_narrow_make(pool, product, err);
}
