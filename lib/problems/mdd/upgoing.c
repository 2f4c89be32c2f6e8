#include "problems/mdd/upgoing.h"

#include "io/text/number_list.h"
#include "run/gather_input.h"

#include <complex.h>
#include <string.h>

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
    double *scalars; /* on the device, [2][width] */

    const tlrs_survey *survey; /* slices and kernels */
    tlrs_survey_map map;
    /* Their slice at each frequency of this rank's, or -1; behind those, its share of the others.
     */
    int64_t *inside, *beyond, beyond_count;
    tlrs_slice_reader *slices;
    tlrs_c32 *columns;
    tlrs_inbox *inbox;
    double *energies; /* of the batch in the inbox, [inside, outside][width] */
    tlrs_kernel kernel;
    column_picker pickers[2]; /* inside and outside the band */
    float *beyond_blocks[2];

    tlrs_gather_input gathers;
    tlrs_gather_loader loader;
    tlrs_span samples;
    tlrs_transform *transform;
    float *time;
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
    const tlrs_status status =
        tlrs_gather_input_open(pool, paths, up->down, TLRS_SOURCES, &up->gathers, err);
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

void tlrs_upgoing_add_needs(const tlrs_upgoing *up, tlrs_job_needs *needs) {
    const tlrs_survey *down = &up->down->survey;
    if (up->kind == TLRS_FILE_SLICES) needs->input.spectrum_traces += down->sources.count;
    if (up->kind == TLRS_FILE_GATHERS) tlrs_gather_input_add_needs(&up->gathers, needs);
    needs->device.time_samples += up->samples.count * down->sources.count;
    for (int64_t i = 0; i < up->kernel.survey.bin_count; i++) {
        needs->other_kernel_bytes += tlrs_pack_estimate(&up->kernel, i);
        if (tlrs_survey_find_bin(down, up->kernel.survey.bins[i]) < 0)
            needs->device.time_samples += 2 * (down->sources.count + down->receivers.count);
    }
}

static tlrs_status make_picker(tlrs_pool *pool, const tlrs_upgoing *up, int64_t *slices,
                               int64_t count, column_picker *picker, tlrs_error *err) {
    const tlrs_job *job = up->job;
    int64_t *source_trace;
    TLRS_ALLOC(pool, source_trace, up->survey->sources.count, err);
    for (int64_t s = 0; s < up->survey->sources.count; s++) source_trace[up->map.sources[s]] = s;
    const tlrs_pack_request request = {
        .kernel = &up->kernel,
        .count = count,
        .slices = slices,
        .trace = {source_trace, NULL},
        .spare_accuracy = fmin(TLRS_NEARLY_EXACT, tlrs_spare_accuracy(&up->kernel)),
        .device_budget = job->other_kernel_budget};
    TLRS_TRY(tlrs_pack(pool, job->device, &request, &picker->packed, err));
    TLRS_ALLOC(pool, picker->row_gain, count, err);
    for (int64_t i = 0; i < count; i++)
        if (slices[i] >= 0)
            picker->row_gain[i] =
                (float)tlrs_transform_gain(&up->survey->sampling, up->survey->bins[slices[i]]);
    picker->row_gain =
        tlrs_device_clone(pool, job->device, picker->row_gain, count * (int64_t)sizeof(float), err);
    return picker->row_gain
               ? tlrs_product_make(pool, &picker->packed, job->width, &picker->product, err)
               : TLRS_ENOMEM;
}

static tlrs_status prepare_kernel(tlrs_pool *pool, tlrs_upgoing *up, tlrs_error *err) {
    const tlrs_job *job = up->job;
    TLRS_TRY(make_picker(pool, up, up->inside, job->slices.count, &up->pickers[0], err));
    TLRS_TRY(make_picker(pool, up, up->beyond, up->beyond_count, &up->pickers[1], err));
    for (int side = 0; side < 2; side++)
        TLRS_DEVICE_ALLOC(pool, job->device, up->beyond_blocks[side],
                          2 * up->beyond_count * job->packed.trace_count[side] * job->width, err);
    return TLRS_OK;
}

