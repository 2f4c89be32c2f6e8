#include "io/arrays/array_gathers.h"
#include "io/checks.h"
#include "io/hdf5/axes.h"
#include "io/hdf5/gathers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    tlrs_input_name name;
    tlrs_gather_axes axes;
    int64_t first_gather;
    int64_t *trace_order; /* this file's number for each trace; NULL in the first file */
} gather_file;

/* The times that a file may give for each trace. */
enum { TRAVELTIME, DELAY, TIME_KINDS };
static const char *const TIME_NAMES[TIME_KINDS] = {"/traveltime", "/delay"};

/* A gather may be a source's or a receiver's, so those two words tell nothing. */
static const tlrs_axis_role ROLES[] = {
    {"/gather_xyz", " gather "}, {"/trace_xyz", " trace "}, {"/time", " time t twt sample "}};

enum { CACHE_SHARE = 16 }; /* of the free memory */

struct tlrs_gather_reader {
    tlrs_gather_axes axes;
    gather_file *files;
    tlrs_array_gathers *array; /* It takes the place of the handles, where the input is no HDF5. */
    void *values;              /* one gather in the file's order, as floats or doubles */
    /* One file is open at a time, so that there may be thousands. */
    tlrs_pool handles;
    const gather_file *open_file;
    int64_t cache_bytes; /* 0 for the default */
    tlrs_h5_rows data;
    tlrs_h5_rows times[TIME_KINDS]; /* of rank 0 if absent */
};

static void close_handles(void *object) {
    tlrs_gather_reader *reader = object;
    tlrs_pool_release(&reader->handles);
    reader->open_file = NULL;
}

static tlrs_status open_handles(tlrs_gather_reader *reader, const gather_file *file,
                                tlrs_error *err) {
    if (reader->open_file == file) return TLRS_OK;
    close_handles(reader);
    tlrs_h5 *h5;
    TLRS_TRY(tlrs_h5_open(&reader->handles, file->name.path, &h5, err));
    const bool is_kernel = tlrs_h5_kind(h5, NULL) == TLRS_FILE_KERNEL;
    if (is_kernel || (tlrs_h5_has_dataset(h5, "/slices") && !tlrs_h5_has_dataset(h5, "/time")))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s, not gathers; take it back to time with seis-import {to} gathers, "
                         "where {shots} picks some",
                         h5->path, is_kernel ? "is a compressed kernel" : "holds frequency slices");
    const char *name = file->name.dataset ? file->name.dataset : "/data";
    TLRS_TRY(tlrs_h5_open_volume(&reader->handles, h5, name, TLRS_AMPLITUDE, ROLES,
                                 TLRS_MOST_STATIONS, &reader->data, err));
    for (int kind = 0; kind < TIME_KINDS; kind++) {
        reader->times[kind].array.rank = 0;
        if (tlrs_h5_has_dataset(h5, TIME_NAMES[kind]))
            TLRS_TRY(tlrs_h5_rows_open(&reader->handles, h5, TIME_NAMES[kind], TLRS_TIME, 2, ROLES,
                                       reader->data.shape, &reader->times[kind], err));
    }
    reader->open_file = file;
    return TLRS_OK;
}

/* /time, unless only /time_two_sided has the field's length. */
static const char *time_axis_of(tlrs_pool *scratch, const tlrs_h5_rows *data) {
    static const char *const names[] = {"/time", "/time_two_sided"};
    for (int i = 0; i < 2; i++) {
        tlrs_h5_array axis;
        tlrs_error ignored;
        if (tlrs_h5_array_open(scratch, data->array.file, names[i], &axis, &ignored) == TLRS_OK &&
            axis.shape[0] == data->shape[2])
            return names[i];
    }
    return names[0];
}

