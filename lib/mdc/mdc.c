#include "mdc/mdc.h"

#include "mdc/slice_filter.h"

tlrs_space tlrs_time_space(const tlrs_loaded_kernel *loaded, tlrs_side side, int64_t width,
                           tlrs_span samples) {
    return (tlrs_space){
        loaded->packed.device, &loaded->group, tlrs_own_traces(loaded, side).count, width, samples,
        samples.count,         false};
}

tlrs_space tlrs_spectrum_space(const tlrs_loaded_kernel *loaded, tlrs_side side, int64_t width) {
    const tlrs_span planes = {0, 2 * loaded->packed.slice_count};
    return (tlrs_space){loaded->packed.device,
                        &loaded->group,
                        loaded->packed.trace_count[side],
                        width,
                        planes,
                        planes.count,
                        true};
}

double tlrs_transform_accuracy(const tlrs_loaded_kernel *loaded, tlrs_side side, int64_t width) {
    enum { LEAST_SIGNALS = 2560 /* Fewer gain no speed. */ };
    const double spare = loaded->packed.spare_accuracy;
    if (width > TLRS_WIDEST_NARROW) return spare;
    return tlrs_own_traces(loaded, side).count * width < LEAST_SIGNALS
               ? 0
               : fmin(spare, TLRS_NEARLY_EXACT);
}

tlrs_status tlrs_kernel_transform(tlrs_pool *pool, const tlrs_loaded_kernel *loaded, tlrs_side side,
                                  int64_t width, int64_t most_samples, int64_t usual_samples,
                                  tlrs_transform **transform, tlrs_error *err) {
    const tlrs_transform_shape shape = {.device = loaded->packed.device,
                                        .ranks = &loaded->group,
                                        .survey = &loaded->kernel->survey,
                                        .assignment = &loaded->assignment,
                                        .traces = loaded->packed.trace_count[side],
                                        .width = width,
                                        .most_samples = most_samples,
                                        .usual_samples = usual_samples,
                                        .accuracy = tlrs_transform_accuracy(loaded, side, width)};
    return tlrs_transform_make(pool, &shape, transform, err);
}

static const float *as_spectrum(const tlrs_mdc *mdc, tlrs_side side, tlrs_block x) {
    if (x.is_spectrum) return x.values;
    tlrs_transform_to_spectrum(mdc->transform[side], x.samples, x.values,
                               mdc->spectrum[side].values);
    return mdc->spectrum[side].values;
}

/* The product leaves the result for y in this spectrum, and `deliver` takes it from there. */
static float *spectrum_for(const tlrs_mdc *mdc, tlrs_side side, tlrs_block y) {
    return y.is_spectrum ? y.values : mdc->spectrum[side].values;
}

static void deliver(const tlrs_mdc *mdc, tlrs_side side, tlrs_block y) {
    if (!y.is_spectrum)
        tlrs_transform_to_time(mdc->transform[side], y.samples, mdc->spectrum[side].values,
                               y.values);
}

/* For this one pass, each slice of the spectrum counts as a long trace. */
static void apply_slice_gains(const tlrs_mdc *mdc, tlrs_side side, float *spectrum) {
    const tlrs_packed *packed = &mdc->loaded->packed;
    const int64_t size = 2 * packed->trace_count[side] * mdc->product.width;
    const tlrs_block slices = {spectrum, {0, 1}, size, true};
    const tlrs_mix mix = {packed->slice_count, size, .out = slices, .terms = {{slices, .gain = 1}},
                          .trace_weight = mdc->loaded->slice_gains};
    if (mix.trace_weight) packed->device->ops->mix(packed->device, &mix);
}

void tlrs_mdc_filter(const tlrs_mdc *mdc, tlrs_side side, tlrs_product_mode mode, float *spectrum) {
    const tlrs_packed *packed = &mdc->loaded->packed;
    const int64_t width = mdc->op.domain->width;
    for (int part = 0; mdc->filter && part <= mdc->paired; part++) {
        const bool conjugated = mode.conjugated > 0 && part == mdc->paired;
        tlrs_filter_slices(packed,
                           (tlrs_filter_pass){mdc->filter, mode.adjoint != conjugated,
                                              spectrum + part * width, packed->trace_count[side],
                                              width, mdc->product.width, mdc->filter_spare});
    }
}