tlrs_status tlrs_upgoing_prepare(tlrs_pool *pool, tlrs_upgoing *up, const tlrs_job *job,
                                 tlrs_error *err) {
    const int64_t sources = up->down->survey.sources.count;
    up->job = job;
    TLRS_DEVICE_ALLOC(pool, job->device, up->scalars, 2 * job->width, err);
    if (up->kind == TLRS_FILE_GATHERS) {
        TLRS_DEVICE_ALLOC(pool, job->device, up->time,
                          up->samples.count * tlrs_job_traces(job, sources).count * job->width,
                          err);
        TLRS_TRY(tlrs_gather_loader_make(pool, &up->gathers, job, up->column, &up->loader, err));
        return tlrs_job_transform(pool, job, sources, job->width, up->samples.count,
                                  up->samples.count, &up->transform, err);
    }
    TLRS_ALLOC(pool, up->inside, job->slices.count + up->survey->bin_count, err);
    for (int64_t i = 0; i < job->slices.count; i++)
        up->inside[i] = tlrs_survey_find_bin(up->survey, tlrs_job_bin(job, i));
    up->beyond = up->inside + job->slices.count;
    for (int64_t i = 0, seen = 0; i < up->survey->bin_count; i++)
        if (tlrs_survey_find_bin(&up->down->survey, up->survey->bins[i]) < 0 &&
            tlrs_zigzag(seen++, job->group.size) == job->group.rank)
            up->beyond[up->beyond_count++] = i;
    if (up->kind == TLRS_FILE_KERNEL) return prepare_kernel(pool, up, err);
    TLRS_ALLOC(pool, up->columns, sources * job->width, err);
    TLRS_ALLOC(pool, up->energies, 2 * job->width, err);
    return tlrs_job_inbox(pool, job, tlrs_job_spectrum_rows(job, sources), 2 * sources * job->width,
                          &up->inbox, err);
}

