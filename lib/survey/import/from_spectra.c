#include "survey/import/from_spectra.h"

#include "compress/expand.h"
#include "compress/kernel.h"
#include "core/fast_length.h"
#include "core/parallel.h"
#include "core/scratch.h"
#include "io/hdf5/gathers.h"
#include "io/output/checkpoint.h"
#include "io/plain_file.h"
#include "io/slices.h"
#include "io/text/number_list.h"
#include "survey/import/conditioner.h"
#include "survey/import/station_set.h"

#include <complex.h>
#include <fftw3.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static const double HIGH_ONSET = 0.02; /* of the energy, beyond what noise would put there */

typedef struct {
    const tlrs_context *context;
    const tlrs_import_job *job;
    tlrs_slice_reader *reader; /* NULL for a kernel */
    tlrs_kernel kernel;
    const tlrs_survey *survey;
    tlrs_number_list picked;
    tlrs_gather_axes axes;
    int64_t first_sample; /* on the circular axis: 0, or below 0 if two-sided */
    tlrs_conditioner *conditioner;
    tlrs_gather_writer *writer;

    tlrs_span block;   /* of the picked gathers */
    tlrs_c32 *spectra; /* [bin][source][receiver] of the block */
    int64_t gather;    /* within the block, on its way to `traces` */
    float *traces;
    fftw_plan plan;
    tlrs_c64 **bins;       /* [thread][nfft / 2 + 1] */
    double **periods;      /* [thread][2 nfft]: the circular axis, then the trace cut from it */
    double (*energies)[2]; /* [thread]: just before t = 0, and in all */
} conversion;

static bool is_kernel(const char *name) {
    tlrs_file_kind kind;
    tlrs_error ignored;
    return tlrs_file_kind_of(name, &kind, &ignored) == TLRS_OK && kind == TLRS_FILE_KERNEL;
}

bool tlrs_import_has_spectra(const tlrs_import_job *job) {
    return job->inputs.count > 0 && !tlrs_is_stream(job->inputs.items[0]) &&
           tlrs_file_is_in_frequency(job->inputs.items[0]);
}

static tlrs_status check_options(const tlrs_import_job *job, tlrs_error *err) {
    const tlrs_segy_options *reading = &job->reading;
    if (job->output && job->target != TLRS_TO_GATHERS)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: is in frequency already; add {to} gathers to take it back to time",
                         job->inputs.items[0]);
    if (job->slowness || job->traveltime || job->stack || job->reciprocity || job->trace_code ||
        tlrs_is_regularised(&job->regular) || reading->header_bytes || reading->dt > 0 ||
        reading->arrays.axes || reading->arrays.geometry || reading->arrays.sources ||
        reading->arrays.receivers || reading->coordinate_scale > 0 || reading->units)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: from slices or a kernel, gathers can only be picked and conditioned; "
                         "make them first, and give the other options when importing those",
                         job->inputs.items[0]);
    return TLRS_OK;
}

static tlrs_status open_input(tlrs_pool *pool, conversion *work, tlrs_error *err) {
    const tlrs_names inputs = work->job->inputs;
    if (is_kernel(inputs.items[0])) {
        work->survey = &work->kernel.survey;
        return tlrs_kernel_open(pool, inputs, false, &work->kernel, err);
    }
    TLRS_TRY(tlrs_slice_reader_open(pool, work->context, inputs, &work->reader, err));
    work->survey = tlrs_slice_reader_survey(work->reader);
    return TLRS_OK;
}

static bool by_source(const conversion *work) {
    return work->job->gather_by == TLRS_BY_SOURCE;
}