static tlrs_status read_axes(tlrs_pool *pool, tlrs_gather_reader *reader, tlrs_gather_axes *axes,
                             tlrs_error *err) {
    const tlrs_h5_rows *data = &reader->data;
    const tlrs_h5 *h5 = data->array.file;
    const char *time_axis = time_axis_of(&reader->handles, data);
    double *time;
    axes->sample_count = data->shape[2];
    if (axes->sample_count > TLRS_MOST_SAMPLES)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has %" PRId64 " samples a trace; keep at most %d",
                         h5->path, axes->sample_count, TLRS_MOST_SAMPLES);
    TLRS_TRY(tlrs_h5_read_axis(&reader->handles, h5, time_axis, TLRS_TIME, axes->sample_count,
                               &time, err));
    axes->start_time = time[0];
    if (!tlrs_even_step(time, axes->sample_count, &axes->dt))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: %s does not rise evenly; resample the traces",
                         h5->path, time_axis);
    TLRS_TRY(tlrs_h5_read_stations(pool, h5, "/gather_xyz", data->shape[0], &axes->gathers, err));
    return tlrs_h5_read_stations(pool, h5, "/trace_xyz", data->shape[1], &axes->traces, err);
}

static tlrs_status match_first(tlrs_pool *pool, const gather_file *first, gather_file *file,
                               tlrs_error *err) {
    const tlrs_gather_axes *wanted = &first->axes, *given = &file->axes;
    if (given->sample_count != wanted->sample_count ||
        (wanted->dt > 0 && !tlrs_same_interval(given->dt, wanted->dt)) ||
        fabs(given->start_time - wanted->start_time) > 1e-3 * wanted->dt)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has %" PRId64 " samples of %g s from %g s, but %s has %" PRId64
                         " of %g s from %g s; give gathers on one time axis",
                         file->name.path, given->sample_count, given->dt, given->start_time,
                         first->name.path, wanted->sample_count, wanted->dt, wanted->start_time);
    return tlrs_stations_match(pool, &wanted->traces, first->name.path, &given->traces,
                               file->name.path, "traces", &file->trace_order, err);
}

static tlrs_status join_files(tlrs_pool *pool, tlrs_gather_reader *reader, int64_t file_count,
                              tlrs_error *err) {
    tlrs_gather_axes *axes = &reader->axes;
    *axes = reader->files[0].axes;
    axes->gathers.count = 0;
    for (int64_t i = 0; i < file_count; i++) {
        reader->files[i].first_gather = axes->gathers.count;
        axes->gathers.count += reader->files[i].axes.gathers.count;
    }
    TLRS_ALLOC(pool, axes->gathers.xyz, 3 * axes->gathers.count, err);
    for (const gather_file *file = reader->files; file < reader->files + file_count; file++)
        memcpy(axes->gathers.xyz + 3 * file->first_gather, file->axes.gathers.xyz,
               3 * sizeof(double) * (size_t)file->axes.gathers.count);
    reader->values =
        tlrs_pool_alloc(pool, axes->traces.count * axes->sample_count, sizeof(double), err);
    return reader->values ? TLRS_OK : TLRS_ENOMEM;
}

tlrs_status tlrs_gather_reader_open_array(tlrs_pool *pool, const tlrs_context *context,
                                          const char *input, const tlrs_array_layout *layout,
                                          tlrs_gather_reader **reader, tlrs_error *err) {
    TLRS_ALLOC(pool, *reader, 1, err);
    tlrs_gather_reader *self = *reader;
    TLRS_ALLOC(pool, self->files, 1, err);
    TLRS_ALLOC(pool, self->array, 1, err);
    TLRS_TRY(tlrs_array_gathers_open(pool, context, input, layout, self->array, err));
    *self->files = (gather_file){.name.path = self->array->file->path, .axes = self->array->axes};
    self->open_file = self->files;
    return join_files(pool, self, 1, err);
}

