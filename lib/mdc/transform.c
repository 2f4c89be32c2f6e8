#include "mdc/transform.h"

#include <math.h>

struct tlrs_transform {
    tlrs_transform_shape shape;
    tlrs_fft fft; /* of this rank's traces, with the bins in the order of the assignment */
    /* With several ranks: all bins of my traces, and my bins of each rank's traces in turn. */
    tlrs_mirror by_trace;
    float *by_slice_host;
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

static bool matrix_is_cheaper(const tlrs_transform_shape *shape, int64_t signals) {
    const int64_t length = shape->survey->sampling.nfft;
    const double bins = (double)shape->survey->bin_count,
                 table = (double)(length + shape->most_samples) * bins;
    if (table > 0x1p24 || signals > INT32_MAX) return false;
    return shape->device->ops->matrix_is_cheaper(length, has_large_factor(length),
                                                 bins * (double)shape->usual_samples,
                                                 20 * table / (double)signals);
}

tlrs_fft_bin tlrs_transform_bin(const tlrs_sampling *sampling, int64_t bin) {
    const float gain = (float)tlrs_transform_gain(sampling, bin);
    return (tlrs_fft_bin){(int32_t)bin, {gain, tlrs_bin_is_real(sampling, bin) ? 0 : gain}};
}

static tlrs_status make_fft(tlrs_pool *pool, const tlrs_transform_shape *shape, tlrs_fft *fft,
                            tlrs_error *err) {
    const tlrs_survey *survey = shape->survey;
    const tlrs_backend *ops = shape->device->ops;
    tlrs_fft_bin *bins;
    TLRS_ALLOC(pool, bins, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++)
        bins[i] = tlrs_transform_bin(&survey->sampling, survey->bins[shape->assignment->slices[i]]);
    *fft = (tlrs_fft){.device = shape->device,
                      .length = survey->sampling.nfft,
                      .bin_count = survey->bin_count,
                      .bins = bins,
                      .most_samples = shape->most_samples,
                      .accuracy = shape->accuracy,
                      .signals =
                          tlrs_share(shape->traces, shape->ranks->rank, shape->ranks->size).count *
                          shape->width};
    if (fft->signals == 0) return TLRS_OK;
    if (shape->method == TLRS_TRANSFORM_CHEAPEST ? !matrix_is_cheaper(shape, fft->signals)
                                                 : shape->method != TLRS_TRANSFORM_MATRIX)
        return ops->make_fft(pool, fft, err);
    if (ops->try_tensor_dft) TLRS_TRY(ops->try_tensor_dft(pool, fft, err));
    return fft->to_time ? TLRS_OK : ops->make_matrix_dft(pool, fft, err);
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
    TLRS_STAGING_ALLOC(pool, shape->device, made->by_slice_host, made->by_slice_start[ranks], err);
    return tlrs_mirror_make(pool, shape->device, made->by_trace_start[ranks], &made->by_trace, err);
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
                                   alone ? spectrum : transform->by_trace.device);
    if (alone) return;
    tlrs_device_transfer(shape->device, transform->by_trace.host, transform->by_trace.device,
                         by_trace_bytes(transform));
    tlrs_ranks_exchange(shape->ranks, transform->by_trace.host, transform->by_trace_start,
                        transform->by_slice_host, transform->by_slice_start);
    regroup(transform, NULL, spectrum);
}

void tlrs_transform_to_time(const tlrs_transform *transform, tlrs_span samples,
                            const float *spectrum, float *time) {
    const tlrs_transform_shape *shape = &transform->shape;
    if (shape->ranks->size > 1) {
        regroup(transform, spectrum, NULL);
        tlrs_ranks_exchange(shape->ranks, transform->by_slice_host, transform->by_slice_start,
                            transform->by_trace.host, transform->by_trace_start);
        tlrs_device_transfer(shape->device, transform->by_trace.device, transform->by_trace.host,
                             by_trace_bytes(transform));
        spectrum = transform->by_trace.device;
    }
    if (transform->fft.signals > 0)
        transform->fft.to_time(&transform->fft, samples, spectrum, time);
}

tlrs_status tlrs_transform_add_window(tlrs_pool *pool, tlrs_transform *transform, tlrs_error *err) {
    const tlrs_backend *ops = transform->shape.device->ops;
    if (!ops->add_band_window || transform->shape.ranks->size > 1) return TLRS_OK;
    return ops->add_band_window(pool, &transform->fft, err);
}

bool tlrs_transform_window(const tlrs_transform *transform, const tlrs_window_pass *pass) {
    const tlrs_fft *fft = &transform->fft;
    if (!fft->window || pass->reach > fft->window_reach) return false;
    fft->window(fft, pass);
    return true;
}