static tlrs_status plan_gathers(tlrs_pool *pool, conversion *work, tlrs_error *err) {
    const tlrs_survey *survey = work->survey;
    const tlrs_sampling *sampling = &survey->sampling;
    const tlrs_stations *all = by_source(work) ? &survey->sources : &survey->receivers;
    tlrs_gather_axes *axes = &work->axes;
    TLRS_TRY(tlrs_number_list_parse(pool, tlrs_spell("{shots}").text, work->job->shots, all->count,
                                    &work->picked, err));
    if (work->job->two_sided)
        work->first_sample = -tlrs_min(sampling->nt - 1, sampling->nfft - sampling->nt);
    /* A shift moves the axis by whole samples and the traces by the rest. */
    const double moved = trunc(work->job->conditioning.shift / sampling->dt * (1 + 1e-9));
    *axes = (tlrs_gather_axes){.gathers.count = work->picked.count,
                               .traces = by_source(work) ? survey->receivers : survey->sources,
                               .dt = sampling->dt,
                               .start_time = ((double)work->first_sample + moved) * sampling->dt,
                               .sample_count = sampling->nt - work->first_sample};
    TLRS_ALLOC(pool, axes->gathers.xyz, 3 * axes->gathers.count, err);
    for (int64_t i = 0; i < axes->gathers.count; i++)
        memcpy(axes->gathers.xyz + 3 * i, all->xyz + 3 * work->picked.items[i],
               3 * sizeof *all->xyz);
    return TLRS_OK;
}

static void summarise(const conversion *work, tlrs_import_summary *summary) {
    const tlrs_gather_axes *axes = &work->axes;
    const tlrs_stations *sources = by_source(work) ? &axes->gathers : &axes->traces;
    const tlrs_stations *receivers = by_source(work) ? &axes->traces : &axes->gathers;
    *summary = (tlrs_import_summary){.traces = sources->count * receivers->count,
                                     .samples = axes->sample_count,
                                     .dt = axes->dt,
                                     .format = work->reader ? "frequency slices" : "a kernel",
                                     .sources = sources->count,
                                     .receivers = receivers->count,
                                     .nfft = work->survey->sampling.nfft,
                                     .frequencies = work->survey->bin_count};
    tlrs_stations_box(sources, summary->source_box);
    tlrs_stations_box(receivers, summary->receiver_box);
}

static void destroy_plan(void *plan) {
    fftw_destroy_plan(plan);
}

static tlrs_status prepare_transforms(tlrs_pool *pool, conversion *work, tlrs_error *err) {
    const tlrs_gather_axes *axes = &work->axes;
    const int64_t nfft = work->survey->sampling.nfft,
                  padded = tlrs_fast_length(2 * axes->sample_count);
    const tlrs_trace_target target = {
        axes->dt,           axes->start_time,  padded, {0, padded / 2 + 1},
        axes->sample_count, axes->sample_count};
    TLRS_TRY(tlrs_conditioner_make(pool, work->context, &work->job->conditioning,
                                   axes->sample_count, &target, &work->conditioner, err));
    TLRS_ALLOC(pool, work->traces, axes->traces.count * axes->sample_count, err);
    TLRS_ALLOC(pool, work->bins, tlrs_thread_count(), err);
    TLRS_ALLOC(pool, work->periods, tlrs_thread_count(), err);
    TLRS_ALLOC(pool, work->energies, tlrs_thread_count(), err);
    for (int thread = 0; thread < tlrs_thread_count(); thread++) {
        TLRS_ALLOC(pool, work->bins[thread], nfft / 2 + 1, err);
        TLRS_ALLOC(pool, work->periods[thread], 2 * nfft, err);
    }
    work->plan = fftw_plan_dft_c2r_1d((int)nfft, work->bins[0], work->periods[0], FFTW_ESTIMATE);
    return tlrs_pool_defer(pool, destroy_plan, work->plan, err);
}

