#include "io/segy/traces.h"

#include "core/parallel.h"
#include "io/hdf5/gathers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { RUN_BYTES = 256 << 10, TASK_TRACES = 128 };

typedef struct {
    const char *path;
    const tlrs_plain_file *spooled; /* It is NULL unless the file came as a stream. */
    tlrs_format format;
    bool holds_gathers;
    tlrs_segy_layout layout; /* For gathers, only the counts and dt are set. */
    int64_t first;           /* This is the number of its first trace in the set. */
} trace_file;

struct tlrs_trace_reader {
    const tlrs_context *context;
    tlrs_trace_set set;
    tlrs_segy_options options;
    tlrs_header_map map;
    trace_file *files;
    int64_t file_count;
    char *runs; /* [thread][run_bytes] */
    int64_t run_bytes;
    /* One file is open at a time, so that there may be thousands. */
    tlrs_pool handles;
    const trace_file *open_file;
    const tlrs_plain_file *plain;
    tlrs_gather_reader *gathers;
    float *gather; /* It holds the samples of gather `held`, divided by `scale`. */
    int64_t held;
    tlrs_status held_status;
    double scale;
};

static void close_handles(void *object) {
    tlrs_trace_reader *reader = object;
    tlrs_pool_release(&reader->handles);
    reader->open_file = NULL;
}

static bool is_numpy(const trace_file *file) {
    return file->holds_gathers && file->format != TLRS_FORMAT_HDF5;
}

/* A file gives its warnings only when it is first opened. */
static tlrs_status open_gathers(tlrs_trace_reader *reader, trace_file *file, tlrs_error *err) {
    tlrs_array_layout layout = reader->options.arrays;
    tlrs_context context = *reader->context;
    layout.dt = reader->options.dt;
    if (file->layout.trace_count > 0) context.listener = (tlrs_listener){0};
    return is_numpy(file) ? tlrs_gather_reader_open_array(&reader->handles, &context, file->path,
                                                          &layout, &reader->gathers, err)
                          : tlrs_gather_reader_open(&reader->handles, (tlrs_names){1, &file->path},
                                                    &reader->gathers, err);
}

static tlrs_status open_handles(tlrs_trace_reader *reader, trace_file *file, tlrs_error *err) {
    if (reader->open_file == file) return TLRS_OK;
    close_handles(reader);
    reader->plain = file->spooled;
    if (file->holds_gathers) {
        TLRS_TRY(open_gathers(reader, file, err));
        tlrs_gather_reader_fit_memory(reader->gathers, reader->context);
        const tlrs_gather_axes *axes = tlrs_gather_reader_axes(reader->gathers);
        TLRS_ALLOC(&reader->handles, reader->gather, axes->traces.count * axes->sample_count, err);
        reader->held = -1;
    } else if (!file->spooled) {
        tlrs_plain_file *plain;
        TLRS_TRY(tlrs_plain_file_open(&reader->handles, file->path, &plain, err));
        reader->plain = plain;
    }
    reader->open_file = file;
    return TLRS_OK;
}

static tlrs_status find_format(tlrs_pool *pool, const char *beside, bool is_tape, trace_file *file,
                               tlrs_error *err) {
    if (tlrs_is_stream(file->path)) {
        tlrs_plain_file *spooled;
        TLRS_TRY(tlrs_stream_spool(pool, file->path, beside, &spooled, err));
        *file = (trace_file){.path = spooled->path, .spooled = spooled};
        file->format = tlrs_plain_file_format(spooled);
    } else {
        tlrs_input_name name;
        TLRS_TRY(tlrs_input_name_parse(pool, file->path, &name, err));
        TLRS_TRY(tlrs_format_of(name.path, &file->format, err));
        file->holds_gathers =
            file->format == TLRS_FORMAT_HDF5 ||
            (!is_tape && (file->format == TLRS_FORMAT_NPY || file->format == TLRS_FORMAT_ZIP));
    }
    return TLRS_OK;
}

/* A signature counts only once the file has failed as SU, whose first bytes may be anything. */
static tlrs_status refuse_format(const trace_file *file, tlrs_error *err) {
    const tlrs_format format = file->format;
    if (format == TLRS_FORMAT_UNKNOWN) return err->status;
    return TLRS_FAIL(
        err, TLRS_EDATA, "%s: is %s, not SEG-Y or SU; %s", file->path, tlrs_format_name(format),
        format == TLRS_FORMAT_PACKED ? "unpack it, or pipe it in and name it -"
        : format == TLRS_FORMAT_HDF5 || format == TLRS_FORMAT_NPY || format == TLRS_FORMAT_ZIP
            ? "name the file itself"
            : "give frequency slices to tlr-compress");
}

