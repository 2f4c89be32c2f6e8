#include "problems/mdd/reducer.h"

#include "core/background.h"

typedef struct {
    tlrs_reduction request;
    float *staging; /* beside a GPU */
    tlrs_pool pool; /* of the matrix */
    tlrs_matrix matrix;
    int64_t index; /* of the matrix; negative for none */
    bool staged;
} field_state;

struct tlrs_reducer {
    tlrs_device *device;
    field_state fields[TLRS_MDD_FIELDS];
    tlrs_background *background;
};

static void clear(field_state *own) {
    tlrs_pool_release(&own->pool);
    own->index = -1;
    own->staged = false;
}

tlrs_status tlrs_reducer_make(tlrs_pool *pool, tlrs_device *device,
                              const tlrs_reduction requests[TLRS_MDD_FIELDS],
                              tlrs_reducer **reducer, tlrs_error *err) {
    tlrs_reducer *made;
    TLRS_ALLOC(pool, made, 1, err);
    *made = (tlrs_reducer){.device = device};
    for (int field = 0; field < TLRS_MDD_FIELDS; field++) {
        field_state *own = &made->fields[field];
        *own = (field_state){.request = requests[field], .index = -1};
        TLRS_TRY(tlrs_pool_adopt(pool, &own->pool, err));
        if (tlrs_has_own_memory(device) && own->request.kernel)
            TLRS_STAGING_ALLOC(pool, device, own->staging, tlrs_reduced_floats(own->request.most),
                               err);
    }
    *reducer = made;
    return tlrs_background_make(pool, &made->background, err);
}

static tlrs_status read_slice(const tlrs_reducer *reducer, field_state *own, int64_t index,
                              tlrs_error *err) {
    reducer->device->ops->wait(reducer->device);
    const double start = tlrs_device_clock(reducer->device);
    clear(own);
    TLRS_TRY(tlrs_kernel_load(&own->pool, own->request.kernel, index, &own->matrix, err));
    own->index = index;
    tlrs_device_stalled_since(reducer->device, start);
    return TLRS_OK;
}

static bool is_real(const field_state *own) {
    return tlrs_kernel_slice_is_real(own->request.kernel, own->index);
}

static tlrs_extent extent_of(const field_state *own) {
    return tlrs_orthonormal_extent(&own->matrix, is_real(own));
}

static tlrs_status convert(const field_state *own, float *values, tlrs_error *err) {
    const tlrs_reduction *request = &own->request;
    tlrs_orthonormal_form form = tlrs_reduced_layout(extent_of(own), values);
    form.matrix = &own->matrix;
    form.real = is_real(own);
    form.weights = request->weights;
    form.source_weights = request->source_weights;
    form.factor = request->factor != 0 ? request->factor
                                       : tlrs_ratio(1, request->kernel->slices[own->index].norm);
    return tlrs_orthonormal_fill(&form, err);
}

tlrs_status tlrs_reducer_load(tlrs_reducer *reducer, tlrs_mdd_field field, int64_t index,
                              tlrs_reduced *slice, tlrs_error *err) {
    field_state *own = &reducer->fields[field];
    tlrs_background_wait(reducer->background);
    if (own->index != index) TLRS_TRY(read_slice(reducer, own, index, err));
    if (!own->staged) TLRS_TRY(convert(own, own->staging ? own->staging : slice->values, err));
    if (own->staging)
        tlrs_device_transfer(reducer->device, slice->values, own->staging,
                             tlrs_reduced_floats(extent_of(own)) * (int64_t)sizeof(float));
    const tlrs_status status =
        tlrs_reduced_adopt(slice, &own->matrix, is_real(own), own->request.source_trace, err);
    clear(own);
    return status;
}

static void stage_all(void *state) {
    tlrs_reducer *reducer = state;
    tlrs_error ignored;
    for (field_state *own = reducer->fields; own < reducer->fields + TLRS_MDD_FIELDS; own++)
        if (own->index >= 0 && !own->staged)
            own->staged = convert(own, own->staging, &ignored) == TLRS_OK;
}

void tlrs_reducer_look_ahead(tlrs_reducer *reducer, const int64_t next[TLRS_MDD_FIELDS]) {
    tlrs_error ignored;
    tlrs_background_wait(reducer->background);
    for (int field = 0; field < TLRS_MDD_FIELDS; field++)
        if (reducer->fields[field].staging && next[field] >= 0)
            read_slice(reducer, &reducer->fields[field], next[field], &ignored);
    if (tlrs_has_own_memory(reducer->device))
        tlrs_background_start(reducer->background, stage_all, reducer);
}
