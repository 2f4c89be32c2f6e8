#include "compress/survey_job.h"

#include "compress/storage.h"
#include "compress/survey_checksum.h"
#include "compress/survey_memory.h"

#include <math.h>
#include <string.h>

static const double FAINT = 1e-3;           /* of the strongest slice's norm */
static const double WORTH_A_WARNING = 0.05; /* of the kernel's bytes, spent on faint slices */
static const double SURVEYED_BYTES = 2e9; /* a rank reads on this far to see what can be reached */

typedef struct {
    const tlrs_context *context;
    const tlrs_survey_plan *plan;
    const tlrs_compress_options *options;
    tlrs_c32 *dense;
    int64_t slice_bytes;
    tlrs_kernel_file file; /* on rank 0 */
    double worst_error;    /* over all ranks */
    int64_t resumed;       /* slices that earlier runs saved */
    int64_t tried;
} job;

/* The ranks work in rounds, on neighbouring frequencies that cost about the same. */
static int64_t slice_for(const job *work, int64_t round, int rank) {
    const int size = work->context->ranks.size;
    return work->resumed + round * size + tlrs_zigzag(round * size + rank, size);
}

static tlrs_status allocate_slice(tlrs_pool *pool, job *work, tlrs_error *err) {
    if (work->context->ranks.rank >= work->plan->header.survey.bin_count) return TLRS_OK;
    TLRS_TRY(tlrs_survey_limit_memory(pool, work->context, work->plan, err));
    TLRS_ALLOC(pool, work->dense, work->slice_bytes / (int64_t)sizeof *work->dense, err);
    /* The pages are touched now, so that they count in what is left for all later buffers. */
    if (work->context->memory_limit > 0) memset(work->dense, 1, (size_t)work->slice_bytes);
    return TLRS_OK;
}

static tlrs_status create_file(tlrs_pool *pool, job *work, const char *output, tlrs_error *err) {
    static const char *const orders[] = {"hilbert", "morton", "none"};
    const int precision = work->options->rule.precision;
    tlrs_kernel_header header = work->plan->header;
    if (header.part_count > 1 && work->dense)
        TLRS_TRY(tlrs_survey_checksum(work->plan, work->dense, &header.data_checksum, err));
    return tlrs_kernel_file_create(
        pool, work->context, output, &header, orders[work->options->order],
        precision == TLRS_ANY_PRECISION ? "auto" : tlrs_storage_types[precision].name, &work->file,
        err);
}

static tlrs_status allocate_factors(tlrs_pool *pool, tlrs_factors *factors, tlrs_error *err) {
    TLRS_ALLOC(pool, factors->panels, factors->panel_count, err);
    TLRS_ALLOC(pool, factors->scales, factors->scale_count, err);
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
        if (!(factors->values[p] =
                  tlrs_pool_alloc(pool, factors->value_count[p], (size_t)tlrs_value_bytes(p), err)))
            return TLRS_ENOMEM;
    return TLRS_OK;
}

static void pass_to_root(const tlrs_ranks *ranks, int owner, void *data, int64_t bytes) {
    if (ranks->rank == 0) tlrs_ranks_receive(ranks, owner, data, bytes);
    if (ranks->rank == owner) tlrs_ranks_send(ranks, 0, data, bytes);
}

tlrs_status tlrs_slice_store(tlrs_pool *scratch, const tlrs_ranks *ranks, tlrs_kernel_file *file,
                             int owner, tlrs_factors factors, tlrs_error *err) {
    if (owner != 0) {
        pass_to_root(ranks, owner, &factors, sizeof factors);
        TLRS_TRY(tlrs_agree(
            ranks, ranks->rank == 0 ? allocate_factors(scratch, &factors, err) : TLRS_OK, err));
        pass_to_root(ranks, owner, factors.panels,
                     factors.panel_count * (int64_t)sizeof *factors.panels);
        pass_to_root(ranks, owner, factors.scales,
                     factors.scale_count * (int64_t)sizeof *factors.scales);
        for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
            pass_to_root(ranks, owner, factors.values[p],
                         factors.value_count[p] * tlrs_value_bytes(p));
    }
    return tlrs_agree(
        ranks, ranks->rank == 0 ? tlrs_kernel_file_append(file, &factors, err) : TLRS_OK, err);
}

static bool has_failed(const job *work) {
    return work->worst_error > work->options->rule.tolerance;
}

/* The result does not depend on the threads, so a slice that lacks memory is tried with fewer. */
static tlrs_status compress_own_slice(tlrs_pool *pool, const job *work, int64_t round,
                                      tlrs_matrix *matrix, tlrs_error *err) {
    const int rank = work->context->ranks.rank;
    const int64_t mine = slice_for(work, round, rank);
    tlrs_status status;
    if (mine >= work->plan->header.survey.bin_count) return TLRS_OK;
    do {
        tlrs_pool_release(pool);
        status = tlrs_survey_plan_compress(pool, work->plan, &work->options->rule, mine,
                                           work->dense, matrix, err);
    } while (status == TLRS_ENOMEM && tlrs_survey_shed_threads(work->context, work->plan));
    return status;
}