tlrs_status tlrs_gather_reader_open(tlrs_pool *pool, tlrs_names inputs, tlrs_gather_reader **reader,
                                    tlrs_error *err) {
    if (inputs.count < 1) return TLRS_FAIL(err, TLRS_EUSAGE, "no gathers are given; name a file");
    if (inputs.count == 1 && tlrs_memory_file_find(inputs.items[0]))
        return tlrs_gather_reader_open_array(pool, NULL, inputs.items[0], &(tlrs_array_layout){0},
                                             reader, err);
    TLRS_ALLOC(pool, *reader, 1, err);
    TLRS_ALLOC(pool, (*reader)->files, inputs.count, err);
    TLRS_TRY(tlrs_pool_defer(pool, close_handles, *reader, err));
    for (int64_t i = 0; i < inputs.count; i++) {
        gather_file *file = &(*reader)->files[i];
        TLRS_TRY(tlrs_input_name_parse(pool, inputs.items[i], &file->name, err));
        TLRS_TRY(open_handles(*reader, file, err));
        TLRS_TRY(read_axes(pool, *reader, &file->axes, err));
        if (i > 0) TLRS_TRY(match_first(pool, (*reader)->files, file, err));
    }
    return join_files(pool, *reader, inputs.count, err);
}

void tlrs_gather_reader_fit_memory(tlrs_gather_reader *reader, const tlrs_context *context) {
    reader->cache_bytes = tlrs_max(1, tlrs_context_free_memory(context) / CACHE_SHARE);
    if (reader->array) reader->array->cache_bytes = reader->cache_bytes;
}

const tlrs_gather_axes *tlrs_gather_reader_axes(const tlrs_gather_reader *reader) {
    return &reader->axes;
}

/* Opens the file that holds *gather, which becomes its number there. */
static tlrs_status seek(tlrs_gather_reader *reader, int64_t *gather, tlrs_error *err) {
    if (*gather < 0 || *gather >= reader->axes.gathers.count)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has no gather %" PRId64 "; count them from 0",
                         reader->files->name.path, *gather);
    const gather_file *file = reader->files;
    while (*gather >= file->first_gather + file->axes.gathers.count) file++;
    *gather -= file->first_gather;
    return open_handles(reader, file, err);
}

static int64_t stored_trace(const tlrs_gather_reader *reader, int64_t trace) {
    return reader->open_file->trace_order ? reader->open_file->trace_order[trace] : trace;
}

static inline double value_at(const void *values, bool single, int64_t i) {
    return single ? ((const float *)values)[i] : ((const double *)values)[i];
}

static tlrs_status refuse_sample(const tlrs_gather_reader *reader, bool single, int64_t gather,
                                 tlrs_error *err) {
    int64_t at = 0;
    while (isfinite(value_at(reader->values, single, at))) at++;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: %s has a missing value, NaN or Inf in gather %" PRId64 ", trace %" PRId64
                     "; repair or zero that trace",
                     reader->open_file->name.path,
                     reader->array ? reader->array->samples.name : reader->data.array.name, gather,
                     at / reader->axes.sample_count);
}

static tlrs_status fetch(tlrs_gather_reader *reader, bool single, int64_t gather, tlrs_error *err) {
    const tlrs_span box[] = {
        {gather, 1}, {0, reader->axes.traces.count}, {0, reader->axes.sample_count}};
    if (reader->array) return tlrs_array_gathers_read(reader->array, gather, reader->values, err);
    if (reader->cache_bytes && !reader->data.cache) reader->data.cache_bytes = reader->cache_bytes;
    return single
               ? tlrs_h5_array_read(&reader->data.array, box, H5T_NATIVE_FLOAT, reader->values, err)
               : tlrs_h5_rows_read(&reader->data, box[0], reader->values, err);
}