static tlrs_status check_options(const tlrs_segy_options *options, const trace_file *file,
                                 tlrs_error *err) {
    const tlrs_array_layout *arrays = &options->arrays;
    if (!is_numpy(file) &&
        (arrays->axes || arrays->geometry || arrays->sources || arrays->receivers))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: is no .npy or .npz file, so it takes no {axes}, {geometry}, "
                         "{sources} or {receivers}; drop them",
                         file->path);
    if (is_numpy(file) &&
        (options->units || options->coordinate_scale > 0 || options->header_bytes))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: has no headers for {units}, {coordinate-scale} or {header}; give its "
                         "coordinates in metres",
                         file->path);
    return TLRS_OK;
}

static tlrs_status inspect_file(tlrs_trace_reader *reader, const tlrs_context *context,
                                trace_file *file, tlrs_error *err) {
    tlrs_segy_layout *layout = &file->layout;
    TLRS_TRY(check_options(&reader->options, file, err));
    TLRS_TRY(open_handles(reader, file, err));
    if (file->holds_gathers) {
        const tlrs_gather_axes *axes = tlrs_gather_reader_axes(reader->gathers);
        *layout = (tlrs_segy_layout){.trace_count = axes->gathers.count * axes->traces.count,
                                     .sample_count = axes->sample_count,
                                     .length_unit = 1,
                                     .dt = axes->dt};
        TLRS_TRY(tlrs_gather_reader_warn_of_delay(reader->gathers, context, file->path, err));
    } else if (tlrs_segy_detect(context, reader->plain, &reader->options, layout, err) != TLRS_OK) {
        return refuse_format(file, err);
    }
    return TLRS_OK;
}

static double interval_of(const tlrs_trace_reader *reader, const trace_file *file) {
    if (reader->options.dt > 0) return reader->options.dt;
    return file->layout.conflicting_dt > 0 ? 0 : file->layout.dt;
}

static const char *describe(tlrs_pool *pool, const trace_file *file, tlrs_error *err) {
    static const char *const kinds[] = {[TLRS_IEEE] = "IEEE floats",
                                        [TLRS_IBM] = "IBM floats",
                                        [TLRS_SIGNED] = "integers",
                                        [TLRS_UNSIGNED] = "unsigned integers"};
    static const char *const revisions[] = {"SEG-Y revision 0", "SEG-Y revision 1",
                                            "SEG-Y revision 2"};
    const tlrs_segy_layout *layout = &file->layout;
    if (file->holds_gathers) return is_numpy(file) ? "NumPy traces" : "HDF5 gathers";
    return tlrs_pool_format(
        pool, err, "%s, %s-endian, %d-byte %s", layout->is_su ? "SU" : revisions[layout->revision],
        layout->big_endian ? "big" : "little", layout->samples.bytes, kinds[layout->samples.kind]);
}

static tlrs_status add_file(tlrs_pool *pool, tlrs_trace_reader *reader, trace_file *file,
                            tlrs_error *err) {
    tlrs_trace_set *set = &reader->set;
    const double dt = interval_of(reader, file);
    if (file == reader->files) {
        *set = (tlrs_trace_set){0,          file->layout.sample_count, dt,
                                file->path, describe(pool, file, err), file->layout};
        if (!set->description) return TLRS_ENOMEM;
    }
    if (file->layout.sample_count != set->sample_count ||
        (dt != set->dt && !tlrs_same_interval(dt, set->dt)))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has %" PRId64 " samples of %g s, but %s has %" PRId64
                         " of %g s; give files with one sampling",
                         file->path, file->layout.sample_count, dt, set->name, set->sample_count,
                         set->dt);
    file->first = set->trace_count;
    set->trace_count += file->layout.trace_count;
    reader->run_bytes = tlrs_max(reader->run_bytes, file->layout.trace_bytes);
    return TLRS_OK;
}