/* Each block is a pass over the input, so a block takes half of the free memory. */
static tlrs_status allocate_block(tlrs_pool *pool, conversion *work, int64_t *length,
                                  tlrs_error *err) {
    const int64_t values = work->survey->bin_count * work->axes.traces.count;
    const int64_t bytes = values * (int64_t)sizeof(tlrs_c32);
    const int64_t gather =
        work->axes.traces.count * work->axes.sample_count * (int64_t)sizeof(float);
    const int64_t spare = tlrs_context_free_memory(work->context) - gather;
    if (bytes > spare)
        return TLRS_FAIL(err, TLRS_ENOMEM,
                         "%s: one gather takes %.3g MB, more than is free; raise {memory}",
                         work->job->inputs.items[0], 1e-6 * (double)(bytes + gather));
    *length = tlrs_min(tlrs_max(spare / 2 / tlrs_max(bytes, 1), 1), work->picked.count);
    if (work->job->batch) *length = tlrs_min(*length, work->job->batch);
    TLRS_RESERVE(pool, work->spectra, *length * values, err);
    return TLRS_OK;
}

static tlrs_status read_slice(const conversion *work, int64_t index, tlrs_error *err) {
    const int64_t *stations = work->picked.items + work->block.first, count = work->block.count;
    tlrs_c32 *part = work->spectra + index * count * work->axes.traces.count;
    if (work->reader)
        return (by_source(work) ? tlrs_slice_reader_read_rows : tlrs_slice_reader_read_columns)(
            work->reader, index, stations, count, part, err);
    TLRS_SCRATCH(scratch);
    tlrs_matrix matrix;
    TLRS_TRY(tlrs_kernel_load(scratch, &work->kernel, index, &matrix, err));
    return tlrs_matrix_expand_part(&matrix, by_source(work) ? TLRS_SOURCES : TLRS_RECEIVERS,
                                   stations, count, part, err);
}

/* The samples before t = 0 in which an arrival at that time shows: the band's shortest period. */
static int64_t onset_samples(const tlrs_survey *survey) {
    const int64_t nfft = survey->sampling.nfft;
    return tlrs_min(nfft - survey->sampling.nt,
                    tlrs_ceil_div(nfft, tlrs_max(1, survey->bins[survey->bin_count - 1])));
}

static void measure_onset(const tlrs_survey *survey, const double *period, double energies[2]) {
    const int64_t nfft = survey->sampling.nfft, first = nfft - onset_samples(survey);
    double onset = 0, all = 0;
    for (int64_t t = 0; t < nfft; t++) all += period[t] * period[t];
    for (int64_t t = first; t < nfft; t++) onset += period[t] * period[t];
    energies[0] += onset;
    energies[1] += all;
}

static void warn_of_cut(const conversion *work) {
    const tlrs_survey *survey = work->survey;
    double onset = 0, all = 0;
    for (int thread = 0; thread < tlrs_thread_count(); thread++)
        onset += work->energies[thread][0], all += work->energies[thread][1];
    const double share = all > 0 ? onset / all : 0;
    if (!work->job->two_sided &&
        share > HIGH_ONSET + (double)onset_samples(survey) / (double)survey->sampling.nt)
        tlrs_warn(work->context,
                  "%s: has an arrival at t = 0, as receivers on the sea bed give, and is cut "
                  "through it there (%.0f %% of its energy lies just before); add {two-sided}",
                  work->job->inputs.items[0], 100 * share);
}

