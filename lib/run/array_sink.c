#include "run/array_sink.h"

#include "backend/caller_gpu.h"
#include "core/scratch.h"
#include "io/arrays/memory_file.h"

#include <float.h>
#include <string.h>

enum { MOST_FIELDS = 32, USUAL_ITEMS = 16, LEAST_FLOATS = 1 << 20, MOST_FLOATS = 1 << 26 };
static const double LEAST_SCALE = 1e-32; /* Below it, values lose digits in single precision. */

typedef struct tlrs_array_sink {
    const tlrs_callbacks *caller;
    tlrs_pool memory; /* of the next two */
    float *staging, *gains;
    int64_t capacity;
    tlrs_array fields[MOST_FIELDS]; /* of rank 0 until they have been asked for */
} array_sink;

static tlrs_status ask(const array_sink *self, const char *name, tlrs_array *array,
                       tlrs_error *err) {
    const tlrs_callbacks *caller = self->caller;
    tlrs_array answer = *array;
    if (caller->result && caller->result(caller->state, name, &answer) != 0)
        return TLRS_FAIL(
            err, TLRS_ENOMEM,
            "%s: the caller has no memory for its %.3g GB; ask for less, or give "
            "{output}",
            name, 1e-9 * (double)(tlrs_array_size(array, 0) * tlrs_array_value_bytes(array)));
    if (answer.on_device && !array->on_device)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: cannot be written to a GPU; give host memory",
                         name);
    array->values = answer.values;
    array->on_device = answer.on_device;
    return array->values && array->on_device
               ? tlrs_gpu_accept(name, array->values, answer.stream, err)
               : TLRS_OK;
}

/* Gives a copy of a small array of the host's. */
static tlrs_status give(const array_sink *self, const char *name, tlrs_array array,
                        const double *values, tlrs_error *err) {
    TLRS_TRY(ask(self, name, &array, err));
    if (array.values)
        memcpy(array.values, values,
               (size_t)(tlrs_array_size(&array, 0) * tlrs_array_value_bytes(&array)));
    return TLRS_OK;
}

static tlrs_status give_vector(const array_sink *self, const char *name, int64_t count,
                               const double *values, tlrs_error *err) {
    return give(self, name, (tlrs_array){.element = TLRS_FLOAT64, .rank = 1, .shape = {count}},
                values, err);
}

static tlrs_status give_stations(const array_sink *self, const char *name,
                                 const tlrs_stations *stations, tlrs_error *err) {
    return give(self, name,
                (tlrs_array){.element = TLRS_FLOAT64, .rank = 2, .shape = {stations->count, 3}},
                stations->xyz, err);
}

static tlrs_status give_times(const array_sink *self, const char *name, double start, double dt,
                              int64_t count, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const double steps = tlrs_ratio(start, dt);
    const bool on_grid = dt > 0 && fabs(steps - round(steps)) < 1e-9; /* so that t = 0 is exact */
    double *times;
    TLRS_ALLOC(scratch, times, count, err);
    for (int64_t t = 0; t < count; t++)
        times[t] = on_grid ? (round(steps) + (double)t) * dt : start + (double)t * dt;
    return give_vector(self, name, count, times, err);
}

static tlrs_status give_gather_axes(const array_sink *self, const tlrs_layout *layout,
                                    tlrs_error *err) {
    const tlrs_gather_axes *axes = layout->gathers;
    TLRS_TRY(give_stations(self, "gather_xyz", &axes->gathers, err));
    TLRS_TRY(give_stations(self, "trace_xyz", &axes->traces, err));
    TLRS_TRY(give_times(self, "time", axes->start_time, axes->dt, axes->sample_count, err));
    for (const tlrs_gather_label *label = layout->labels; label && label->name; label++)
        TLRS_TRY(give_vector(self, label->name, axes->gathers.count, label->values, err));
    for (const tlrs_field *field = layout->fields; field->name; field++) {
        const int64_t before_zero = field->length / 2;
        if (field->kind == TLRS_FIELD_TWO_SIDED)
            return give_times(self, "time_two_sided", -(double)before_zero * axes->dt, axes->dt,
                              field->length, err);
    }
    return TLRS_OK;
}