tlrs_status tlrs_trace_reader_open(tlrs_pool *pool, const tlrs_context *context, tlrs_names inputs,
                                   const tlrs_segy_options *options, const char *beside,
                                   tlrs_trace_reader **opened, tlrs_error *err) {
    tlrs_trace_reader *reader;
    if (inputs.count < 1) return TLRS_FAIL(err, TLRS_EUSAGE, "no traces are given; name a file");
    TLRS_ALLOC(pool, reader, 1, err);
    *reader = (tlrs_trace_reader){.context = context,
                                  .options = *options,
                                  .file_count = inputs.count,
                                  .run_bytes = RUN_BYTES};
    *opened = reader;
    TLRS_TRY(tlrs_header_map_parse(options->header_bytes, &reader->map, err));
    TLRS_ALLOC(pool, reader->files, inputs.count, err);
    TLRS_TRY(tlrs_pool_defer(pool, close_handles, reader, err));
    for (int64_t i = 0; i < inputs.count; i++) {
        trace_file *file = &reader->files[i];
        file->path = inputs.items[i];
        TLRS_TRY(find_format(pool, beside, options->format != TLRS_TAPE_AUTO, file, err));
        TLRS_TRY(inspect_file(reader, context, file, err));
        TLRS_TRY(add_file(pool, reader, file, err));
    }
    TLRS_ALLOC(pool, reader->runs, tlrs_thread_count() * reader->run_bytes, err);
    return TLRS_OK;
}

const tlrs_trace_set *tlrs_trace_reader_set(const tlrs_trace_reader *reader) {
    return &reader->set;
}

tlrs_status tlrs_trace_set_check_dt(const tlrs_trace_set *set, tlrs_error *err) {
    if (set->dt > 0) return TLRS_OK;
    if (set->layout.conflicting_dt > 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has dt = %g s in its binary header but %g s in its traces; give the "
                         "true {dt}",
                         set->name, set->layout.dt, set->layout.conflicting_dt);
    return TLRS_FAIL(err, TLRS_EDATA, "%s: has no sample interval in its headers; give {dt}",
                     set->name);
}

static trace_file *file_of(const tlrs_trace_reader *reader, int64_t trace) {
    int64_t low = 0, high = reader->file_count - 1;
    while (low < high) {
        const int64_t middle = (low + high + 1) / 2;
        if (reader->files[middle].first <= trace)
            low = middle;
        else
            high = middle - 1;
    }
    return &reader->files[low];
}

const char *tlrs_trace_reader_locate(const tlrs_trace_reader *reader, int64_t *trace) {
    const trace_file *file = file_of(reader, *trace);
    *trace += 1 - file->first;
    return file->path;
}

tlrs_status tlrs_trace_reader_refuse(const tlrs_trace_reader *reader, int64_t trace,
                                     const char *cause, tlrs_error *err) {
    const char *path = tlrs_trace_reader_locate(reader, &trace);
    return TLRS_FAIL(err, TLRS_EDATA, "%s: trace %" PRId64 " %s", path, trace,
                     tlrs_spell(cause).text);
}

/* A request lists traces of the open file. */
typedef struct {
    tlrs_trace_reader *reader;
    const int64_t *traces;
    int64_t count;
    tlrs_trace_header *headers;
    double *samples;
} request;

/* Decodes a few samples at a time, so that a live trace is told at once. */
static bool is_all_zero(const tlrs_segy_layout *layout, const char *bytes) {
    double values[8];
    for (int64_t first = 0; first < layout->sample_count; first += 8) {
        const int64_t count = tlrs_min(8, layout->sample_count - first);
        tlrs_decode_numbers(layout->samples, bytes + first * layout->samples.bytes, count, values);
        for (int64_t i = 0; i < count; i++)
            if (values[i] != 0) return false;
    }
    return true;
}

static tlrs_status decode_trace(const request *wanted, int64_t i, const char *bytes,
                                tlrs_error *err) {
    const tlrs_trace_reader *reader = wanted->reader;
    const tlrs_segy_layout *layout = &reader->open_file->layout;
    const int64_t number = wanted->traces[i] - reader->open_file->first;
    tlrs_trace_header *header = &wanted->headers[i];
    tlrs_status status =
        tlrs_segy_header(layout, &reader->options, &reader->map, bytes, number, header, err);
    header->is_zero = is_all_zero(layout, bytes + layout->header_bytes);
    if (status == TLRS_OK && wanted->samples) {
        double *samples = wanted->samples + i * layout->sample_count;
        const double weight = header->weight;
        int faulty = 0;
        tlrs_decode_numbers(layout->samples, bytes + layout->header_bytes, layout->sample_count,
                            samples);
        for (int64_t t = 0; weight != 1 && t < layout->sample_count; t++) samples[t] *= weight;
        for (int64_t t = 0; t < layout->sample_count; t++) faulty |= !(fabs(samples[t]) < INFINITY);
        if (faulty)
            status = TLRS_FAIL(err, TLRS_EDATA, "has NaN or Inf; repair it, or mark it dead");
    }
    if (status == TLRS_OK) return TLRS_OK;
    return TLRS_FAIL(err, status, "%s: trace %" PRId64 " %s", reader->open_file->path, number + 1,
                     err->text);
}

