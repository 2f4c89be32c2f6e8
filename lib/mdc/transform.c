#include "mdc/transform.h"

#include "backend/cpu/instructions.h"

#include <math.h>

struct tlrs_transform {
    tlrs_transform_shape shape;
    tlrs_fft fft; /* of this rank's traces, with the bins in the order of the deal */
    /* With several ranks: all bins of my traces, and my bins of each rank's traces in turn. */
    float *by_trace, *by_trace_host, *by_slice_host;
    int64_t *by_trace_start, *by_slice_start;
};

double tlrs_transform_gain(const tlrs_sampling *sampling, int64_t bin) {
    return sqrt((tlrs_bin_is_real(sampling, bin) ? 1.0 : 2.0) / (double)sampling->nfft);
}

static bool has_large_factor(int64_t length) {
    for (int64_t prime = 2; prime <= 13; prime++)
        while (length % prime == 0) length /= prime;
    return length > 1;
}

/* Costs are in flops of a matrix product. An FFT runs at a fraction of that rate. */
static double fft_cost(int64_t length, bool gpu) {
    const bool awkward = has_large_factor(length);
    if (gpu) return (double)length * (awkward ? 4000 : 1000);
    return (double)length * log2((double)length) * (awkward ? 50 : 9) * (length % 2 ? 2.5 : 1);
}

/* For one sample and bin. The CPU folds its spans, and FFTW gains little from wider vectors. */
static double term_cost(bool gpu) {
    static const double on_cpu[TLRS_INSTRUCTION_SETS] = {3, 1.5, 0.8};
    tlrs_instructions set;
    tlrs_error ignored; /* the product reports it */
    tlrs_instructions_choose(&set, &ignored);
    return gpu ? 4 : on_cpu[set];
}

static bool matrix_is_cheaper(const tlrs_transform_shape *shape, int64_t signals) {
    const int64_t length = shape->survey->sampling.nfft;
    const double bins = (double)shape->survey->bin_count,
                 table = (double)(length + shape->most_samples) * bins;
    const bool gpu = shape->device->is_gpu;
    if (table > 0x1p24 || signals > INT32_MAX) return false;
    return term_cost(gpu) * bins * (double)shape->usual_samples + 20 * table / (double)signals <
           fft_cost(length, gpu);
}

static tlrs_status make_fft(tlrs_pool *pool, const tlrs_transform_shape *shape, tlrs_fft *fft,
                            tlrs_error *err) {
    const tlrs_survey *survey = shape->survey;
    tlrs_fft_bin *bins;
    TLRS_ALLOC(pool, bins, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++) {
        const int64_t bin = survey->bins[shape->assignment->slices[i]];
        const float gain = (float)tlrs_transform_gain(&survey->sampling, bin);
        bins[i] = (tlrs_fft_bin){(int32_t)bin,
                                 {gain, tlrs_bin_is_real(&survey->sampling, bin) ? 0 : gain}};
    }
    *fft = (tlrs_fft){.device = shape->device,
                      .length = survey->sampling.nfft,
                      .bin_count = survey->bin_count,
                      .bins = bins,
                      .signals =
                          tlrs_share(shape->traces, shape->ranks->rank, shape->ranks->size).count *
                          shape->width};
    if (fft->signals == 0) return TLRS_OK;
    if (shape->method == TLRS_TRANSFORM_CHEAPEST ? matrix_is_cheaper(shape, fft->signals)
                                                 : shape->method == TLRS_TRANSFORM_MATRIX)
        return shape->device->is_gpu
                   ? tlrs_pruned_dft_make(pool, fft, shape->most_samples, shape->accuracy, err)
                   : tlrs_folded_dft_make(pool, fft, shape->most_samples, err);
#ifdef TLRS_HAVE_CUDA
    if (shape->device->is_gpu) return tlrs_cufft_make(pool, fft, err);
#endif
    return tlrs_fftw_make(pool, fft, err);
}