static tlrs_status give_image_axes(const array_sink *self, const tlrs_grid *grid, tlrs_error *err) {
    static const char *const axes[] = {"x", "y", "z"}, *const map[] = {"map_x", "map_y"};
    for (int axis = 0; axis < 3; axis++)
        TLRS_TRY(give_vector(self, axes[axis], grid->count[axis], grid->axis[axis], err));
    for (int k = 0; grid->line && k < 2; k++) {
        tlrs_array columns = {
            .element = TLRS_FLOAT64, .rank = 2, .shape = {grid->count[0], grid->count[1]}};
        TLRS_TRY(ask(self, map[k], &columns, err));
        for (int64_t i = 0; columns.values && i < tlrs_array_size(&columns, 0); i++) {
            double xyz[3];
            tlrs_grid_point(grid, i * grid->count[2], xyz);
            ((double *)columns.values)[i] = xyz[k];
        }
    }
    return TLRS_OK;
}

static tlrs_status give_survey(const array_sink *self, const tlrs_survey *survey, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_parameter sampling[] = {{"dt", .number = survey->sampling.dt},
                                       {"nfft", .number = (double)survey->sampling.nfft},
                                       {"nt", .number = (double)survey->sampling.nt},
                                       {0}};
    double *hertz;
    TLRS_ALLOC(scratch, hertz, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++)
        hertz[i] = tlrs_bin_frequency(&survey->sampling, survey->bins[i]);
    TLRS_TRY(give_vector(self, "frequency", survey->bin_count, hertz, err));
    TLRS_TRY(give_stations(self, "source_xyz", &survey->sources, err));
    TLRS_TRY(give_stations(self, "receiver_xyz", &survey->receivers, err));
    if (survey->receiver_weight)
        TLRS_TRY(give_vector(self, "receiver_weight", survey->receivers.count,
                             survey->receiver_weight, err));
    return tlrs_array_sink_record(self, sampling, err);
}

tlrs_status tlrs_array_sink_open(tlrs_pool *pool, tlrs_job *job, tlrs_error *err) {
    const tlrs_layout *layout = &job->problem->output;
    array_sink *self;
    if (!job->context->results) return TLRS_OK;
    TLRS_ALLOC(pool, self, 1, err);
    self->caller = job->context->results;
    job->sink.caller = self;
    TLRS_TRY(tlrs_pool_adopt(pool, &self->memory, err));
    if (layout->image) return give_image_axes(self, &layout->image->grid, err);
    return layout->slices ? give_survey(self, layout->slices, err)
                          : give_gather_axes(self, layout, err);
}

tlrs_status tlrs_array_sink_record(const array_sink *sink, const tlrs_parameter *parameters,
                                   tlrs_error *err) {
    for (const tlrs_parameter *one = parameters; one->name; one++) {
        const tlrs_curve *curve = one->curve;
        if (!curve && !one->text)
            TLRS_TRY(
                give(sink, one->name, (tlrs_array){.element = TLRS_FLOAT64}, &one->number, err));
        if (!curve) continue;
        const tlrs_array values = {.element = curve->is_spectrum ? TLRS_COMPLEX128 : TLRS_FLOAT64,
                                   .rank = 1,
                                   .shape = {curve->count}};
        TLRS_TRY(give(sink, one->name, values, curve->values, err));
        if (curve->axis)
            TLRS_TRY(give_vector(sink, curve->axis_name, curve->count, curve->axis, err));
    }
    return TLRS_OK;
}

static tlrs_array shape_of(const tlrs_layout *layout, int field) {
    const tlrs_field_shape item = tlrs_layout_shape(layout, field);
    const tlrs_survey *survey = layout->slices;
    if (survey)
        return (tlrs_array){
            .element = TLRS_COMPLEX64,
            .rank = 3,
            .shape = {survey->bin_count, survey->sources.count, survey->receivers.count}};
    if (layout->image) {
        const int64_t *count = layout->image->grid.count;
        return (tlrs_array){.rank = 3, .shape = {count[0], count[1], count[2]}};
    }
    return (tlrs_array){.rank = layout->fields[field].kind <= TLRS_FIELD_TWO_SIDED ? 3 : 2,
                        .shape = {layout->gathers->gathers.count, item.rows, item.length}};
}

