#include "problems/convolver.h"

#include "backend/trace_fft.h"
#include "run/array_sink.h"

#include <float.h>

enum { GATHERS_AT_ONCE = 16 }; /* With fewer, turning them into columns is slow. */
/* A column whose energy lies outside these is scaled by SHIFT or its inverse, since products square
 * its values in single precision. */
static const double LEAST_ENERGY = 1e-20, MOST_ENERGY = 1e24, SHIFT = 0x1p60;

struct tlrs_convolver {
    tlrs_convolver_shape shape;
    tlrs_kernel kernel, own_kernel; /* The second has only this rank's bins. */
    tlrs_problem problem;
    tlrs_job_options options;
    tlrs_job_summary summary;
    tlrs_job job;
    tlrs_loaded_kernel own; /* as if this rank were alone */
    tlrs_space spaces[2];
    tlrs_block spectra[2];
    tlrs_mdc mdc;
    tlrs_transform *transforms[2]; /* where time comes first */
    tlrs_trace_fft ffts[2];        /* where it comes last */
    float *bins;                   /* [gather][trace][bin][part] */
    float *staging;                /* NULL where the caller's arrays serve as they are */
};

static int64_t traces_at(const tlrs_convolver *self, tlrs_side side) {
    return self->own.packed.trace_count[side];
}

static int64_t bin_floats(const tlrs_convolver *self) {
    return 2 * (self->kernel.survey.sampling.nfft / 2 + 1);
}

static tlrs_status take_own_slices(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    tlrs_convolver *self = state;
    tlrs_survey *survey = &self->own_kernel.survey;
    self->own = job->loaded;
    self->own_kernel = self->kernel;
    self->own.kernel = &self->own_kernel;
    self->own.group = tlrs_ranks_alone(&job->loaded.group);
    survey->bin_count = job->loaded.packed.slice_count;
    TLRS_ALLOC(pool, survey->bins, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++)
        survey->bins[i] = self->kernel.survey.bins[job->loaded.slices[i]];
    return tlrs_zigzag_assign(pool, &self->own_kernel, 1, &self->own.assignment, err);
}

static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    tlrs_convolver *self = state;
    const tlrs_convolver_shape *shape = &self->shape;
    const int64_t nfft = self->kernel.survey.sampling.nfft, width = job->width,
                  traces = tlrs_max(traces_at(self, 0), traces_at(self, 1));
    for (int side = 0; side < 2; side++) {
        const tlrs_space *space = &self->spaces[side];
        self->spaces[side] = tlrs_spectrum_space(&self->own, side, width);
        self->ffts[side] = (tlrs_trace_fft){job->device, space->traces, .length = nfft};
        TLRS_TRY(tlrs_block_make(pool, space, space->samples, &self->spectra[side], err));
        TLRS_TRY(shape->time_first
                     ? tlrs_kernel_transform(pool, &self->own, side, width, shape->samples,
                                             shape->samples, &self->transforms[side], err)
                     : tlrs_trace_fft_make(pool, &self->ffts[side], err));
    }
    const bool whole = shape->time_first
                           ? width == shape->gathers
                           : shape->samples == nfft && (nfft % 2 == 0 || shape->gathers == 1);
    self->staging = NULL;
    if (!whole || !shape->in_reach)
        TLRS_DEVICE_ALLOC(pool, job->device, self->staging,
                          traces * (shape->time_first ? shape->samples * width : nfft), err);
    if (!shape->time_first)
        TLRS_DEVICE_ALLOC(pool, job->device, self->bins,
                          tlrs_min(width, GATHERS_AT_ONCE) * traces * bin_floats(self), err);
    const tlrs_mdc_shape sides = {.domain = &self->spaces[TLRS_RECEIVERS],
                                  .range = &self->spaces[TLRS_SOURCES]};
    return tlrs_mdc_make(pool, &self->own, &sides, &self->mdc, err);
}

static tlrs_status drop_weights(tlrs_pool *pool, tlrs_survey *survey, tlrs_error *err) {
    TLRS_ALLOC(pool, survey->receiver_weight, survey->receivers.count, err);
    for (int64_t r = 0; r < survey->receivers.count; r++) survey->receiver_weight[r] = 1;
    return TLRS_OK;
}