tlrs_status tlrs_transform_make(tlrs_pool *pool, const tlrs_transform_shape *shape,
                                tlrs_transform **transform, tlrs_error *err) {
    const int64_t ranks = shape->ranks->size;
    tlrs_transform *made;
    TLRS_ALLOC(pool, made, 1, err);
    *transform = made;
    made->shape = *shape;
    TLRS_TRY(make_fft(pool, shape, &made->fft, err));
    if (ranks == 1) return TLRS_OK;

    const int64_t my_planes = 2 * tlrs_assigned_slices(shape->assignment, shape->ranks->rank).count;
    TLRS_ALLOC(pool, made->by_trace_start, ranks + 1, err);
    TLRS_ALLOC(pool, made->by_slice_start, ranks + 1, err);
    for (int64_t rank = 0; rank <= ranks; rank++) {
        made->by_trace_start[rank] = 2 * shape->assignment->first[rank] * made->fft.signals;
        made->by_slice_start[rank] =
            my_planes * tlrs_share(shape->traces, rank, ranks).first * shape->width;
    }
    TLRS_STAGING_ALLOC(pool, shape->device, made->by_trace_host, made->by_trace_start[ranks], err);
    TLRS_STAGING_ALLOC(pool, shape->device, made->by_slice_host, made->by_slice_start[ranks], err);
    made->by_trace = made->by_trace_host;
    if (shape->device->is_gpu)
        TLRS_DEVICE_ALLOC(pool, shape->device, made->by_trace, made->by_trace_start[ranks], err);
    return TLRS_OK;
}

/* Copies between a spectrum and the messages; exactly one of `from` and `to` is given. */
static void regroup(const tlrs_transform *transform, const float *from, float *to) {
    const tlrs_transform_shape *shape = &transform->shape;
    tlrs_device *device = shape->device;
    const int64_t planes = 2 * tlrs_assigned_slices(shape->assignment, shape->ranks->rank).count,
                  row = shape->width * (int64_t)sizeof(float);
    for (int rank = 0; rank < shape->ranks->size; rank++) {
        const tlrs_span traces = tlrs_share(shape->traces, rank, shape->ranks->size);
        const int64_t offset = traces.first * shape->width, bytes = traces.count * row,
                      pitch = shape->traces * row;
        float *message = transform->by_slice_host + transform->by_slice_start[rank];
        if (to)
            device->ops->copy_rows(device, to + offset, pitch, message, bytes, bytes, planes);
        else
            device->ops->copy_rows(device, message, bytes, from + offset, pitch, bytes, planes);
    }
    device->ops->wait(device);
}

static int64_t by_trace_bytes(const tlrs_transform *transform) {
    return transform->by_trace_start[transform->shape.ranks->size] * (int64_t)sizeof(float);
}

void tlrs_transform_to_spectrum(const tlrs_transform *transform, tlrs_span samples,
                                const float *time, float *spectrum) {
    const tlrs_transform_shape *shape = &transform->shape;
    const bool alone = shape->ranks->size == 1;
    if (transform->fft.signals > 0)
        transform->fft.to_spectrum(&transform->fft, samples, time,
                                   alone ? spectrum : transform->by_trace);
    if (alone) return;
    if (shape->device->is_gpu)
        tlrs_device_transfer(shape->device, transform->by_trace_host, transform->by_trace,
                             by_trace_bytes(transform));
    tlrs_ranks_exchange(shape->ranks, transform->by_trace_host, transform->by_trace_start,
                        transform->by_slice_host, transform->by_slice_start);
    regroup(transform, NULL, spectrum);
}

void tlrs_transform_to_time(const tlrs_transform *transform, tlrs_span samples,
                            const float *spectrum, float *time) {
    const tlrs_transform_shape *shape = &transform->shape;
    if (shape->ranks->size > 1) {
        regroup(transform, spectrum, NULL);
        tlrs_ranks_exchange(shape->ranks, transform->by_slice_host, transform->by_slice_start,
                            transform->by_trace_host, transform->by_trace_start);
        if (shape->device->is_gpu)
            tlrs_device_transfer(shape->device, transform->by_trace, transform->by_trace_host,
                                 by_trace_bytes(transform));
        spectrum = transform->by_trace;
    }
    if (transform->fft.signals > 0)
        transform->fft.to_time(&transform->fft, samples, spectrum, time);
}
