/* Loads batches of the up-going field as spectra. */
#include "operator/trace_weights.h"
#include "problems/mdd/upgoing_state.h"

#include <complex.h>
#include <string.h>

double tlrs_upgoing_kernel_bytes(const tlrs_upgoing *up) {
    double bytes = 0;
    for (int64_t i = 0; i < up->kernel.survey.bin_count; i++)
        bytes += (double)tlrs_pack_estimate(&up->kernel, i);
    return bytes;
}

static tlrs_status load_picker(tlrs_pool *pool, const tlrs_upgoing *up, tlrs_job *job,
                               const int64_t *slices, int64_t count, const bool *live,
                               column_picker *picker, tlrs_error *err) {
    int64_t *source_trace;
    float *gain;
    TLRS_ALLOC(pool, source_trace, up->survey->sources.count, err);
    for (int64_t s = 0; s < up->survey->sources.count; s++) source_trace[up->map.sources[s]] = s;
    const double *weights;
    TLRS_TRY(tlrs_upgoing_reorder(pool, up, up->source_weights, &weights, err));
    const tlrs_pack_request request = {
        .kernel = &up->kernel,
        .count = count,
        .slices = slices,
        .trace = {source_trace, NULL},
        .source_weights = weights,
        .live_receivers = live,
        .spare_accuracy = fmin(TLRS_NEARLY_EXACT, tlrs_spare_accuracy(&up->kernel))};
    TLRS_TRY(tlrs_job_load(pool, job, request, &picker->packed, err));
    TLRS_ALLOC(pool, gain, count, err);
    for (int64_t i = 0; i < count; i++)
        if (slices[i] >= 0)
            gain[i] =
                (float)tlrs_transform_gain(&up->survey->sampling, up->survey->bins[slices[i]]);
    picker->row_gain =
        tlrs_device_clone(pool, job->device, gain, count * (int64_t)sizeof *gain, err);
    return picker->row_gain ? TLRS_OK : TLRS_ENOMEM;
}

tlrs_status tlrs_upgoing_assign(tlrs_pool *pool, tlrs_upgoing *up, tlrs_job *job, bool only_listed,
                                tlrs_error *err) {
    const tlrs_survey *down = &up->down->survey;
    const tlrs_ranks *group = &job->loaded.group;
    up->job = job;
    if (up->kind == TLRS_FILE_GATHERS) return TLRS_OK;
    up->counts[INSIDE] = job->loaded.packed.slice_count;
    TLRS_ALLOC(pool, up->indices, up->counts[INSIDE] + up->survey->bin_count, err);
    for (int64_t i = 0; i < up->counts[INSIDE]; i++)
        up->indices[i] = tlrs_survey_find_bin(up->survey, down->bins[job->loaded.slices[i]]);
    int64_t *beyond = up->indices + up->counts[INSIDE];
    for (int64_t i = 0, seen = 0; i < up->survey->bin_count; i++)
        if (tlrs_survey_find_bin(down, up->survey->bins[i]) < 0 &&
            tlrs_zigzag(seen++, group->size) == group->rank)
            beyond[up->counts[OUTSIDE]++] = i;
    bool *live = NULL;
    if (only_listed) TLRS_ALLOC(pool, live, up->survey->receivers.count, err);
    for (int64_t i = 0; live && i < up->listed.stations.count; i++)
        live[up->listed.column[i]] = true;
    for (int part = INSIDE; up->kind == TLRS_FILE_KERNEL && part <= OUTSIDE; part++)
        TLRS_TRY(load_picker(pool, up, job, part == INSIDE ? up->indices : beyond, up->counts[part],
                             live, &up->pickers[part], err));
    return TLRS_OK;
}

/* Reads one slice's columns, adds their energy, and stores them unless `plane` is NULL. */
static tlrs_status read_slice(const tlrs_upgoing *up, int64_t index, tlrs_span batch, float *plane,
                              double *energy, tlrs_error *err) {
    const tlrs_sampling *sampling = &up->survey->sampling;
    const int64_t sources = up->survey->sources.count, width = up->space->width,
                  bin = up->survey->bins[index];
    const float gain = (float)tlrs_transform_gain(sampling, bin);
    TLRS_TRY(tlrs_upgoing_read(up, index, up->column + batch.first, batch.count, up->source_weights,
                               up->columns, err));
    for (int64_t s = 0; s < sources; s++)
        for (int64_t c = 0; c < batch.count; c++) {
            const tlrs_c32 value = up->columns[up->map.sources[s] * batch.count + c];
            const float real = gain * crealf(value), imaginary = gain * cimagf(value);
            energy[c] += (double)real * real + (double)imaginary * imaginary;
            if (plane) plane[s * width + c] = real, plane[(sources + s) * width + c] = imaginary;
        }
    return TLRS_OK;
}

