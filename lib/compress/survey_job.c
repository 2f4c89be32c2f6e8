#include "compress/survey_job.h"

#include "compress/noise_report.h"
#include "compress/survey_checksum.h"
#include "compress/survey_memory.h"
#include "core/scratch.h"

#include <math.h>

static const double FAINT = 1e-3;           /* of the strongest slice's norm */
static const double WORTH_A_WARNING = 0.05; /* of the kernel's bytes, spent on faint slices */
static const double SURVEYED_BYTES = 2e9; /* a rank reads on this far to see what can be reached */

typedef struct {
    const tlrs_context *context;
    const tlrs_survey_plan *plan;
    const tlrs_compress_options *options;
    tlrs_survey_worker worker;
    tlrs_noise_watch watch;
    tlrs_kernel_file file; /* on rank 0 */
    double worst_loss;     /* over all ranks */
    int64_t resumed;       /* slices that earlier runs saved */
    int64_t tried;
    int64_t begun; /* rounds, of which a GPU works on several at once */
} job;

/* The ranks work in rounds, on neighbouring frequencies that cost about the same. */
static int64_t slice_for(const job *work, int64_t round, int rank) {
    const int size = work->context->ranks.size;
    return work->resumed + round * size + tlrs_zigzag(round * size + rank, size);
}

static tlrs_status create_file(tlrs_pool *pool, job *work, const char *output, tlrs_error *err) {
    static const char *const orders[] = {"hilbert", "morton", "none"};
    const int precision = work->options->rule.precision;
    tlrs_kernel_header header = work->plan->header;
    if (header.part_count > 1 && work->worker.dense)
        TLRS_TRY(tlrs_survey_checksum(work->plan, work->worker.dense, &header.data_checksum, err));
    return tlrs_kernel_file_create(
        pool, work->context, output, &header, orders[work->options->order],
        precision == TLRS_ANY_PRECISION ? "auto" : tlrs_storage_types[precision].name, &work->file,
        err);
}

static tlrs_status allocate_slice(tlrs_pool *pool, int64_t stations, tlrs_factors *factors,
                                  tlrs_noise *noise, tlrs_error *err) {
    TLRS_ALLOC(pool, factors->panels, factors->panel_count, err);
    TLRS_ALLOC(pool, factors->scales, factors->scale_count, err);
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
        if (!(factors->values[p] =
                  tlrs_pool_alloc(pool, factors->value_count[p], (size_t)tlrs_value_bytes(p), err)))
            return TLRS_ENOMEM;
    if (noise->level > 0) TLRS_ALLOC(pool, noise->shares, stations, err);
    return TLRS_OK;
}

static void pass_to_root(const tlrs_ranks *ranks, int owner, void *data, int64_t bytes) {
    if (ranks->rank == 0) tlrs_ranks_receive(ranks, owner, data, bytes);
    if (ranks->rank == owner) tlrs_ranks_send(ranks, 0, data, bytes);
}

tlrs_status tlrs_slice_store(const tlrs_ranks *ranks, tlrs_kernel_file *file, int owner,
                             const tlrs_matrix *mine, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_tiling *tiling = ranks->rank == 0 ? file->header.tiling : mine->tiling;
    const int64_t stations = tiling ? tiling[0].station_count + tiling[1].station_count : 0;
    tlrs_factors factors = mine->factors;
    tlrs_noise noise = mine->noise;
    if (owner != 0) {
        pass_to_root(ranks, owner, &factors, sizeof factors);
        pass_to_root(ranks, owner, &noise.level, sizeof noise.level);
        if (ranks->rank == 0) noise.shares = NULL; /* They were those of its own slice. */
        TLRS_TRY(tlrs_agree(
            ranks,
            ranks->rank == 0 ? allocate_slice(scratch, stations, &factors, &noise, err) : TLRS_OK,
            err));
        if (noise.level > 0)
            pass_to_root(ranks, owner, noise.shares, stations * (int64_t)sizeof *noise.shares);
        pass_to_root(ranks, owner, factors.panels,
                     factors.panel_count * (int64_t)sizeof *factors.panels);
        pass_to_root(ranks, owner, factors.scales,
                     factors.scale_count * (int64_t)sizeof *factors.scales);
        for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
            pass_to_root(ranks, owner, factors.values[p],
                         factors.value_count[p] * tlrs_value_bytes(p));
    }
    return tlrs_agree(
        ranks,
        ranks->rank == 0 ? tlrs_kernel_file_append_denoised(file, &factors, noise, err) : TLRS_OK,
        err);
}