static int64_t floats_of(const tlrs_array *array) {
    return tlrs_array_size(array, 0) << tlrs_array_is_complex(array);
}

static tlrs_status add_field(const tlrs_job *job, int field, tlrs_error *err) {
    const tlrs_layout *layout = &job->problem->output;
    tlrs_array *array = &job->sink.caller->fields[field];
    *array = shape_of(layout, field);
    array->on_device = tlrs_has_own_memory(job->device);
    TLRS_TRY(ask(job->sink.caller, layout->fields[field].name, array, err));
    const int64_t bytes = floats_of(array) * (int64_t)sizeof(float);
    if (array->values && array->on_device)
        job->device->ops->zero(job->device, array->values, bytes);
    else if (array->values)
        memset(array->values, 0, (size_t)bytes);
    return TLRS_OK;
}

static tlrs_status make_room(array_sink *self, tlrs_device *device, int64_t floats,
                             tlrs_error *err) {
    if (floats <= self->capacity) return TLRS_OK;
    device->ops->wait(device);
    tlrs_pool_release(&self->memory);
    self->capacity = 0;
    TLRS_DEVICE_ALLOC(&self->memory, device, self->staging, floats, err);
    TLRS_DEVICE_ALLOC(&self->memory, device, self->gains, TLRS_WIDEST_BLOCK, err);
    self->capacity = floats;
    return TLRS_OK;
}

/* Checks the staged items, and multiplies each by its scale if it has one. */
static tlrs_status scale_items(const tlrs_job *job, const char *name, int64_t count, int64_t size,
                               const double *scales, tlrs_error *err) {
    const array_sink *self = job->sink.caller;
    tlrs_device *device = job->device;
    float gains[TLRS_WIDEST_BLOCK];
    double energy;
    tlrs_device_dot(device, count * size, 1, self->staging, self->staging, device->scalars);
    tlrs_device_transfer(device, &energy, device->scalars, sizeof energy);
    if (isnan(energy))
        return TLRS_FAIL(err, TLRS_ENUMERIC, "%s: is not finite; check the inputs' sizes", name);
    if (!scales) return TLRS_OK;
    for (int64_t i = 0; i < count; i++) {
        const double scale = fabs(scales[i]);
        if (!(scale * fmax(1, sqrt(energy)) < FLT_MAX) || (scale > 0 && scale < LEAST_SCALE))
            return TLRS_FAIL(err, TLRS_ENUMERIC,
                             "%s: is of size %.1g, beyond single precision; scale the inputs, or "
                             "give {output}",
                             name, scale);
        gains[i] = (float)scales[i];
    }
    tlrs_device_transfer(device, self->gains, gains, count * (int64_t)sizeof *gains);
    const tlrs_block items = {self->staging, {0, 1}, size, false};
    device->ops->mix(device, &(tlrs_mix){count, size, .out = items, .terms = {{items, .gain = 1}},
                                         .trace_weight = self->gains});
    return TLRS_OK;
}

/* The floats of the result that hold these rows of an item. A segment comes whole. */
static tlrs_span place_of(const tlrs_layout *layout, int field, int64_t item, tlrs_span rows) {
    if (layout->image) return tlrs_segment_indices(layout->image, item);
    return (tlrs_span){tlrs_layout_index(layout, field, item, rows.first),
                       rows.count * tlrs_layout_shape(layout, field).length};
}

