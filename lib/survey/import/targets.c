#include "survey/import/targets.h"

#include "core/fast_length.h"
#include "io/hdf5/gathers.h"
#include "io/size_limits.h"
#include "io/slices.h"
#include "io/text/table.h"
#include "survey/import/slant_stack.h"

#include <inttypes.h>
#include <math.h>

/* The samples from `origin` to the end of the latest trace, and those that lie before it. */
static tlrs_status measure_axis(const tlrs_assembly *assembly, double origin, int64_t *after,
                                int64_t *before, tlrs_error *err) {
    const tlrs_trace_set *set = tlrs_trace_reader_set(assembly->reader);
    const double *start = assembly->index->start_time, shift = assembly->job->conditioning.shift;
    const double earliest = (start[0] + shift - origin) / set->dt;
    const double end =
        ceil((start[1] + shift - origin) / set->dt - 1e-3) + (double)set->sample_count;
    if (!(end >= 1 && 2 * (end - fmin(earliest, 0)) <= TLRS_MOST_SAMPLES))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: its traces start from %g to %g s, which makes the time axis empty or "
                         "too long; check {shift} and {dt}, or give {ignore-delay}",
                         set->name, start[0] + shift, start[1] + shift);
    *after = (int64_t)end;
    *before = (int64_t)floor(fmax(1e-3 - earliest, 0));
    return TLRS_OK;
}

static tlrs_status plan_slices(const tlrs_assembly *assembly, tlrs_sampling *sampling,
                               tlrs_span *bins, tlrs_error *err) {
    const tlrs_import_job *job = assembly->job;
    const tlrs_trace_set *set = tlrs_trace_reader_set(assembly->reader);
    int64_t before_zero;
    TLRS_TRY(measure_axis(assembly, 0, &sampling->nt, &before_zero, err));
    const int64_t span = tlrs_max(sampling->nt + before_zero, set->sample_count);
    sampling->dt = set->dt;
    sampling->nfft = job->nfft ? job->nfft : tlrs_fast_length(2 * span - 1);
    if (sampling->nfft < span)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: its traces span %" PRId64 " samples, more than {nfft} %" PRId64
                         "; raise {nfft}",
                         set->name, span, sampling->nfft);
    const double step = tlrs_bin_frequency(sampling, 1), first = ceil(job->fmin / step - 1e-6);
    const int64_t nyquist = sampling->nfft / 2;
    const double last = fmin(floor(job->fmax / step + 1e-6), (double)nyquist);
    if (first > last)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has no frequency from {fmin} to {fmax}, its own being %g Hz apart up "
                         "to %g Hz; widen the band",
                         set->name, step, step * (double)nyquist);
    *bins = (tlrs_span){(int64_t)first, (int64_t)(last - first) + 1};
    return TLRS_OK;
}

typedef struct {
    tlrs_survey survey;
    tlrs_slice_writer *writer;
} slice_output;

static tlrs_status write_slices(void *state, tlrs_span rows, const float *block, tlrs_error *err) {
    const slice_output *out = state;
    const int64_t size = rows.count * out->survey.receivers.count;
    for (int64_t i = 0; i < out->survey.bin_count; i++)
        TLRS_TRY(
            tlrs_slice_writer_write(out->writer, i, rows, (const tlrs_c32 *)block + i * size, err));
    return TLRS_OK;
}

tlrs_status tlrs_import_slices(tlrs_pool *pool, const tlrs_assembly *assembly,
                               const tlrs_stations *rows, tlrs_import_summary *summary,
                               tlrs_error *err) {
    slice_output *out;
    tlrs_trace_target target = {.dt = summary->dt};
    TLRS_ALLOC(pool, out, 1, err);
    tlrs_survey *survey = &out->survey;
    *survey = (tlrs_survey){.sources = *rows, .receivers = assembly->index->columns};
    TLRS_TRY(plan_slices(assembly, &survey->sampling, &target.bins, err));
    summary->nfft = target.nfft = survey->sampling.nfft;
    target.recorded = survey->sampling.nt;
    summary->frequencies = survey->bin_count = target.bins.count;
    TLRS_ALLOC(pool, survey->bins, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++) survey->bins[i] = target.bins.first + i;
    TLRS_TRY(tlrs_slice_writer_create(pool, assembly->context, assembly->job->output, survey,
                                      &out->writer, err));
    TLRS_TRY(tlrs_assembly_run(assembly, &target, write_slices, out, summary, err));
    return tlrs_slice_writer_commit(out->writer, err);
}

