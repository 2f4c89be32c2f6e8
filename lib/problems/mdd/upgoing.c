#include "problems/mdd/upgoing.h"

#include "io/text/number_list.h"
#include "run/gather_source.h"

#include <complex.h>
#include <string.h>

enum { INSIDE, OUTSIDE }; /* the band of the down-going field */

/* The slices of an up-going kernel, applied to unit vectors. */
typedef struct {
    tlrs_packed packed;
    tlrs_product product;
    float *row_gain; /* on the device, for each slice */
} column_picker;

struct tlrs_upgoing {
    tlrs_file_kind kind;
    const tlrs_kernel *down;
    const char *name;
    tlrs_stations virtual_sources;
    int64_t *column; /* the file's receiver or gather for each of them */
    const tlrs_job *job;
    const tlrs_space *space; /* of the spectra that are loaded */

    const tlrs_survey *survey; /* slices and kernels */
    tlrs_survey_map map;
    /* Their slice at each frequency of this rank's, or -1, and then its share of those beyond the
     * down-going field's band. */
    int64_t *indices, counts[2];
    tlrs_slice_reader *slices;
    tlrs_c32 *columns;
    tlrs_prefetch prefetch;
    float *spectrum, *waiting; /* The second holds the next batch, if there is memory for that. */
    double *energies;          /* of the batch being read, [inside, outside][width] */
    tlrs_kernel kernel;
    column_picker pickers[2];
    float *outside_blocks[2];

    tlrs_gather_source gathers;
    tlrs_gather_loader loader;
    tlrs_span samples;
    tlrs_transform *transform;
};

/* Whether gathers that do not fit the kernel's sources have a trace for each of its receivers. */
static bool exchanged(tlrs_pool *pool, const tlrs_upgoing *up) {
    const tlrs_survey *down = &up->down->survey;
    const tlrs_gather_axes *axes = up->gathers.axes;
    tlrs_error ignored;
    int64_t *index;
    return axes &&
           tlrs_stations_match(pool, &down->sources, "", &axes->traces, "", "", &index, &ignored) ==
               TLRS_EDATA &&
           tlrs_stations_match(pool, &down->receivers, "", &axes->traces, "", "", &index,
                               &ignored) == TLRS_OK;
}

static tlrs_status open_gathers(tlrs_pool *pool, tlrs_upgoing *up, tlrs_names paths,
                                tlrs_error *err) {
    const tlrs_status status = tlrs_gather_source_open(pool, (tlrs_gathers){.files = paths},
                                                       up->down, TLRS_SOURCES, &up->gathers, err);
    if (status == TLRS_EDATA && exchanged(pool, up))
        return TLRS_FAIL(
            err, status,
            "%s: its traces lie at the receivers of %s, not at its sources; give seis-import "
            "{gather-by} receiver, for these gathers if they are shots, or for the "
            "down-going field if it came from marchenko-invert",
            up->name, up->down->name);
    TLRS_TRY(status);
    const double first = up->gathers.axes->start_time / up->down->survey.sampling.dt;
    if (fabs(first - round(first)) > 0.01)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: starts at %g s, between the samples of %s; resample it to whole multiples of dt",
            up->name, up->gathers.axes->start_time, up->down->name);
    up->samples = (tlrs_span){llround(first), up->gathers.axes->sample_count};
    return TLRS_OK;
}

static tlrs_status open_frequencies(tlrs_pool *pool, const tlrs_context *context, tlrs_upgoing *up,
                                    tlrs_names paths, const tlrs_slice_dialect *dialect,
                                    tlrs_error *err) {
    const tlrs_survey *down = &up->down->survey;
    if (up->kind == TLRS_FILE_KERNEL)
        TLRS_TRY(tlrs_kernel_open(pool, paths, false, &up->kernel, err));
    else
        TLRS_TRY(tlrs_slice_reader_open_as(pool, context, paths, dialect, &up->slices, err));
    up->survey = up->slices ? tlrs_slice_reader_survey(up->slices) : &up->kernel.survey;
    TLRS_TRY(tlrs_survey_match(pool, down, up->down->name, up->survey, up->name, &up->map, err));
    int64_t missing = 0;
    for (int64_t i = 0; i < down->bin_count; i++)
        missing += tlrs_survey_find_bin(up->survey, down->bins[i]) < 0;
    if (missing == down->bin_count)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has no frequency in common with %s; give both for the same band",
                         up->name, up->down->name);
    if (missing > 0)
        tlrs_warn(context,
                  "%s: lacks %lld of the frequencies of %s, which count as zero; give all of its "
                  "files, or compress the same band",
                  up->name, (long long)missing, up->down->name);
    return TLRS_OK;
}