static tlrs_status write_batch(const tlrs_job *job, int field, tlrs_span rows, const float *values,
                               const double *scales, tlrs_error *err) {
    array_sink *self = job->sink.caller;
    tlrs_device *device = job->device;
    const tlrs_layout *layout = &job->problem->output;
    const tlrs_span batch = tlrs_job_batch(job);
    if (field >= MOST_FIELDS)
        return TLRS_FAIL(err, TLRS_EUSAGE, "a job can give only %d arrays", MOST_FIELDS);
    if (self->fields[field].rank == 0) TLRS_TRY(add_field(job, field, err));
    float *result = self->fields[field].values;
    if (!result || rows.count == 0 || batch.count == 0) return TLRS_OK;
    const int64_t length = tlrs_layout_shape(layout, field).length, size = rows.count * length,
                  bytes = size * (int64_t)sizeof(float),
                  wanted = tlrs_min(tlrs_max(USUAL_ITEMS, LEAST_FLOATS / size), MOST_FLOATS / size),
                  step = tlrs_max(1, tlrs_min(tlrs_min(wanted, TLRS_WIDEST_BLOCK), batch.count));
    TLRS_TRY(make_room(self, device, step * size, err));
    for (int64_t first = 0; first < batch.count; first += step) {
        const int64_t count = tlrs_min(step, batch.count - first);
        if (scales)
            device->ops->swap_axes(device, (int64_t[]){length, rows.count, count}, values + first,
                                   job->width, self->staging, length);
        else
            tlrs_device_copy(device, self->staging, values + first * size, count * bytes);
        /* A spectrum has its true size already. */
        TLRS_TRY(scale_items(job, layout->fields[field].name, count, size,
                             scales && !layout->slices ? scales + first : NULL, err));
        for (int64_t i = 0; i < count; i++) {
            const tlrs_span place = place_of(layout, field, batch.first + first + i, rows);
            tlrs_device_copy(device, result + place.first, self->staging + i * size,
                             place.count * (int64_t)sizeof *result);
        }
    }
    return TLRS_OK;
}

tlrs_status tlrs_array_sink_write(tlrs_job *job, int field, tlrs_span rows, const float *values,
                                  const double *scales, tlrs_error *err) {
    const tlrs_status status = write_batch(job, field, rows, values, scales, err);
    job->device->ops->wait(job->device);
    if (job->device->failure.status == TLRS_OK) return tlrs_job_agree(job, status, err);
    *err = job->device->failure;
    return tlrs_job_agree(job, err->status, err);
}

tlrs_status tlrs_array_sum(tlrs_device *device, const tlrs_ranks *ranks, float *values,
                           int64_t count, tlrs_error *err) {
    enum { PIECE = 1 << 18 };
    TLRS_SCRATCH(scratch);
    if (ranks->size == 1) return TLRS_OK;
    double *wide = tlrs_pool_reserve(scratch, PIECE, sizeof *wide + sizeof *values, err);
    TLRS_TRY(tlrs_agree(ranks, wide ? TLRS_OK : TLRS_ENOMEM, err));
    float *narrow = (float *)(wide + PIECE);
    for (int64_t first = 0; first < count; first += PIECE) {
        const int64_t some = tlrs_min(PIECE, count - first), bytes = some * (int64_t)sizeof *values;
        tlrs_device_transfer(device, narrow, values + first, bytes);
        for (int64_t i = 0; i < some; i++) wide[i] = narrow[i];
        tlrs_ranks_sum(ranks, wide, some);
        for (int64_t i = 0; i < some; i++) narrow[i] = (float)wide[i];
        tlrs_device_transfer(device, values + first, narrow, bytes);
    }
    return tlrs_device_check(device, ranks, err);
}

tlrs_status tlrs_array_sink_finish(const tlrs_job *job, tlrs_error *err) {
    const tlrs_ranks *ranks = &job->context->ranks;
    for (int field = 0; job->sink.caller && field < MOST_FIELDS; field++) {
        const tlrs_array *array = &job->sink.caller->fields[field];
        if (array->rank == 0) continue;
        double kept = array->values != NULL;
        tlrs_ranks_sum(ranks, &kept, 1);
        if (kept == 0) continue;
        if (kept < ranks->size)
            return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has memory on only some ranks; give it on all",
                             job->problem->output.fields[field].name);
        TLRS_TRY(tlrs_array_sum(job->device, ranks, array->values, floats_of(array), err));
    }
    return TLRS_OK;
}