static tlrs_status make_trace(void *state, int64_t trace, int thread, tlrs_error *err) {
    (void)err;
    const conversion *work = state;
    const tlrs_survey *survey = work->survey;
    const tlrs_gather_axes *axes = &work->axes;
    const int64_t nfft = survey->sampling.nfft, count = work->block.count;
    const tlrs_c32 *spectrum =
        work->spectra + (by_source(work) ? work->gather * axes->traces.count + trace
                                         : trace * count + work->gather);
    tlrs_c64 *bins = memset(work->bins[thread], 0, (size_t)(nfft / 2 + 1) * sizeof *bins);
    double *period = work->periods[thread], *samples = period + nfft;
    for (int64_t i = 0; i < survey->bin_count; i++)
        bins[survey->bins[i]] = spectrum[i * count * axes->traces.count];
    fftw_execute_dft_c2r(work->plan, bins, period);
    measure_onset(survey, period, work->energies[thread]);
    for (int64_t t = 0; t < axes->sample_count; t++)
        samples[t] = period[tlrs_wrap(work->first_sample + t, nfft)] / (double)nfft;
    tlrs_trace_header header = {.start_time = (double)work->first_sample * axes->dt};
    memcpy(header.source, axes->gathers.xyz + 3 * (work->block.first + work->gather),
           sizeof header.source);
    memcpy(header.receiver, axes->traces.xyz + 3 * trace, sizeof header.receiver);
    const double *conditioned = tlrs_conditioner_apply(work->conditioner, thread, &header, samples);
    for (int64_t t = 0; t < axes->sample_count; t++)
        work->traces[trace * axes->sample_count + t] = (float)conditioned[t];
    return TLRS_OK;
}

static tlrs_status convert_block(conversion *work, tlrs_error *err) {
    const tlrs_span traces = {0, work->axes.traces.count};
    for (int64_t index = 0; index < work->survey->bin_count; index++)
        TLRS_TRY(read_slice(work, index, err));
    for (work->gather = 0; work->gather < work->block.count; work->gather++) {
        TLRS_TRY(tlrs_parallel_for(traces.count, make_trace, work, err));
        TLRS_TRY(tlrs_gather_writer_write(work->writer, "data", work->block.first + work->gather,
                                          traces, work->traces, 1, err));
    }
    return TLRS_OK;
}

static tlrs_status convert(tlrs_pool *pool, conversion *work, tlrs_import_summary *summary,
                           tlrs_error *err) {
    static const tlrs_field field = {.name = "data", .description = "traces, back from frequency"};
    const tlrs_context *context = work->context;
    const int64_t total = work->picked.count;
    int64_t length, done = 0;
    TLRS_TRY(allocate_block(pool, work, &length, err));
    TLRS_TRY(prepare_transforms(pool, work, err));
    TLRS_TRY(tlrs_gather_writer_create(pool, context, work->job->output, &work->axes, &work->writer,
                                       err));
    TLRS_TRY(tlrs_gather_writer_add(work->writer, &field, err));
    while (tlrs_checkpoint_recall(context->checkpoint, &done, sizeof done)) continue;
    summary->resumed = done;
    tlrs_note_resumption(context, done, total, "gathers");
    tlrs_report(context, (tlrs_progress){"gathers", (double)done, (double)total, -1});
    while (done < total) {
        work->block = (tlrs_span){done, tlrs_min(length, total - done)};
        TLRS_TRY(convert_block(work, err));
        done += work->block.count;
        TLRS_TRY(tlrs_checkpoint_save(context->checkpoint, &done, sizeof done, err));
        tlrs_report(context, (tlrs_progress){"gathers", (double)done, (double)total, -1});
    }
    warn_of_cut(work);
    return tlrs_gather_writer_commit(work->writer, err);
}

tlrs_status tlrs_import_from_spectra(const tlrs_context *context, const tlrs_import_job *job,
                                     tlrs_import_summary *summary, tlrs_error *err) {
    conversion work = {.context = context, .job = job};
    TLRS_SCRATCH(scratch);
    TLRS_TRY(check_options(job, err));
    TLRS_TRY(open_input(scratch, &work, err));
    TLRS_TRY(plan_gathers(scratch, &work, err));
    summarise(&work, summary);
    const tlrs_survey *survey = work.survey;
    const int64_t missing = survey->bin_count ? survey->bins[survey->bin_count - 1] + 1 -
                                                    survey->bins[0] - survey->bin_count
                                              : 0;
    if (missing)
        tlrs_warn(context,
                  "%s: %" PRId64 " frequencies inside the band are missing, so events will repeat "
                  "along the traces; give all of the survey's files",
                  job->inputs.items[0], missing);
    return job->output ? convert(scratch, &work, summary, err) : TLRS_OK;
}
