#include "problems/convolver.h"

#include "mdc/gather_transform.h"
#include "run/array_sink.h"

#include <float.h>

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
    float *staging;                /* for those; NULL where the caller's arrays serve as they are */
    tlrs_gather_transform by_gather[2]; /* where time comes last */
    double *energy; /* of each column of the input, in staging memory, which the device writes */
};

static int64_t traces_at(const tlrs_convolver *self, tlrs_side side) {
    return self->own.packed.trace_count[side];
}

/* The size that the product lacks. */
static double unit_of(const tlrs_convolver *self) {
    return self->own.unit /
           (self->shape.time_first ? 1 : (double)self->kernel.survey.sampling.nfft);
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
    const int64_t width = job->width, traces = tlrs_max(traces_at(self, 0), traces_at(self, 1));
    self->own.packed = job->loaded.packed; /* with any dense cores */
    for (int side = 0; side < 2; side++) {
        const tlrs_space *space = &self->spaces[side];
        self->spaces[side] = tlrs_spectrum_space(&self->own, side, width);
        self->by_gather[side] =
            (tlrs_gather_transform){job->device,
                                    &self->own_kernel.survey,
                                    space->traces,
                                    shape->samples,
                                    width,
                                    shape->in_reach,
                                    .gain = shape->time_first ? 1 : unit_of(self),
                                    .accuracy = tlrs_transform_accuracy(&self->own, side, width)};
        TLRS_TRY(tlrs_block_make(pool, space, space->samples, &self->spectra[side], err));
        TLRS_TRY(shape->time_first
                     ? tlrs_kernel_transform(pool, &self->own, side, width, shape->samples,
                                             shape->samples, &self->transforms[side], err)
                     : tlrs_gather_transform_make(pool, &self->by_gather[side], err));
    }
    TLRS_STAGING_ALLOC(pool, job->device, self->energy, width, err);
    self->staging = NULL;
    if (shape->time_first && (width != shape->gathers || !shape->in_reach))
        TLRS_DEVICE_ALLOC(pool, job->device, self->staging, traces * shape->samples * width, err);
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
        tlrs_gathers_to_spectrum(&self->by_gather[side], batch.count,
                                 call->x +
                                     batch.first * traces_at(self, side) * self->shape.samples,
                                 self->spectra[side].values);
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
        tlrs_gathers_from_spectrum(&self->by_gather[side], batch.count, self->spectra[side].values,
                                   call->y +
                                       batch.first * traces_at(self, side) * self->shape.samples);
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

static void multiply(const tlrs_convolver *self, const tlrs_convolution *call, tlrs_side side,
                     float gain) {
    self->mdc.op.apply(&self->mdc.op, (tlrs_call){.adjoint = call->adjoint,
                                                  .conjugate = call->conjugate,
                                                  .gain = gain,
                                                  .x = self->spectra[side],
                                                  .y = self->spectra[!side]});
}

static void measure_input(const tlrs_convolver *self, tlrs_side side) {
    tlrs_device *device = self->job.device;
    const int64_t rows = tlrs_space_rows(&self->spaces[side]), width = self->job.width;
    const float *input = self->spectra[side].values;
    if (device->ops->energy_beside)
        device->ops->energy_beside(device, rows, width, input, self->energy);
    else
        tlrs_device_dot(device, rows, width, input, input, self->energy);
}

/* The size of a batch's input is known only once all is queued, so the device never waits for the
 * host. The few batches of an extreme size are done again. Columns beyond the batch hold what an
 * earlier one left, and are ignored. `sizes` gets a bound on each input within this rank's bins. */
static tlrs_status convolve(const tlrs_convolver *self, const tlrs_convolution *call,
                            tlrs_span batch, double *sizes, tlrs_error *err) {
    const tlrs_side side = call->adjoint ? TLRS_SOURCES : TLRS_RECEIVERS;
    const double later = self->by_gather[!side].gain, unit = call->gain * unit_of(self) / later;
    const int64_t width = self->job.width;
    tlrs_device *device = self->job.device;
    double *energy = self->energy, gains[TLRS_WIDEST_BLOCK] = {0};
    bool ordinary = fabs(unit) > 1e-30 && fabs(unit) < 1e30;
    load(self, call, side, batch);
    measure_input(self, side);
    if (ordinary) multiply(self, call, side, (float)unit);
    if (ordinary) store(self, call, !side, batch);
    device->ops->wait(device);
    if (device->failure.status != TLRS_OK) return TLRS_OK;
    for (int64_t c = 0; c < width; c++) {
        gains[c] = energy[c] < LEAST_ENERGY ? SHIFT : energy[c] < MOST_ENERGY ? 1 : 1 / SHIFT;
        ordinary = ordinary && (gains[c] == 1 || c >= batch.count);
    }
    if (!ordinary) scale_columns(self, side, gains, energy);
    bool again = fabs(unit) <= 1e-30 || fabs(unit) >= 1e30;
    for (int64_t c = 0; c < batch.count; c++) {
        const double size = fmax(1, sqrt(energy[c] * (double)self->shape.samples)) / gains[c];
        if (!isfinite(energy[c]))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "x: has NaN, Inf or huge values in gather %lld; repair them",
                             (long long)(batch.first + c));
        if (fabs(unit) * fmax(1, later) * size > FLT_MAX)
            return TLRS_FAIL(err, TLRS_ENUMERIC,
                             "y: is too large for single precision; scale x or the kernel down");
        sizes[c] = sqrt(energy[c] * (double)self->shape.samples) / gains[c];
        again = again || (gains[c] != 1 && energy[c] > 0);
    }
    if (!again) return TLRS_OK;
    multiply(self, call, side, 1);
    for (int64_t c = 0; c < width; c++) gains[c] = c < batch.count ? unit / gains[c] : 0;
    scale_columns(self, !side, gains, NULL);
    store(self, call, !side, batch);
    device->ops->wait(device);
    return TLRS_OK;
}

/* Collective. Refuses a result that has lost its digits, although its input had them all. */
static tlrs_status check_faint(const tlrs_convolver *self, const tlrs_convolution *call,
                               int64_t count, double *sizes, tlrs_error *err) {
    const double unit = fabs(call->gain * unit_of(self));
    tlrs_ranks_max(&self->job.context->ranks, sizes, count);
    for (int64_t c = 0; c < count; c++)
        if (unit > 0 && sizes[c] > TLRS_FAINT_INPUT && unit * sizes[c] < FLT_MIN)
            return TLRS_FAIL(err, TLRS_ENUMERIC,
                             "y: is too small for single precision; scale x or the kernel up");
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
        double sizes[TLRS_WIDEST_BLOCK];
        tlrs_status status = convolve(self, call, batch, sizes, err);
        if (device->failure.status != TLRS_OK) status = (*err = device->failure).status;
        TLRS_TRY(tlrs_agree(&context->ranks, status, err));
        TLRS_TRY(check_faint(self, call, batch.count, sizes, err));
    }
    tlrs_report(context, (tlrs_progress){"gathers", (double)gathers, (double)gathers, -1});
    return tlrs_array_sum(device, &context->ranks, call->y,
                          gathers * traces_at(self, !side) * self->shape.samples, err);
}