tlrs_status tlrs_gather_reader_read(tlrs_gather_reader *reader, int64_t gather, float *samples,
                                    double *scale, tlrs_error *err) {
    const int64_t traces = reader->axes.traces.count, length = reader->axes.sample_count;
    const void *values = reader->values;
    TLRS_TRY(seek(reader, &gather, err));
    const bool single = !reader->array && tlrs_h5_rows_are_plain_floats(&reader->data);
    TLRS_TRY(fetch(reader, single, gather, err));
    const bool large = traces * length > 1 << 18;
    double peak = 0;
#pragma omp parallel for reduction(max : peak) if (large)
    for (int64_t i = 0; i < traces * length; i++) {
        const double value = value_at(values, single, i),
                     size = isnan(value) ? INFINITY : fabs(value);
        peak = size > peak ? size : peak;
    }
    if (!isfinite(peak)) return refuse_sample(reader, single, gather, err);
    int exponent;
    frexp(peak, &exponent);
    *scale = ldexp(1, (int)tlrs_max(tlrs_min(exponent, 1023), -1022));
    const double shrink = 1 / *scale;
#pragma omp parallel for if (large)
    for (int64_t trace = 0; trace < traces; trace++) {
        const int64_t first = stored_trace(reader, trace) * length;
        for (int64_t t = 0; t < length; t++)
            samples[trace * length + t] = (float)(shrink * value_at(values, single, first + t));
    }
    return TLRS_OK;
}

static tlrs_status read_times(tlrs_gather_reader *reader, int kind, int64_t gather, double *seconds,
                              bool *found, tlrs_error *err) {
    TLRS_TRY(seek(reader, &gather, err));
    *found = reader->times[kind].array.rank > 0;
    if (reader->array)
        TLRS_TRY(tlrs_array_gathers_row(reader->array, TIME_NAMES[kind], true, gather,
                                        reader->values, found, err));
    else if (*found)
        TLRS_TRY(
            tlrs_h5_rows_read(&reader->times[kind], (tlrs_span){gather, 1}, reader->values, err));
    if (!*found) return TLRS_OK;
    for (int64_t trace = 0; trace < reader->axes.traces.count; trace++) {
        seconds[trace] = value_at(reader->values, false, stored_trace(reader, trace));
        if (!isfinite(seconds[trace]) || seconds[trace] < 0)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: %s is %g in gather %" PRId64 ", trace %" PRId64
                             "; give finite seconds from 0 up",
                             reader->open_file->name.path, TIME_NAMES[kind], seconds[trace], gather,
                             stored_trace(reader, trace));
    }
    return TLRS_OK;
}

tlrs_status tlrs_gather_reader_traveltime(tlrs_gather_reader *reader, int64_t gather,
                                          double *traveltime, bool *found, tlrs_error *err) {
    return read_times(reader, TRAVELTIME, gather, traveltime, found, err);
}

tlrs_status tlrs_gather_reader_delay(tlrs_gather_reader *reader, int64_t gather, double *delay,
                                     bool *found, tlrs_error *err) {
    return read_times(reader, DELAY, gather, delay, found, err);
}

tlrs_status tlrs_gather_reader_label(tlrs_gather_reader *reader, int64_t gather, const char *name,
                                     double *value, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    double *values;
    *value = NAN;
    TLRS_TRY(seek(reader, &gather, err));
    if (reader->array)
        return tlrs_array_gathers_row(reader->array, name, false, gather, value, &(bool){0}, err);
    if (!tlrs_h5_has_dataset(reader->data.array.file, name)) return TLRS_OK;
    TLRS_TRY(tlrs_h5_read_axis(scratch, reader->data.array.file, name,
                               strstr(name, "slowness") ? TLRS_SLOWNESS : TLRS_ANGLE,
                               reader->data.shape[0], &values, err));
    *value = values[gather];
    return TLRS_OK;
}

tlrs_status tlrs_gather_reader_warn_of_delay(tlrs_gather_reader *reader,
                                             const tlrs_context *context, const char *path,
                                             tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    double *delay;
    bool delayed = false;
    TLRS_ALLOC(scratch, delay, tlrs_gather_reader_axes(reader)->traces.count, err);
    TLRS_TRY(tlrs_gather_reader_delay(reader, 0, delay, &delayed, err));
    if (delayed)
        tlrs_warn(context,
                  "%s: has a plane wave's /delay, which is not carried over; demultiple needs it",
                  path);
    return TLRS_OK;
}