static void apply(const tlrs_op *op, tlrs_call call) {
    const tlrs_mdc *mdc = (const tlrs_mdc *)op;
    const tlrs_product_mode mode = {call.adjoint,
                                    mdc->paired || call.conjugate ? op->domain->width : 0};
    const tlrs_side in = tlrs_input_side(mode);
    mdc->product.apply(&mdc->product, mode, as_spectrum(mdc, in, call.x),
                       spectrum_for(mdc, !in, call.y));
    apply_slice_gains(mdc, !in, spectrum_for(mdc, !in, call.y));
    tlrs_mdc_filter(mdc, !in, mode, spectrum_for(mdc, !in, call.y));
    deliver(mdc, !in, call.y);
    if (call.gain == 1 && !call.add.values) return;
    tlrs_space space = *(call.adjoint ? op->domain : op->range);
    if (call.y.is_spectrum)
        space.traces = (1 + mdc->paired) * mdc->product.packed->trace_count[!in];
    TLRS_SUM(&space, call.y, {call.y, .gain = call.gain}, {call.add, .gain = 1});
}

static void round_trip(const tlrs_op *op, const double *a, const float *x, const double *b,
                       float *u, float *y) {
    const tlrs_mdc *mdc = (const tlrs_mdc *)op;
    const tlrs_block result = tlrs_block_in(op->domain, y);
    mdc->product.round_trip(&mdc->product, a,
                            as_spectrum(mdc, TLRS_RECEIVERS, tlrs_block_in(op->domain, x)), b, u,
                            spectrum_for(mdc, TLRS_RECEIVERS, result));
    deliver(mdc, TLRS_RECEIVERS, result);
}

static void update(const tlrs_op *op, bool adjoint, const double *a, const float *x,
                   const double *b, float *y, double *energy) {
    const tlrs_product *product = &((const tlrs_mdc *)op)->product;
    product->update(product, (tlrs_product_mode){adjoint, 0}, a, x, b, y, energy);
}

tlrs_status tlrs_mdc_make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded,
                          const tlrs_mdc_shape *shape, tlrs_mdc *mdc, tlrs_error *err) {
    const int64_t width = (1 + shape->paired) * shape->domain->width;
    const bool square = shape->domain == shape->range;
    *mdc = (tlrs_mdc){.op = {shape->domain, shape->range, apply,
                             .in_place = square && !shape->domain->is_spectrum},
                      .loaded = loaded,
                      .paired = shape->paired,
                      .filter = shape->filter ? shape->filter : loaded->filter};
    for (int side = 0; side < 2; side++) {
        const tlrs_space *space = side == TLRS_SOURCES ? shape->range : shape->domain,
                         spectra = tlrs_spectrum_space(loaded, side, width);
        if (space->is_spectrum) continue;
        if (shape->larger)
            mdc->spectrum[side] = tlrs_block_in(&spectra, shape->larger->spectrum[side].values);
        else
            TLRS_TRY(tlrs_block_make(pool, &spectra, spectra.samples, &mdc->spectrum[side], err));
        if (square && side > 0)
            mdc->transform[side] = mdc->transform[0];
        else
            TLRS_TRY(tlrs_kernel_transform(
                pool, loaded, side, width, tlrs_max(shape->most_samples, space->most_samples),
                shape->usual_samples ? shape->usual_samples : space->most_samples,
                &mdc->transform[side], err));
    }
    TLRS_TRY(tlrs_product_make(pool, &loaded->packed, width, &mdc->product, err));
    const int64_t *traces = loaded->packed.trace_count;
    if (mdc->filter)
        TLRS_DEVICE_ALLOC(pool, loaded->packed.device, mdc->filter_spare,
                          tlrs_max(traces[0], traces[1]) * shape->domain->width, err);
    if (mdc->filter || shape->paired || !shape->range->is_spectrum) return TLRS_OK;
    if (mdc->product.round_trip) mdc->op.round_trip = round_trip;
    if (mdc->product.update && shape->domain->is_spectrum) mdc->op.update = update;
    return TLRS_OK;
}