tlrs_status tlrs_convolver_make(tlrs_pool *pool, const tlrs_context *context,
                                const tlrs_kernel *kernel, tlrs_device_choice device,
                                tlrs_convolver_shape shape, tlrs_convolver **convolver,
                                tlrs_error *err) {
    const tlrs_ranks *ranks = &context->ranks;
    if (ranks->size > kernel->survey.bin_count)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has fewer slices than the %d ranks; use fewer",
                         kernel->name, ranks->size);
    tlrs_convolver *self = *convolver = tlrs_pool_alloc(pool, 1, sizeof *self, err);
    TLRS_TRY(tlrs_agree(ranks, self ? TLRS_OK : TLRS_ENOMEM, err));
    self->shape = shape;
    self->kernel = *kernel;
    self->problem = (tlrs_problem){.steps = {.load = take_own_slices, .make = make},
                                   .state = self,
                                   .kernel = &self->kernel,
                                   .needs_fp32_accuracy = true,
                                   .total = shape.gathers,
                                   .unit = "gathers"};
    self->options = (tlrs_job_options){.device = device, .batch = shape.batch, .groups = 1};
    self->job = (tlrs_job){.context = context,
                           .options = &self->options,
                           .problem = &self->problem,
                           .summary = &self->summary};
    if (!shape.weighted)
        TLRS_TRY(tlrs_agree(ranks, drop_weights(pool, &self->kernel.survey, err), err));
    TLRS_TRY(tlrs_job_start(pool, &self->job, err));
    return tlrs_agree(ranks, make(pool, self, &self->job, err), err);
}

/* Copies the kernel's bins of `count` gathers to or from their columns of the spectrum, a run of
 * consecutive bins at a time. */
static void turn_bins(const tlrs_convolver *self, tlrs_side side, bool inwards, int64_t column,
                      int64_t count) {
    const tlrs_survey *survey = &self->own_kernel.survey;
    tlrs_device *device = self->job.device;
    const int64_t traces = traces_at(self, side), width = self->job.width;
    for (int64_t first = 0, end = 1; first < survey->bin_count; first = end++) {
        while (end < survey->bin_count && survey->bins[end] == survey->bins[end - 1] + 1) end++;
        float *bins = self->bins + 2 * survey->bins[first],
              *planes = self->spectra[side].values + 2 * first * traces * width + column;
        if (inwards)
            device->ops->swap_axes(device, (int64_t[]){count, traces, 2 * (end - first)}, bins,
                                   bin_floats(self), planes, width);
        else
            device->ops->swap_axes(device, (int64_t[]){2 * (end - first), traces, count}, planes,
                                   width, bins, bin_floats(self));
    }
}

static void load_traces(const tlrs_convolver *self, tlrs_side side, const float *x,
                        tlrs_span batch) {
    const tlrs_trace_fft *fft = &self->ffts[side];
    tlrs_device *device = fft->device;
    const int64_t samples = self->shape.samples, row = samples * (int64_t)sizeof *x,
                  pitch = fft->length * (int64_t)sizeof *x;
    if (samples < fft->length) device->ops->zero(device, self->staging, fft->traces * pitch);
    for (int64_t first = 0; first < batch.count; first += GATHERS_AT_ONCE) {
        const int64_t count = tlrs_min(GATHERS_AT_ONCE, batch.count - first);
        for (int64_t i = 0; i < count; i++) {
            const float *gather = x + (batch.first + first + i) * fft->traces * samples;
            if (self->staging)
                device->ops->copy_rows(device, self->staging, pitch, gather, row, row, fft->traces);
            fft->to_bins(fft, self->staging ? self->staging : gather,
                         self->bins + i * fft->traces * bin_floats(self));
        }
        turn_bins(self, side, true, first, count);
    }
}

static void store_traces(const tlrs_convolver *self, tlrs_side side, float *y, tlrs_span batch) {
    const tlrs_trace_fft *fft = &self->ffts[side];
    tlrs_device *device = fft->device;
    const int64_t samples = self->shape.samples, row = samples * (int64_t)sizeof *y,
                  size = fft->traces * bin_floats(self);
    for (int64_t first = 0; first < batch.count; first += GATHERS_AT_ONCE) {
        const int64_t count = tlrs_min(GATHERS_AT_ONCE, batch.count - first);
        device->ops->zero(device, self->bins, count * size * (int64_t)sizeof *y);
        turn_bins(self, side, false, first, count);
        for (int64_t i = 0; i < count; i++) {
            float *gather = y + (batch.first + first + i) * fft->traces * samples;
            fft->to_time(fft, self->bins + i * size, self->staging ? self->staging : gather);
            if (self->staging)
                device->ops->copy_rows(device, gather, row, self->staging,
                                       fft->length * (int64_t)sizeof *y, row, fft->traces);
        }
    }
}

/* Copies a batch's columns between the staging block and an array in which time comes first. */
static void copy_columns(const tlrs_convolver *self, tlrs_side side, tlrs_span batch, float *to,
                         int64_t to_width, const float *from, int64_t from_width) {
    tlrs_device *device = self->job.device;
    const int64_t rows = self->shape.samples * traces_at(self, side), size = sizeof *to;
    if (to_width == from_width && batch.count == to_width)
        tlrs_device_copy(device, to, from, rows * to_width * size);
    else
        device->ops->copy_rows(device, to, to_width * size, from, from_width * size,
                               batch.count * size, rows);
}