static tlrs_status read_slices(void *state, tlrs_span batch, tlrs_span pieces, tlrs_error *err) {
    const tlrs_upgoing *up = state;
    const int64_t width = up->space->width, size = 2 * up->survey->sources.count * width;
    if (pieces.first == 0) memset(up->energies, 0, 2 * (size_t)width * sizeof *up->energies);
    for (int64_t i = pieces.first; i < pieces.first + pieces.count; i++) {
        const bool inside = i < up->counts[INSIDE],
                   present = up->indices[i] >= 0 && batch.count > 0;
        float *place = inside ? (up->waiting ? up->waiting : up->spectrum) + i * size : NULL,
              *plane = inside ? tlrs_prefetch_buffer(&up->prefetch, place) : NULL;
        if (inside && (!present || batch.count < width))
            memset(plane, 0, (size_t)size * sizeof *plane);
        if (present)
            TLRS_TRY(
                read_slice(up, up->indices[i], batch, plane, up->energies + !inside * width, err));
        if (inside) tlrs_prefetch_upload(&up->prefetch, place, size);
    }
    return TLRS_OK;
}

tlrs_status tlrs_upgoing_make(tlrs_pool *pool, tlrs_upgoing *up, tlrs_job *job,
                              const tlrs_virtual_sources *items, const tlrs_space *space,
                              tlrs_error *err) {
    const int64_t width = space->width;
    up->column = items->column;
    up->space = space;
    if (up->kind == TLRS_FILE_GATHERS) {
        TLRS_TRY(
            tlrs_gather_loader_make(pool, job, &up->gathers, width, up->column, &up->loader, err));
        if (up->source_weights) {
            up->weighting = tlrs_op_trace_weights(pool, &up->loader.space,
                                                  up->source_weights + up->loader.traces.first);
            TLRS_TRY(tlrs_op_check(up->weighting, err));
        }
        return tlrs_kernel_transform(pool, &job->loaded, TLRS_SOURCES, width, up->samples.count,
                                     up->samples.count, &up->transform, err);
    }
    if (up->kind == TLRS_FILE_SLICES) {
        up->prefetch = (tlrs_prefetch){.read = read_slices, .state = up, .grain = 1};
        up->waiting = NULL;
        if (tlrs_job_grant_prefetch(job, tlrs_space_size(space)))
            TLRS_DEVICE_ALLOC(pool, job->device, up->waiting, tlrs_space_size(space), err);
        TLRS_RESERVE(pool, up->columns, space->traces * width, err);
        TLRS_ALLOC(pool, up->energies, 2 * width, err);
        return tlrs_prefetch_make(pool, job, 2 * space->traces * width, &up->prefetch, err);
    }
    for (int side = 0; side < 2; side++)
        TLRS_DEVICE_ALLOC(pool, job->device, up->outside_blocks[side],
                          2 * up->counts[OUTSIDE] * job->loaded.packed.trace_count[side] * width,
                          err);
    for (column_picker *picker = up->pickers; picker < up->pickers + 2; picker++)
        TLRS_TRY(tlrs_product_make(pool, &picker->packed, width, &picker->product, err));
    return TLRS_OK;
}