static tlrs_status run_round(tlrs_pool *pool, job *work, int64_t round, tlrs_error *err) {
    const tlrs_ranks *ranks = &work->context->ranks;
    const int64_t count = work->plan->header.survey.bin_count;
    tlrs_matrix matrix = {0};
    TLRS_TRY(tlrs_agree(ranks, compress_own_slice(pool, work, round, &matrix, err), err));
    work->worst_error = fmax(work->worst_error, matrix.factors.error);
    tlrs_ranks_max(ranks, &work->worst_error, 1);
    for (int64_t i = 0; i < ranks->size && work->tried < count; i++, work->tried++) {
        const int owner = (int)tlrs_zigzag(round * ranks->size + i, ranks->size);
        tlrs_pool scratch = {0};
        if (!has_failed(work))
            TLRS_TRY(tlrs_pool_finish(&scratch, tlrs_slice_store(&scratch, ranks, &work->file,
                                                                 owner, matrix.factors, err)));
    }
    return TLRS_OK;
}

static tlrs_status refuse_precision(const job *work, tlrs_error *err) {
    const tlrs_compression *rule = &work->options->rule;
    const double digit = pow(10, floor(log10(work->worst_error)) - 1);
    return TLRS_FAIL(
        err, TLRS_ENUMERIC,
        "%s: %s cannot reach the tolerance %g; it reaches %.1e on the first %lld "
        "slices, so raise {tol} to that or use {precision} auto",
        tlrs_slice_reader_path(work->plan->reader, 0),
        rule->precision == TLRS_ANY_PRECISION ? "compression"
                                              : tlrs_storage_types[rule->precision].name,
        rule->tolerance, digit * ceil(1.01 * work->worst_error / digit), (long long)work->tried);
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

static tlrs_status finish(job *work, tlrs_compress_summary *summary, tlrs_error *err) {
    const tlrs_kernel_header *header = &work->file.header;
    *summary = (tlrs_compress_summary){.dense_bytes = work->slice_bytes * header->survey.bin_count,
                                       .resumed = work->resumed};
    for (int64_t i = 0; i < header->survey.bin_count; i++) {
        summary->stored_bytes += header->stored_bytes[i];
        summary->error = fmax(summary->error, header->error[i]);
    }
    warn_of_faint_slices(work);
    warn_of_excess_memory(work->context);
    return tlrs_kernel_file_commit(&work->file, err);
}

static tlrs_status run(tlrs_pool *pool, job *work, const char *output,
                       tlrs_compress_summary *summary, tlrs_error *err) {
    const tlrs_ranks *ranks = &work->context->ranks;
    const int64_t count = work->plan->header.survey.bin_count;
    TLRS_TRY(tlrs_agree(ranks, allocate_slice(pool, work, err), err));
    TLRS_TRY(
        tlrs_agree(ranks, ranks->rank == 0 ? create_file(pool, work, output, err) : TLRS_OK, err));
    work->resumed = work->file.written;
    tlrs_ranks_broadcast(ranks, 0, &work->resumed, sizeof work->resumed);
    work->tried = work->resumed;
    tlrs_note_resumption(work->context, work->resumed, count, "slices");
    const double left = (double)(count - work->resumed);
    tlrs_report(work->context, (tlrs_progress){"slices", 0, left, -1});
    for (int64_t round = 0; work->tried < count; round++) {
        if (has_failed(work) && (double)(round * work->slice_bytes) > SURVEYED_BYTES) break;
        tlrs_pool scratch = {0};
        TLRS_TRY(tlrs_pool_finish(&scratch, run_round(&scratch, work, round, err)));
        if (!has_failed(work))
            tlrs_report(work->context,
                        (tlrs_progress){"slices", (double)(work->tried - work->resumed), left, -1});
    }
    if (has_failed(work)) return refuse_precision(work, err);
    tlrs_stop_ignore(ranks->stop);
    tlrs_memory_set_cap(0); /* The slices are done, and a finished kernel is not given up. */
    return tlrs_agree(ranks, ranks->rank == 0 ? finish(work, summary, err) : TLRS_OK, err);
}

tlrs_status tlrs_survey_compress(const tlrs_context *context, const tlrs_survey_plan *plan,
                                 const tlrs_compress_options *options, const char *output,
                                 tlrs_compress_summary *summary, tlrs_error *err) {
    const tlrs_survey *survey = &plan->header.survey;
    job work = {.context = context,
                .plan = plan,
                .options = options,
                .slice_bytes =
                    survey->sources.count * survey->receivers.count * (int64_t)sizeof(tlrs_c32)};
    tlrs_pool pool = {0};
    const tlrs_status status = tlrs_pool_finish(&pool, run(&pool, &work, output, summary, err));
    return tlrs_survey_explain_memory(context, plan, status, err);
}