static bool has_failed(const job *work) {
    return work->worst_loss > work->options->rule.tolerance;
}

/* Each stream is given the slice of one of the coming rounds. */
static void work_ahead(job *work, int64_t round) {
    for (; work->begun < round + work->worker.stream_count; work->begun++) {
        const int64_t index = slice_for(work, work->begun, work->context->ranks.rank);
        if (index < work->plan->header.survey.bin_count)
            tlrs_survey_worker_begin(&work->worker, (int)(work->begun % work->worker.stream_count),
                                     &work->options->rule, index);
    }
}

/* Collective. */
static tlrs_status run_round(job *work, int64_t round, tlrs_error *err) {
    const tlrs_ranks *ranks = &work->context->ranks;
    const int64_t count = work->plan->header.survey.bin_count,
                  index = slice_for(work, round, ranks->rank);
    const int stream = (int)(round % work->worker.stream_count);
    tlrs_matrix matrix = {0};
    work_ahead(work, round);
    TLRS_TRY(tlrs_agree(
        ranks,
        index < count ? tlrs_survey_worker_finish(&work->worker, stream, &matrix, err) : TLRS_OK,
        err));
    work->worst_loss = fmax(work->worst_loss, matrix.loss);
    tlrs_ranks_max(ranks, &work->worst_loss, 1);
    for (int64_t i = 0; i < ranks->size && work->tried < count; i++, work->tried++) {
        const int owner = (int)tlrs_zigzag(round * ranks->size + i, ranks->size);
        if (!has_failed(work)) TLRS_TRY(tlrs_slice_store(ranks, &work->file, owner, &matrix, err));
    }
    if (has_failed(work)) return TLRS_OK;
    if (ranks->rank == 0 && index < count)
        tlrs_noise_watch_slice(&work->watch, &work->worker, stream, index, &matrix);
    tlrs_report(work->context, (tlrs_progress){"slices", (double)(work->tried - work->resumed),
                                               (double)(count - work->resumed), -1});
    return TLRS_OK;
}

static tlrs_status refuse_precision(const job *work, tlrs_error *err) {
    const tlrs_compression *rule = &work->options->rule;
    const double digit = pow(10, floor(log10(work->worst_loss)) - 1);
    return TLRS_FAIL(
        err, TLRS_ENUMERIC,
        "%s: %s cannot reach the tolerance %g; it reaches %.1e on the first %lld "
        "slices, so raise {tol} to that or use {precision} auto",
        tlrs_slice_reader_path(work->plan->reader, 0),
        rule->precision == TLRS_ANY_PRECISION ? "compression"
                                              : tlrs_storage_types[rule->precision].name,
        rule->tolerance, digit * ceil(1.01 * work->worst_loss / digit), (long long)work->tried);
}

static void warn_of_faint_slices(const job *work) {
    const tlrs_kernel_header *header = &work->file.header;
    const tlrs_survey *survey = &header->survey;
    double strongest = 0, faint_bytes = 0, bytes = 0;
    int64_t faint = 0, first = 0, last = survey->bin_count - 1;
    for (int64_t i = 0; i <= last; i++)
        strongest = fmax(strongest, header->norm[i]), bytes += (double)header->stored_bytes[i];
    if (strongest == 0 && header->part_count == 1)
        tlrs_warn(work->context, "%s: every slice is zero; check the file and the band",
                  tlrs_slice_reader_path(work->plan->reader, 0));
    if (strongest == 0) return;
    while (header->norm[first] < FAINT * strongest) first++;
    while (header->norm[last] < FAINT * strongest) last--;
    for (int64_t i = 0; i < survey->bin_count; i++)
        if ((i < first || i > last) && header->norm[i] > 0)
            faint++, faint_bytes += (double)header->stored_bytes[i];
    if (faint_bytes <= WORTH_A_WARNING * bytes) return;
    tlrs_warn(work->context,
              "%lld slice(s) have next to no energy (under %g of the strongest's norm) but take "
              "%.2g %% of the kernel; {fmin} %g {fmax} %g would leave them out",
              (long long)faint, FAINT, 100 * faint_bytes / bytes,
              floor(100 * tlrs_bin_frequency(&survey->sampling, survey->bins[first])) / 100,
              ceil(100 * tlrs_bin_frequency(&survey->sampling, survey->bins[last])) / 100);
}