static void load(const tlrs_convolver *self, const tlrs_convolution *call, tlrs_side side,
                 tlrs_span batch) {
    if (!self->shape.time_first) {
        load_traces(self, side, call->x, batch);
        return;
    }
    if (self->staging)
        copy_columns(self, side, batch, self->staging, self->job.width, call->x + batch.first,
                     self->shape.gathers);
    tlrs_transform_to_spectrum(self->transforms[side],
                               (tlrs_span){call->start[side], self->shape.samples},
                               self->staging ? self->staging : call->x, self->spectra[side].values);
}

static void store(const tlrs_convolver *self, const tlrs_convolution *call, tlrs_side side,
                  tlrs_span batch) {
    if (!self->shape.time_first) {
        store_traces(self, side, call->y, batch);
        return;
    }
    tlrs_transform_to_time(self->transforms[side],
                           (tlrs_span){call->start[side], self->shape.samples},
                           self->spectra[side].values, self->staging ? self->staging : call->y);
    if (self->staging)
        copy_columns(self, side, batch, call->y + batch.first, self->shape.gathers, self->staging,
                     self->job.width);
}

static void scale_columns(const tlrs_convolver *self, tlrs_side side, const double *gains,
                          double *energy) {
    static const double zeros[TLRS_WIDEST_BLOCK];
    tlrs_block_combine(&self->spaces[side], gains, self->spectra[side], zeros, self->spectra[side],
                       energy);
}

/* Takes the spectrum on that side to the other, at its true size. Columns beyond the batch hold
 * what an earlier one left, and are ignored. */
static tlrs_status multiply(const tlrs_convolver *self, const tlrs_convolution *call,
                            tlrs_side side, tlrs_span batch, tlrs_error *err) {
    const double unit = call->gain * self->own.unit /
                        (self->shape.time_first ? 1 : (double)self->kernel.survey.sampling.nfft);
    const int64_t width = self->job.width;
    double energy[TLRS_WIDEST_BLOCK], gains[TLRS_WIDEST_BLOCK];
    bool ordinary = fabs(unit) > 1e-30 && fabs(unit) < 1e30;
    tlrs_block_dot(&self->spaces[side], self->spectra[side], self->spectra[side], energy);
    for (int64_t c = 0; c < width; c++) {
        gains[c] = energy[c] < LEAST_ENERGY ? SHIFT : energy[c] < MOST_ENERGY ? 1 : 1 / SHIFT;
        ordinary = ordinary && (gains[c] == 1 || c >= batch.count);
    }
    if (!ordinary) scale_columns(self, side, gains, energy);
    for (int64_t c = 0; c < batch.count; c++) {
        if (!isfinite(energy[c]))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "x: has NaN, Inf or huge values in gather %lld; repair them",
                             (long long)(batch.first + c));
        if (fabs(unit) / gains[c] * fmax(1, sqrt(energy[c] * (double)self->shape.samples)) >
            FLT_MAX)
            return TLRS_FAIL(err, TLRS_ENUMERIC,
                             "y: is too large for single precision; scale x or the kernel down");
    }
    self->mdc.op.apply(&self->mdc.op, (tlrs_call){.adjoint = call->adjoint,
                                                  .conjugate = call->conjugate,
                                                  .gain = ordinary ? (float)unit : 1,
                                                  .x = self->spectra[side],
                                                  .y = self->spectra[!side]});
    if (ordinary) return TLRS_OK;
    for (int64_t c = 0; c < width; c++) gains[c] = c < batch.count ? unit / gains[c] : 0;
    scale_columns(self, !side, gains, NULL);
    return TLRS_OK;
}

tlrs_status tlrs_convolver_apply(tlrs_convolver *self, const tlrs_convolution *call,
                                 tlrs_error *err) {
    const tlrs_context *context = self->job.context;
    const tlrs_side side = call->adjoint ? TLRS_SOURCES : TLRS_RECEIVERS;
    const int64_t gathers = self->shape.gathers, width = self->job.width;
    tlrs_device *device = self->job.device;
    for (int64_t first = 0; first < gathers; first += width) {
        const tlrs_span batch = {first, tlrs_min(width, gathers - first)};
        tlrs_report(context, (tlrs_progress){"gathers", (double)first, (double)gathers, -1});
        load(self, call, side, batch);
        tlrs_status status = multiply(self, call, side, batch, err);
        if (status == TLRS_OK) store(self, call, !side, batch);
        device->ops->wait(device);
        if (device->failure.status != TLRS_OK) status = (*err = device->failure).status;
        TLRS_TRY(tlrs_agree(&context->ranks, status, err));
    }
    tlrs_report(context, (tlrs_progress){"gathers", (double)gathers, (double)gathers, -1});
    return tlrs_array_sum(device, &context->ranks, call->y,
                          gathers * traces_at(self, !side) * self->shape.samples, err);
}