static tlrs_status find_gather(const tlrs_upgoing *up, int64_t receiver, double tolerance,
                               int64_t *found, tlrs_error *err) {
    const tlrs_stations *gathers = &up->gathers.axes->gathers;
    const double *at = up->down->survey.receivers.xyz + 3 * receiver;
    int64_t count = 0;
    for (int64_t g = 0; g < gathers->count; g++) {
        const double *xyz = gathers->xyz + 3 * g, dx = xyz[0] - at[0], dy = xyz[1] - at[1],
                     dz = xyz[2] - at[2];
        if (dx * dx + dy * dy + dz * dz <= tolerance * tolerance) *found = g, count++;
    }
    if (count == 1) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: has %s gather at receiver %lld (%g, %g, %g); list other receivers, or "
                     "leave out {virtual-sources} to take every gather",
                     up->name, count ? "more than one" : "no", (long long)receiver, at[0], at[1],
                     at[2]);
}

static tlrs_status choose_virtual_sources(tlrs_pool *pool, tlrs_upgoing *up, const char *list,
                                          tlrs_error *err) {
    const tlrs_stations *receivers = &up->down->survey.receivers;
    if (up->kind == TLRS_FILE_GATHERS && !list) {
        up->virtual_sources = up->gathers.axes->gathers;
        return TLRS_OK;
    }
    double spacing = 0;
    tlrs_number_list listed;
    TLRS_TRY(tlrs_number_list_parse(pool, tlrs_spell("{virtual-sources}").text, list,
                                    receivers->count, &listed, err));
    up->column = listed.items;
    up->virtual_sources.count = listed.count;
    if (up->kind == TLRS_FILE_GATHERS) TLRS_TRY(tlrs_stations_spacing(receivers, &spacing, err));
    TLRS_ALLOC(pool, up->virtual_sources.xyz, 3 * up->virtual_sources.count, err);
    for (int64_t i = 0; i < up->virtual_sources.count; i++) {
        const int64_t receiver = up->column[i];
        memcpy(up->virtual_sources.xyz + 3 * i, receivers->xyz + 3 * receiver, 3 * sizeof(double));
        if (up->kind == TLRS_FILE_GATHERS)
            TLRS_TRY(find_gather(up, receiver, fmax(0.1 * spacing, 5e-3), &up->column[i], err));
        else
            up->column[i] = up->map.receivers[receiver];
    }
    return TLRS_OK;
}

tlrs_status tlrs_upgoing_open(tlrs_pool *pool, const tlrs_context *context, tlrs_names paths,
                              const tlrs_slice_dialect *dialect, const char *list,
                              const tlrs_kernel *down, tlrs_upgoing **up, tlrs_error *err) {
    tlrs_upgoing *made;
    TLRS_ALLOC(pool, made, 1, err);
    *up = made;
    made->down = down;
    made->name = paths.items[0];
    TLRS_TRY(tlrs_file_kind_of(made->name, &made->kind, err));
    TLRS_TRY(made->kind == TLRS_FILE_GATHERS
                 ? open_gathers(pool, made, paths, err)
                 : open_frequencies(pool, context, made, paths, dialect, err));
    return choose_virtual_sources(pool, made, list, err);
}

const tlrs_stations *tlrs_upgoing_virtual_sources(const tlrs_upgoing *up) {
    return &up->virtual_sources;
}