/* The libraries that read the input take some memory that the cap cannot foresee. */
static void warn_of_excess_memory(const tlrs_context *context) {
    const double peak = (double)tlrs_peak_memory();
    if (context->memory_limit > 0 && peak > 1.05 * (double)context->memory_limit)
        tlrs_warn(context,
                  "reading the slices took %.0fM, more than {memory}; save them as HDF5 in "
                  "smaller chunks, or raise it",
                  ldexp(peak, -20));
}

static tlrs_status report_noise(tlrs_pool *pool, const job *work, tlrs_compress_summary *summary,
                                tlrs_error *err) {
    tlrs_noise_report report;
    TLRS_TRY(tlrs_noise_report_make(pool, &work->file, 1, &report, err));
    summary->noise = report.level;
    if (report.level > 0)
        tlrs_note(work->context, "dropped noise of %.3g %% of the data's norm", 100 * report.level);
    if (report.level > 0 && report.kept > 0)
        tlrs_note(work->context,
                  "%lld slice(s) had nothing that is surely noise, and were kept whole",
                  (long long)report.kept);
    if (report.level == 0)
        tlrs_note(work->context, "found nothing that is surely noise, so all the data were kept");
    for (int side = 0; side < 2; side++)
        if (report.stations[side])
            tlrs_warn(work->context, "far noisier than the rest, counting from 0: %s",
                      report.stations[side]);
    return TLRS_OK;
}

static tlrs_status finish(tlrs_pool *pool, job *work, tlrs_compress_summary *summary,
                          tlrs_error *err) {
    const tlrs_kernel_header *header = &work->file.header;
    *summary =
        (tlrs_compress_summary){.dense_bytes = work->worker.slice_bytes * header->survey.bin_count,
                                .resumed = work->resumed,
                                .device = work->worker.device_name,
                                .stepped_down = work->worker.stepped_down};
    for (int64_t i = 0; i < header->survey.bin_count; i++) {
        summary->stored_bytes += header->stored_bytes[i];
        summary->error = fmax(summary->error, header->error[i]);
    }
    warn_of_faint_slices(work);
    warn_of_excess_memory(work->context);
    TLRS_TRY(report_noise(pool, work, summary, err));
    return tlrs_kernel_file_commit(&work->file, err);
}

static tlrs_status run(tlrs_pool *pool, job *work, const char *output,
                       tlrs_compress_summary *summary, tlrs_error *err) {
    const tlrs_ranks *ranks = &work->context->ranks;
    const int64_t count = work->plan->header.survey.bin_count;
    TLRS_TRY(tlrs_survey_worker_open(pool, work->context, work->plan, work->options, &work->worker,
                                     err));
    TLRS_TRY(
        tlrs_agree(ranks, ranks->rank == 0 ? create_file(pool, work, output, err) : TLRS_OK, err));
    work->resumed = work->file.written;
    tlrs_ranks_broadcast(ranks, 0, &work->resumed, sizeof work->resumed);
    work->tried = work->resumed;
    tlrs_note_resumption(work->context, work->resumed, count, "slices");
    tlrs_report(work->context, (tlrs_progress){"slices", 0, (double)(count - work->resumed), -1});
    for (int64_t round = 0; work->tried < count; round++) {
        if (has_failed(work) && (double)(round * work->worker.slice_bytes) > SURVEYED_BYTES) break;
        TLRS_TRY(run_round(work, round, err));
    }
    if (has_failed(work)) return refuse_precision(work, err);
    double stepped_down = (double)work->worker.stepped_down;
    tlrs_ranks_sum(ranks, &stepped_down, 1);
    work->worker.stepped_down = (int64_t)stepped_down;
    tlrs_stop_ignore(ranks->stop);
    tlrs_memory_set_cap(0); /* The slices are done, and a finished kernel is not given up. */
    return tlrs_agree(ranks, ranks->rank == 0 ? finish(pool, work, summary, err) : TLRS_OK, err);
}

tlrs_status tlrs_survey_compress(const tlrs_context *context, const tlrs_survey_plan *plan,
                                 const tlrs_compress_options *options, const char *output,
                                 tlrs_compress_summary *summary, tlrs_error *err) {
    job work = {.context = context, .plan = plan, .options = options};
    tlrs_pool pool = {0};
    const tlrs_status status = tlrs_pool_finish(&pool, run(&pool, &work, output, summary, err));
    return tlrs_survey_explain_memory(context, plan, status, err);
}