static tlrs_status load_slices(tlrs_upgoing *up, const tlrs_span batches[2], float *spectrum,
                               double *const energy[2], tlrs_error *err) {
    const tlrs_job *job = up->job;
    const tlrs_span next = batches[1];
    const int64_t pieces = up->counts[INSIDE] + up->counts[OUTSIDE];
    up->spectrum = spectrum;
    TLRS_TRY(tlrs_job_agree(job, tlrs_prefetch_take(&up->prefetch, batches[0], pieces, err), err));
    if (up->waiting)
        tlrs_device_transfer(job->device, spectrum, up->waiting,
                             tlrs_space_size(up->space) * (int64_t)sizeof *spectrum);
    for (int part = INSIDE; part <= OUTSIDE; part++) {
        memcpy(energy[part], up->energies + part * up->space->width,
               (size_t)up->space->width * sizeof *up->energies);
        tlrs_ranks_sum(up->space->ranks, energy[part], up->space->width);
    }
    if (up->waiting && next.count > 0) tlrs_prefetch_expect(&up->prefetch, next, pieces);
    return TLRS_OK;
}

static void pick_columns(const tlrs_upgoing *up, const column_picker *picker, tlrs_span batch,
                         float *units, float *spectrum, double *energy) {
    tlrs_device *device = up->job->device;
    const int64_t slices = picker->packed.slice_count, value = sizeof(float),
                  slice_bytes = 2 * up->survey->receivers.count * up->space->width * value;
    const tlrs_block picked =
        tlrs_block_on(tlrs_block_in(up->space, spectrum), (tlrs_span){0, 2 * slices});
    device->ops->zero(device, units, slices * slice_bytes);
    device->ops->zero(device, spectrum, 2 * slices * up->space->traces * up->space->width * value);
    for (int64_t c = 0; c < batch.count; c++)
        device->ops->copy_rows(device, units + up->column[batch.first + c] * up->space->width + c,
                               slice_bytes, picker->row_gain, value, value, slices);
    picker->product.apply(&picker->product, TLRS_FORWARD, units, spectrum);
    tlrs_block_dot(up->space, picked, picked, energy);
}

static tlrs_status load_gathers(tlrs_upgoing *up, const tlrs_span batches[2], tlrs_block spectrum,
                                double *const energy[2], tlrs_error *err) {
    TLRS_TRY(tlrs_job_agree(
        up->job, tlrs_gather_loader_load(&up->loader, batches[0], batches[1], err), err));
    if (up->weighting) tlrs_op_apply(up->weighting, up->loader.block, up->loader.block);
    tlrs_transform_to_spectrum(up->transform, up->samples, up->loader.block.values,
                               spectrum.values);
    tlrs_block_dot(up->space, spectrum, spectrum, energy[INSIDE]);
    tlrs_block_dot(&up->loader.space, up->loader.block, up->loader.block, energy[OUTSIDE]);
    for (int64_t c = 0; c < up->space->width; c++)
        energy[OUTSIDE][c] = fmax(0, energy[OUTSIDE][c] - energy[INSIDE][c]);
    return TLRS_OK;
}

tlrs_status tlrs_upgoing_load(tlrs_upgoing *up, const tlrs_span batches[2], tlrs_block spectrum,
                              float *spare, double *scales, double *outside, tlrs_error *err) {
    static const double zeros[TLRS_WIDEST_BLOCK];
    double inside[TLRS_WIDEST_BLOCK],
        factors[TLRS_WIDEST_BLOCK], *const energy[] = {inside, outside};
    if (up->kind == TLRS_FILE_KERNEL) {
        pick_columns(up, &up->pickers[INSIDE], batches[0], spare, spectrum.values, inside);
        pick_columns(up, &up->pickers[OUTSIDE], batches[0], up->outside_blocks[TLRS_RECEIVERS],
                     up->outside_blocks[TLRS_SOURCES], outside);
    } else {
        TLRS_TRY(up->kind == TLRS_FILE_SLICES
                     ? load_slices(up, batches, spectrum.values, energy, err)
                     : load_gathers(up, batches, spectrum, energy, err));
    }
    const double unit = up->kind == TLRS_FILE_KERNEL ? tlrs_pack_unit(&up->kernel, false) : 1;
    for (int64_t c = 0; c < up->space->width; c++) {
        const double all = inside[c] + outside[c],
                     stored = up->kind == TLRS_FILE_GATHERS ? up->loader.scales[c] : unit;
        factors[c] = fmin(1e38, tlrs_ratio(1, sqrt(all)));
        outside[c] = tlrs_ratio(outside[c], all);
        scales[c] = tlrs_ratio(stored, factors[c]);
    }
    tlrs_block_combine(up->space, factors, spectrum, zeros, spectrum, NULL);
    return TLRS_OK;
}