/* Adds each column's energy to energy[], on this rank only. */
static void add_energy(const tlrs_upgoing *up, const float *block, int64_t rows, double *energy) {
    tlrs_device *device = up->job->device;
    double sums[TLRS_WIDEST_BLOCK];
    tlrs_device_dot(device, rows, up->job->width, block, block, up->scalars);
    tlrs_device_transfer(device, sums, up->scalars, up->job->width * (int64_t)sizeof *sums);
    for (int64_t column = 0; column < up->job->width; column++) energy[column] += sums[column];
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

/* The order's extras are the slices beyond the band. */
static tlrs_status fill_plane(const tlrs_order *order, int64_t position, float *plane,
                              tlrs_error *err) {
    const tlrs_upgoing *up = order->state;
    const int64_t width = up->job->width,
                  index = plane ? up->inside[position] : up->beyond[order->extras + position];
    if (plane && (index < 0 || order->batch.count < width))
        memset(plane, 0, (size_t)order->piece_size * sizeof *plane);
    if (index < 0 || order->batch.count == 0) return TLRS_OK;
    return read_slice(up, index, order->batch, plane, up->energies + (plane ? 0 : width), err);
}

static tlrs_order order_of(tlrs_upgoing *up, tlrs_span batch) {
    return (tlrs_order){.fill = fill_plane,
                        .state = up,
                        .batch = batch,
                        .pieces = up->job->slices.count,
                        .piece_size = 2 * up->survey->sources.count * up->job->width,
                        .extras = up->beyond_count};
}

static tlrs_status load_slices(tlrs_upgoing *up, float *spectrum, double *inside, double *outside,
                               tlrs_error *err) {
    const tlrs_job *job = up->job;
    const tlrs_order now = order_of(up, tlrs_job_batch(job)),
                     next = order_of(up, tlrs_job_next_batch(job));
    const size_t bytes = (size_t)job->width * sizeof *up->energies;
    TLRS_TRY(tlrs_inbox_take(up->inbox, &now, spectrum, err));
    memcpy(inside, up->energies, bytes);
    memcpy(outside, up->energies + job->width, bytes);
    memset(up->energies, 0, 2 * bytes);
    if (next.batch.count > 0) tlrs_inbox_expect(up->inbox, &next);
    return TLRS_OK;
}

static void pick_columns(const tlrs_upgoing *up, const column_picker *picker, float *units,
                         float *spectrum, double *energy) {
    const tlrs_job *job = up->job;
    tlrs_device *device = job->device;
    const tlrs_span batch = tlrs_job_batch(job);
    const int64_t slices = picker->packed.slice_count,
                  rows = 2 * slices * up->survey->sources.count, value = sizeof(float);
    const int64_t slice_bytes = 2 * up->survey->receivers.count * job->width * value;
    device->ops->zero(device, units, slices * slice_bytes);
    device->ops->zero(device, spectrum, rows * job->width * value);
    for (int64_t c = 0; c < batch.count; c++)
        device->ops->copy_rows(device, units + up->column[batch.first + c] * job->width + c,
                               slice_bytes, picker->row_gain, value, value, slices);
    picker->product.apply(&picker->product, TLRS_FORWARD, units, spectrum);
    add_energy(up, spectrum, rows, energy);
}

static tlrs_status load_gathers(tlrs_upgoing *up, float *spectrum, double *scales, double *inside,
                                double *outside, tlrs_error *err) {
    const tlrs_job *job = up->job;
    const int64_t sources = up->down->survey.sources.count;
    TLRS_TRY(
        tlrs_agree(&job->group, tlrs_gather_loader_load(&up->loader, up->time, scales, err), err));
    tlrs_transform_to_spectrum(up->transform, up->samples, up->time, spectrum);
    add_energy(up, spectrum, tlrs_job_spectrum_rows(job, sources), inside);
    add_energy(up, up->time, up->samples.count * tlrs_job_traces(job, sources).count, outside);
    for (int64_t column = 0; column < job->width; column++) outside[column] -= inside[column];
    return TLRS_OK;
}

tlrs_status tlrs_upgoing_load(tlrs_upgoing *up, float *spectrum, float *spare, double *scales,
                              double *outside, tlrs_error *err) {
    const tlrs_job *job = up->job;
    const int64_t width = job->width;
    double inside[TLRS_WIDEST_BLOCK] = {0}, coefficients[2 * TLRS_WIDEST_BLOCK] = {0};
    for (int64_t c = 0; c < width; c++)
        outside[c] = 0,
        scales[c] = up->kind == TLRS_FILE_KERNEL ? tlrs_pack_unit(&up->kernel, false) : 1;
    tlrs_status status = TLRS_OK;
    if (up->kind == TLRS_FILE_SLICES) status = load_slices(up, spectrum, inside, outside, err);
    if (up->kind == TLRS_FILE_GATHERS)
        status = load_gathers(up, spectrum, scales, inside, outside, err);
    if (up->kind == TLRS_FILE_KERNEL) {
        pick_columns(up, &up->pickers[0], spare, spectrum, inside);
        pick_columns(up, &up->pickers[1], up->beyond_blocks[TLRS_RECEIVERS],
                     up->beyond_blocks[TLRS_SOURCES], outside);
    }
    TLRS_TRY(tlrs_job_agree(job, status, err));
    tlrs_ranks_sum(&job->group, inside, width);
    tlrs_ranks_sum(&job->group, outside, width);
    for (int64_t c = 0; c < width; c++) {
        const double energy = inside[c] + fmax(0, outside[c]);
        coefficients[c] = fmin(1e38, tlrs_ratio(1, sqrt(energy)));
        outside[c] = tlrs_ratio(fmax(0, outside[c]), energy);
        scales[c] = energy > 0 ? scales[c] / coefficients[c]
                               : up->down->norm; /* a likely size, for the output's type */
    }
    tlrs_device_transfer(job->device, up->scalars, coefficients,
                         2 * width * (int64_t)sizeof *coefficients);
    tlrs_device_combine(job->device, tlrs_job_spectrum_rows(job, up->down->survey.sources.count),
                        width, up->scalars, spectrum, up->scalars + width, spectrum, NULL);
    return TLRS_OK;
}
