/* The MDC of an open kernel. */
#include "api/lowrank.h"
#include "api/tlr.h"
#include "core/scratch.h"
#include "io/arrays/memory_file.h"
#include "io/hdf5/array.h"

static tlrs_status read_settings(const tlrs_setting *settings, tlrs_convolver_shape *shape,
                                 tlrs_convolution *call, tlrs_error *err) {
    double adjoint = 0, conjugate = 0, weighted = 1, batch = 0, time_first = 0, start[2] = {0};
    const tlrs_known_setting known[] = {
        {"adjoint", &adjoint, 0, 1, true},
        {"conjugate", &conjugate, 0, 1, true},
        {"gain", &call->gain, -DBL_MAX, DBL_MAX, false},
        {"weighted", &weighted, 0, 1, true},
        {"batch", &batch, 1, TLRS_MOST_STATIONS, true},
        {"time_first", &time_first, 0, 1, true},
        {"source_start", &start[TLRS_SOURCES], -TLRS_MOST_SAMPLES, TLRS_MOST_SAMPLES, true},
        {"receiver_start", &start[TLRS_RECEIVERS], -TLRS_MOST_SAMPLES, TLRS_MOST_SAMPLES, true},
        {0}};
    TLRS_TRY(tlrs_settings_read(settings, known, err));
    shape->weighted = weighted != 0;
    shape->batch = (int64_t)batch;
    shape->time_first = time_first != 0;
    call->adjoint = adjoint != 0;
    call->conjugate = conjugate != 0;
    for (int side = 0; side < 2; side++) call->start[side] = (int64_t)start[side];
    if (shape->time_first || start[0] == start[1]) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "only with time_first may the two sides start apart");
}

static tlrs_status check_array(const tlrs_tlr *self, const char *name, const tlrs_array *array,
                               bool at_sources, const tlrs_convolver_shape *shape,
                               tlrs_error *err) {
    const tlrs_survey *survey = &self->kernel.survey;
    const int64_t traces = at_sources ? survey->sources.count : survey->receivers.count;
    if (array->element != TLRS_FLOAT32 || !array->values)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has no values in single precision; give them",
                         name);
    if (array->rank == 3 && array->shape[1] == traces && shape->samples <= survey->sampling.nfft &&
        array->shape[shape->time_first ? 0 : 2] == shape->samples &&
        array->shape[shape->time_first ? 2 : 0] == shape->gathers)
        return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: has shape %s; give %s, with a trace at each of the kernel's %lld %s and "
                     "up to %lld samples",
                     name, tlrs_shape_format(array->rank, array->shape).text,
                     shape->time_first ? "[time, trace, gather]" : "[gather, trace, time]",
                     (long long)traces, at_sources ? "sources" : "receivers",
                     (long long)survey->sampling.nfft);
}

static bool lies_before(const tlrs_array *a, const tlrs_array *b) {
    return (uintptr_t)a->values + sizeof(float) * (size_t)tlrs_array_size(a, 0) <=
           (uintptr_t)b->values;
}

static bool is_in_reach(const tlrs_array *array, bool on_gpu) {
    return (array->on_device != 0) == on_gpu && (uintptr_t)array->values % 16 == 0;
}

static tlrs_status prepare(tlrs_pool *pool, tlrs_tlr *self, const tlrs_array *x,
                           const tlrs_array *y, const tlrs_setting *settings,
                           tlrs_convolver_shape *shape, tlrs_convolution *call, tlrs_error *err) {
    const tlrs_kernel *kernel = &self->kernel;
    const bool on_gpu = self->settings.device != TLRS_DEVICE_CPU;
    if (kernel->file_count == 1 && kernel->files->header.part_count > 1)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: is one part of a kernel; open all of them together",
                         kernel->name);
    TLRS_TRY(read_settings(settings, shape, call, err));
    TLRS_TRY(tlrs_call_use(pool, self, self->settings.device, self->settings.resources, err));
    TLRS_TRY(tlrs_call_accept(self, "x", x, on_gpu, err));
    TLRS_TRY(tlrs_call_accept(self, "y", y, on_gpu, err));
    shape->samples = x->shape[shape->time_first ? 0 : 2];
    shape->gathers = x->shape[shape->time_first ? 2 : 0];
    shape->in_reach = is_in_reach(x, on_gpu) && is_in_reach(y, on_gpu);
    TLRS_TRY(check_array(self, "x", x, call->adjoint, shape, err));
    TLRS_TRY(check_array(self, "y", y, !call->adjoint, shape, err));
    call->x = x->values;
    call->y = y->values;
    if (lies_before(x, y) || lies_before(y, x)) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "x and y overlap; give y its own memory");
}

static bool serves(const tlrs_convolver_shape *kept, const tlrs_convolver_shape *wanted) {
    return kept->gathers == wanted->gathers && kept->samples == wanted->samples &&
           kept->batch == wanted->batch && kept->time_first == wanted->time_first &&
           kept->weighted == wanted->weighted && kept->in_reach == wanted->in_reach;
}

/* Collective. */
static tlrs_status make_workspace(tlrs_tlr *self, tlrs_convolver_shape shape, tlrs_error *err) {
    TLRS_SCRATCH(pool);
    tlrs_convolver *made;
    TLRS_TRY(tlrs_call_lock(pool, err));
    tlrs_call_drop_workspace(self);
    TLRS_TRY(tlrs_convolver_make(&self->workspace, &self->context, &self->kernel,
                                 self->settings.device, shape, &made, err));
    self->convolver = made;
    self->shape = shape;
    return TLRS_OK;
}

/* Collective. Ranks whose arrays differ in shape would wait for one another for ever. */
static tlrs_status check_ranks(const tlrs_tlr *self, const tlrs_convolver_shape *shape,
                               const tlrs_convolution *call, bool *ready, tlrs_error *err) {
    const double gathers = (double)shape->gathers,
                 samples = (double)(2 * shape->samples + call->adjoint);
    double most[] = {gathers, -gathers, samples, -samples, !*ready};
    tlrs_ranks_max(&self->context.ranks, most, 5);
    *ready = most[4] == 0;
    if (most[0] == -most[1] && most[2] == -most[3]) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "x: differs between the ranks; give each the whole array");
}

tlrs_status tlrs_tlr_apply(tlrs_tlr *kernel, const tlrs_array *x, const tlrs_array *y,
                           const tlrs_setting *settings, const tlrs_callbacks *callbacks,
                           tlrs_error *err) {
    TLRS_SCRATCH(pool);
    tlrs_error ignored;
    tlrs_convolver_shape shape = {0};
    tlrs_convolution call = {.gain = 1};
    if (!err) err = &ignored;
    TLRS_TRY(tlrs_call_begin(pool, kernel, callbacks, err));
    TLRS_TRY(tlrs_agree(&kernel->context.ranks,
                        prepare(pool, kernel, x, y, settings, &shape, &call, err), err));
    bool ready = kernel->convolver && serves(&kernel->shape, &shape);
    TLRS_TRY(check_ranks(kernel, &shape, &call, &ready, err));
    TLRS_TRY(tlrs_ranks_check_input(&kernel->context.ranks,
                                    (tlrs_argument[]){{"x", .array = x}, {0}}, err));
    if (!ready) TLRS_TRY(tlrs_call_end(kernel, make_workspace(kernel, shape, err)));
    return tlrs_call_end(kernel, tlrs_convolver_apply(kernel->convolver, &call, err));
}