static tlrs_status read_some(void *state, int64_t task, int thread, tlrs_error *err) {
    const request *wanted = state;
    const tlrs_trace_reader *reader = wanted->reader;
    const tlrs_segy_layout *layout = &reader->open_file->layout;
    const int64_t *traces = wanted->traces,
                  stop = tlrs_min((task + 1) * TASK_TRACES, wanted->count);
    char *run = reader->runs + thread * reader->run_bytes;
    for (int64_t first = task * TASK_TRACES, end = first + 1; first < stop; first = end++) {
        while (end < stop && traces[end] == traces[end - 1] + 1 &&
               (end + 1 - first) * layout->trace_bytes <= reader->run_bytes)
            end++;
        const int64_t number = traces[first] - reader->open_file->first;
        TLRS_TRY(tlrs_plain_file_read(reader->plain,
                                      layout->first_trace + number * layout->trace_bytes,
                                      (end - first) * layout->trace_bytes, run, err));
        for (int64_t i = first; i < end; i++)
            TLRS_TRY(decode_trace(wanted, i, run + (i - first) * layout->trace_bytes, err));
    }
    return TLRS_OK;
}

static tlrs_status read_from_gathers(const request *wanted, tlrs_error *err) {
    tlrs_trace_reader *reader = wanted->reader;
    const tlrs_gather_axes *axes = tlrs_gather_reader_axes(reader->gathers);
    for (int64_t i = 0; i < wanted->count; i++) {
        const int64_t number = wanted->traces[i] - reader->open_file->first;
        const int64_t gather = number / axes->traces.count, trace = number % axes->traces.count;
        tlrs_trace_header *header = &wanted->headers[i];
        *header =
            (tlrs_trace_header){.start_time = reader->options.ignore_delay ? 0 : axes->start_time,
                                .weight = 1,
                                .code = 1};
        memcpy(header->source, axes->gathers.xyz + 3 * gather, sizeof header->source);
        memcpy(header->receiver, axes->traces.xyz + 3 * trace, sizeof header->receiver);
        if (gather != reader->held || (wanted->samples && reader->held_status != TLRS_OK))
            reader->held_status = tlrs_gather_reader_read(reader->gathers, gather, reader->gather,
                                                          &reader->scale, err);
        reader->held = gather;
        /* A faulty gather is refused only when its samples are wanted. */
        if (reader->held_status != TLRS_OK && wanted->samples) return reader->held_status;
        const float *stored = reader->gather + trace * axes->sample_count;
        header->is_zero = reader->held_status == TLRS_OK;
        for (int64_t t = 0; header->is_zero && t < axes->sample_count; t++)
            header->is_zero = stored[t] == 0;
        for (int64_t t = 0; wanted->samples && t < axes->sample_count; t++)
            wanted->samples[i * axes->sample_count + t] = reader->scale * stored[t];
    }
    return TLRS_OK;
}

tlrs_status tlrs_trace_reader_read(tlrs_trace_reader *reader, const int64_t *traces, int64_t count,
                                   tlrs_trace_header *headers, double *samples, tlrs_error *err) {
    for (int64_t first = 0, end = 1; first < count; first = end++) {
        trace_file *file = file_of(reader, traces[first]);
        while (end < count && traces[end] < file->first + file->layout.trace_count) end++;
        request wanted = {reader, traces + first, end - first, headers + first,
                          samples ? samples + first * reader->set.sample_count : NULL};
        TLRS_TRY(open_handles(reader, file, err));
        TLRS_TRY(file->holds_gathers ? read_from_gathers(&wanted, err)
                                     : tlrs_parallel_for(tlrs_ceil_div(wanted.count, TASK_TRACES),
                                                         read_some, &wanted, err));
    }
    return TLRS_OK;
}