typedef struct {
    tlrs_gather_axes axes;
    tlrs_gather_writer *writer;
} gather_output;

static tlrs_status write_gathers(void *state, tlrs_span rows, const float *block, tlrs_error *err) {
    const gather_output *out = state;
    const tlrs_span traces = {0, out->axes.traces.count};
    for (int64_t i = 0; i < rows.count; i++)
        TLRS_TRY(tlrs_gather_writer_write(out->writer, "data", rows.first + i, traces,
                                          block + i * traces.count * out->axes.sample_count, 1,
                                          err));
    return TLRS_OK;
}

static tlrs_status add_traveltime(tlrs_pool *pool, const char *path, const gather_output *out,
                                  tlrs_error *err) {
    static const tlrs_field field = {.name = "traveltime",
                                     .description = "time of the direct arrival",
                                     .units = "s",
                                     .kind = TLRS_FIELD_PER_TRACE};
    const tlrs_span traces = {0, out->axes.traces.count};
    double *seconds;
    float *row;
    int64_t count;
    TLRS_TRY(tlrs_column_read(pool, path, &seconds, &count, err));
    if (count != out->axes.gathers.count * traces.count)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has %" PRId64 " times for %" PRId64 " gathers of %" PRId64
                         " traces; give one for each trace",
                         path, count, out->axes.gathers.count, traces.count);
    TLRS_ALLOC(pool, row, traces.count, err);
    TLRS_TRY(tlrs_gather_writer_add(out->writer, &field, err));
    for (int64_t gather = 0; gather < out->axes.gathers.count; gather++) {
        for (int64_t i = 0; i < traces.count; i++) row[i] = (float)*seconds++;
        TLRS_TRY(tlrs_gather_writer_write(out->writer, field.name, gather, traces, row, 1, err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_import_gathers(tlrs_pool *pool, const tlrs_assembly *assembly,
                                const tlrs_stations *rows, tlrs_import_summary *summary,
                                tlrs_error *err) {
    static const tlrs_field field = {.name = "data", .description = "recorded traces"};
    const tlrs_import_job *job = assembly->job;
    const double first = assembly->index->start_time[0];
    /* A shift moves the axis by whole samples and the traces by the rest. */
    const double origin =
        first + summary->dt * trunc(job->conditioning.shift / summary->dt * (1 + 1e-9));
    gather_output out = {.axes = {*rows, assembly->index->columns, summary->dt, origin, 0}};
    int64_t before;
    TLRS_TRY(measure_axis(assembly, origin, &out.axes.sample_count, &before, err));
    if (job->slowness) return tlrs_import_slant_stack(pool, assembly, &out.axes, summary, err);
    const int64_t nfft = tlrs_fast_length(2 * out.axes.sample_count);
    const tlrs_trace_target target = {
        summary->dt, origin, nfft, {0, nfft / 2 + 1}, out.axes.sample_count, out.axes.sample_count};
    TLRS_TRY(tlrs_gather_writer_create(pool, assembly->context, job->output, &out.axes, &out.writer,
                                       err));
    TLRS_TRY(tlrs_gather_writer_add(out.writer, &field, err));
    if (job->traveltime) TLRS_TRY(add_traveltime(pool, job->traveltime, &out, err));
    TLRS_TRY(tlrs_assembly_run(assembly, &target, write_gathers, &out, summary, err));
    return tlrs_gather_writer_commit(out.writer, err);
}