tlrs_upgoing_slices tlrs_upgoing_as_slices(const tlrs_upgoing *up) {
    return (tlrs_upgoing_slices){up->survey, up->slices,
                                 up->kind == TLRS_FILE_KERNEL ? &up->kernel : NULL, up->map.sources,
                                 up->column};
}

double tlrs_upgoing_kernel_bytes(const tlrs_upgoing *up) {
    double bytes = 0;
    for (int64_t i = 0; i < up->kernel.survey.bin_count; i++)
        bytes += (double)tlrs_pack_estimate(&up->kernel, i);
    return bytes;
}

static tlrs_status load_picker(tlrs_pool *pool, const tlrs_upgoing *up, tlrs_job *job,
                               const int64_t *slices, int64_t count, column_picker *picker,
                               tlrs_error *err) {
    int64_t *source_trace;
    float *gain;
    TLRS_ALLOC(pool, source_trace, up->survey->sources.count, err);
    for (int64_t s = 0; s < up->survey->sources.count; s++) source_trace[up->map.sources[s]] = s;
    const tlrs_pack_request request = {
        .kernel = &up->kernel,
        .count = count,
        .slices = slices,
        .trace = {source_trace, NULL},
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

tlrs_status tlrs_upgoing_assign(tlrs_pool *pool, tlrs_upgoing *up, tlrs_job *job, tlrs_error *err) {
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
    for (int part = INSIDE; up->kind == TLRS_FILE_KERNEL && part <= OUTSIDE; part++)
        TLRS_TRY(load_picker(pool, up, job, part == INSIDE ? up->indices : beyond, up->counts[part],
                             &up->pickers[part], err));
    return TLRS_OK;
}

/* Reads one slice's columns, adds their energy, and stores them unless `plane` is NULL. */
static tlrs_status read_slice(const tlrs_upgoing *up, int64_t index, tlrs_span batch, float *plane,
                              double *energy, tlrs_error *err) {
    const tlrs_sampling *sampling = &up->survey->sampling;
    const int64_t sources = up->survey->sources.count, width = up->job->width,
                  bin = up->survey->bins[index];
    const float real_gain = (float)tlrs_transform_gain(sampling, bin),
                imaginary_gain = tlrs_bin_is_real(sampling, bin) ? 0 : real_gain;
    TLRS_TRY(tlrs_slice_reader_read_columns(up->slices, index, up->column + batch.first,
                                            batch.count, up->columns, err));
    for (int64_t s = 0; s < sources; s++)
        for (int64_t c = 0; c < batch.count; c++) {
            const tlrs_c32 value = up->columns[up->map.sources[s] * batch.count + c];
            const float real = real_gain * crealf(value),
                        imaginary = imaginary_gain * cimagf(value);
            energy[c] += (double)real * real + (double)imaginary * imaginary;
            if (plane) plane[s * width + c] = real, plane[(sources + s) * width + c] = imaginary;
        }
    return TLRS_OK;
}

static tlrs_status read_slices(void *state, tlrs_span batch, tlrs_span pieces, tlrs_error *err) {
    const tlrs_upgoing *up = state;
    const int64_t width = up->job->width, size = 2 * up->survey->sources.count * width;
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
                              const tlrs_space *space, tlrs_error *err) {
    const int64_t width = job->width;
    up->space = space;
    if (up->kind == TLRS_FILE_GATHERS) {
        TLRS_TRY(
            tlrs_gather_loader_make(pool, job, &up->gathers, width, up->column, &up->loader, err));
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

static tlrs_status load_slices(tlrs_upgoing *up, float *spectrum, double *const energy[2],
                               tlrs_error *err) {
    const tlrs_job *job = up->job;
    const tlrs_span next = tlrs_job_next_batch(job);
    const int64_t pieces = up->counts[INSIDE] + up->counts[OUTSIDE];
    up->spectrum = spectrum;
    TLRS_TRY(tlrs_job_agree(
        job, tlrs_prefetch_take(&up->prefetch, tlrs_job_batch(job), pieces, err), err));
    if (up->waiting)
        tlrs_device_transfer(job->device, spectrum, up->waiting,
                             tlrs_space_size(up->space) * (int64_t)sizeof *spectrum);
    for (int part = INSIDE; part <= OUTSIDE; part++) {
        memcpy(energy[part], up->energies + part * job->width,
               (size_t)job->width * sizeof *up->energies);
        tlrs_ranks_sum(up->space->ranks, energy[part], job->width);
    }
    if (up->waiting && next.count > 0) tlrs_prefetch_expect(&up->prefetch, next, pieces);
    return TLRS_OK;
}

static void pick_columns(const tlrs_upgoing *up, const column_picker *picker, float *units,
                         float *spectrum, double *energy) {
    const tlrs_job *job = up->job;
    tlrs_device *device = job->device;
    const tlrs_span batch = tlrs_job_batch(job);
    const int64_t slices = picker->packed.slice_count, value = sizeof(float),
                  slice_bytes = 2 * up->survey->receivers.count * job->width * value;
    const tlrs_block picked =
        tlrs_block_on(tlrs_block_in(up->space, spectrum), (tlrs_span){0, 2 * slices});
    device->ops->zero(device, units, slices * slice_bytes);
    device->ops->zero(device, spectrum, 2 * slices * up->space->traces * job->width * value);
    for (int64_t c = 0; c < batch.count; c++)
        device->ops->copy_rows(device, units + up->column[batch.first + c] * job->width + c,
                               slice_bytes, picker->row_gain, value, value, slices);
    picker->product.apply(&picker->product, TLRS_FORWARD, units, spectrum);
    tlrs_block_dot(up->space, picked, picked, energy);
}

static tlrs_status load_gathers(tlrs_upgoing *up, tlrs_block spectrum, double *const energy[2],
                                tlrs_error *err) {
    TLRS_TRY(tlrs_gather_loader_next(&up->loader, up->job, err));
    tlrs_transform_to_spectrum(up->transform, up->samples, up->loader.block.values,
                               spectrum.values);
    tlrs_block_dot(up->space, spectrum, spectrum, energy[INSIDE]);
    tlrs_block_dot(&up->loader.space, up->loader.block, up->loader.block, energy[OUTSIDE]);
    for (int64_t c = 0; c < up->job->width; c++)
        energy[OUTSIDE][c] = fmax(0, energy[OUTSIDE][c] - energy[INSIDE][c]);
    return TLRS_OK;
}

tlrs_status tlrs_upgoing_load(tlrs_upgoing *up, tlrs_block spectrum, float *spare, double *scales,
                              double *outside, tlrs_error *err) {
    static const double zeros[TLRS_WIDEST_BLOCK];
    double inside[TLRS_WIDEST_BLOCK],
        factors[TLRS_WIDEST_BLOCK], *const energy[] = {inside, outside};
    if (up->kind == TLRS_FILE_KERNEL) {
        pick_columns(up, &up->pickers[INSIDE], spare, spectrum.values, inside);
        pick_columns(up, &up->pickers[OUTSIDE], up->outside_blocks[TLRS_RECEIVERS],
                     up->outside_blocks[TLRS_SOURCES], outside);
    } else {
        TLRS_TRY(up->kind == TLRS_FILE_SLICES ? load_slices(up, spectrum.values, energy, err)
                                              : load_gathers(up, spectrum, energy, err));
    }
    const double unit = up->kind == TLRS_FILE_KERNEL ? tlrs_pack_unit(&up->kernel, false) : 1;
    for (int64_t c = 0; c < up->job->width; c++) {
        const double all = inside[c] + outside[c],
                     stored = up->kind == TLRS_FILE_GATHERS ? up->loader.scales[c] : unit;
        factors[c] = fmin(1e38, tlrs_ratio(1, sqrt(all)));
        outside[c] = tlrs_ratio(outside[c], all);
        /* Without data, the kernel's norm is a likely size from which to choose the output's type.
         */
        scales[c] = all > 0 ? stored / factors[c] : up->down->norm;
    }
    tlrs_block_combine(up->space, factors, spectrum, zeros, spectrum, NULL);
    return TLRS_OK;
}
