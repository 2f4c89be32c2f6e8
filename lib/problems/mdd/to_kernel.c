/* MDD to a compressed kernel. The file keeps its own record of the slices that are done, so the
 * driver is given only the frequencies that are left. A slice is compressed while the next is
 * solved, where the job overlaps. */
#include "compress/in_bases.h"
#include "compress/survey_job.h"
#include "core/background.h"
#include "core/parallel.h"
#include "io/output/checkpoint.h"
#include "problems/mdd/by_frequency.h"

#include <complex.h>
#include <string.h>

static const double USUAL_TOLERANCE = 1e-2;
static const double LEAST_IN_BASES = 2e-5;  /* The bases are orthonormal only to rounding. */
static const double DRAFT = 1.25;           /* what compression takes, as a share of its input */
static const double SECONDS_A_VALUE = 4e-8; /* of compression, on one core */

/* Its address must not change. */
typedef struct {
    tlrs_by_frequency job;
    const tlrs_context *context; /* with the checkpoint, which the driver does not get */
    tlrs_kernel_header header;
    tlrs_kernel_file file; /* on rank 0 */
    int64_t first;         /* of the driver's frequencies */
    int64_t stored;        /* slices in the file */
    bool in_bases;         /* The result is compressed without being expanded. */

    /* The slice that is being compressed. */
    int64_t index, round_start;
    tlrs_slice_tally tally;
    tlrs_c32 *values, *bases[2];
    int64_t *lengths[2];
    double factor;
    tlrs_background *background;
    tlrs_pool pool;
    tlrs_matrix matrix;
    tlrs_error failure;
} inversion;

static bool same_tiles(const tlrs_tiling *a, const tlrs_tiling *b) {
    return a->tile_count == b->tile_count &&
           memcmp(a->station, b->station, (size_t)a->station_count * sizeof *a->station) == 0 &&
           memcmp(a->tile_start, b->tile_start,
                  (size_t)(a->tile_count + 1) * sizeof *a->tile_start) == 0;
}

static bool has_one_tiling(const tlrs_kernel *kernel) {
    for (int64_t part = 1; part < tlrs_kernel_parts(kernel); part++)
        if (!same_tiles(&tlrs_kernel_tiling(kernel, 0)[TLRS_RECEIVERS],
                        &tlrs_kernel_tiling(kernel, part)[TLRS_RECEIVERS]))
            return false;
    return true;
}

/* Without reciprocity the answers for a whole up-going kernel lie in the two receivers' bases,
 * and the result keeps their tiles. */
static tlrs_status plan_tiles(tlrs_pool *pool, inversion *work, tlrs_error *err) {
    const tlrs_deconvolution *mdd = &work->job.mdd;
    const tlrs_upgoing_slices up = tlrs_upgoing_as_slices(mdd->up);
    tlrs_tiling *tiling = work->header.tiling;
    int64_t *receiver;
    tiling[TLRS_SOURCES] = tiling[TLRS_RECEIVERS] =
        tlrs_kernel_tiling(mdd->down, 0)[TLRS_RECEIVERS];
    if (mdd->options->virtual_sources)
        return tlrs_tiling_make(pool, &work->job.survey.sources, TLRS_ORDER_HILBERT,
                                tlrs_largest_tile(tiling), &tiling[TLRS_SOURCES], err);
    work->in_bases = up.kernel && !mdd->options->reciprocal && has_one_tiling(mdd->down) &&
                     has_one_tiling(up.kernel) && work->header.tolerance >= LEAST_IN_BASES;
    if (!work->in_bases) return TLRS_OK;
    const tlrs_tiling *of_up = &tlrs_kernel_tiling(up.kernel, 0)[TLRS_RECEIVERS];
    tiling[TLRS_SOURCES] = *of_up;
    TLRS_ALLOC(pool, receiver, of_up->station_count, err);
    TLRS_ALLOC(pool, tiling[TLRS_SOURCES].station, of_up->station_count, err);
    for (int64_t r = 0; r < of_up->station_count; r++) receiver[up.receiver[r]] = r;
    for (int64_t i = 0; i < of_up->station_count; i++)
        tiling[TLRS_SOURCES].station[i] = receiver[of_up->station[i]];
    return TLRS_OK;
}

/* The tallies are saved before each of the file's own notes, and hold once that has followed. */
static tlrs_status open_file(tlrs_pool *pool, inversion *work, tlrs_error *err) {
    const tlrs_context *context = work->context;
    TLRS_TRY(plan_tiles(pool, work, err));
    if (context->ranks.rank > 0 || context->estimate) return TLRS_OK;
    TLRS_TRY(tlrs_kernel_file_create(pool, context, work->job.mdd.options->output, &work->header,
                                     "inherited", "auto", &work->file, err));
    for (struct tlrs_frequency_tallies saved;
         tlrs_checkpoint_recall(context->checkpoint, &saved, sizeof saved);) {
        TLRS_TRY(tlrs_kernel_file_recall(&work->file, err));
        if (work->file.written > work->stored) work->job.tallies = saved;
        work->stored = work->file.written;
    }
    return TLRS_OK;
}

/* Of the result's sides, the sources come from the up-going field. */
static const tlrs_extents *extents_of(const inversion *work, tlrs_side side) {
    return &work->job.mdd.extents[side == TLRS_SOURCES ? TLRS_UPGOING : TLRS_DOWNGOING];
}

static int64_t most_values(const inversion *work) {
    return work->in_bases ? extents_of(work, 0)->most.size[1] * extents_of(work, 1)->most.size[1]
                          : work->job.survey.sources.count * work->job.survey.receivers.count;
}

static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    TLRS_TRY(tlrs_by_frequency_make(pool, &work->job, job, err));
    TLRS_STAGING_ALLOC(pool, job->device, work->values, most_values(work), err);
    for (int side = 0; work->in_bases && side < 2; side++) {
        TLRS_STAGING_ALLOC(pool, job->device, work->bases[side],
                           extents_of(work, side)->most.basis_values[1] + TLRS_LARGEST_TILE, err);
        TLRS_ALLOC(pool, work->lengths[side], work->header.tiling[side].tile_count, err);
    }
    if (pool->count && !tlrs_pool_count(pool, TLRS_HOST_MEMORY,
                                        DRAFT * sizeof(tlrs_c32) * (double)most_values(work), err))
        return TLRS_ENOMEM;
    work->index = work->round_start = -1;
    TLRS_TRY(tlrs_pool_adopt(pool, &work->pool, err));
    return tlrs_background_make(pool, &work->background, err);
}

/* The compressor finds no shorter bases where the fields' own are short and as coarsely cut. */
static bool has_tight_bases(const inversion *work) {
    const tlrs_kernel *fields[2] = {work->job.solver.slices.kernel, work->job.mdd.down};
    for (int side = 0; side < 2; side++) {
        int64_t length = 0;
        for (int64_t i = 0; i < work->header.tiling[side].tile_count; i++)
            length += work->lengths[side][i];
        if (2 * length > work->header.tiling[side].station_count ||
            fields[side]->tolerance < work->header.tolerance)
            return false;
    }
    return true;
}

static void compress(void *state) {
    inversion *work = state;
    const tlrs_tiling *tiling = work->header.tiling;
    const tlrs_compression rule = {
        .tolerance = work->header.tolerance,
        .precision = TLRS_ANY_PRECISION,
        .shared_bases = !work->in_bases || !has_tight_bases(work),
        .seed = tlrs_random_bits(1, (uint64_t)work->job.survey.bins[work->index])};
    const tlrs_slice_in_bases slice = {tiling,
                                       {work->lengths[0], work->lengths[1]},
                                       {work->bases[0], work->bases[1]},
                                       work->values,
                                       work->factor};
    tlrs_error err;
    if ((work->in_bases
             ? tlrs_matrix_compress_in_bases(&work->pool, &rule, &slice, &work->matrix, &err)
             : tlrs_matrix_compress(&work->pool, tiling, &rule, work->values, &work->matrix,
                                    &err)) != TLRS_OK)
        work->failure = err;
}

/* The slice [virtual source][receiver] is conj(Z_up) core^T Z^T. */
static void fetch_in_bases(inversion *work, const tlrs_job *job) {
    const tlrs_frequency_solver *solver = &work->job.solver;
    const tlrs_reduced *of[2] = {&solver->up_slice, &solver->factored->slice};
    const int64_t value = sizeof(tlrs_c32);
    int64_t filled[2] = {0}, values[2] = {0};
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < work->header.tiling[side].tile_count; i++) {
            work->lengths[side][i] = solver->up_index < 0 ? 0 : of[side]->length[TLRS_RECEIVERS][i];
            filled[side] += work->lengths[side][i];
            values[side] += work->lengths[side][i] * tlrs_tile_size(&work->header.tiling[side], i);
        }
    if (filled[0] == 0 || filled[1] == 0) return;
    const tlrs_dense core = tlrs_frequency_core(solver);
    job->device->ops->copy_rows(job->device, work->values, filled[1] * value, core.at,
                                core.pitch * value, filled[1] * value, filled[0]);
    for (int side = 0; side < 2; side++)
        tlrs_device_transfer(job->device, work->bases[side], of[side]->bases[TLRS_RECEIVERS],
                             values[side] * value);
    for (int64_t i = 0; i < values[0]; i++) work->bases[0][i] = conjf(work->bases[0][i]);
    work->factor = solver->factored->scale / job->loaded.unit;
}

static tlrs_status fetch_dense(inversion *work, const tlrs_job *job, int64_t index,
                               tlrs_error *err) {
    const int64_t total = work->job.survey.sources.count, row = work->job.survey.receivers.count;
    for (int64_t first = 0; first < total; first += job->width) {
        const tlrs_span piece = {first, tlrs_min(job->width, total - first)};
        const float *values;
        TLRS_TRY(tlrs_by_frequency_answer(&work->job, index, piece, &values, err));
        tlrs_device_transfer(job->device, work->values + first * row, values,
                             piece.count * row * (int64_t)sizeof(tlrs_c32));
    }
    return TLRS_OK;
}

static tlrs_status fetch(inversion *work, const tlrs_job *job, int64_t index, tlrs_error *err) {
    const float *probed;
    if (!work->in_bases) return fetch_dense(work, job, index, err);
    fetch_in_bases(work, job);
    return tlrs_by_frequency_answer(&work->job, index, (tlrs_span){work->job.probe.source, 1},
                                    &probed, err);
}

static tlrs_status check_slice(const inversion *work, tlrs_error *err) {
    const tlrs_factors *factors = &work->matrix.factors;
    if (work->failure.status != TLRS_OK) *err = work->failure;
    TLRS_TRY(work->failure.status);
    if (work->index < 0 || (factors->error <= work->header.tolerance && isfinite(factors->norm)))
        return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_ENUMERIC,
        "%s: at %.4g Hz, compression cannot reach {tol} %g; raise it, or use {to} slices",
        work->job.mdd.options->output,
        tlrs_bin_frequency(&work->job.survey.sampling, work->job.survey.bins[work->index]),
        work->header.tolerance);
}

/* Collective. Counts the slice that is stored next. */
static tlrs_status save_tallies(inversion *work, const tlrs_job *job, tlrs_error *err) {
    tlrs_by_frequency_tally(&work->job, job,
                            work->stored == work->index ? work->tally : (tlrs_slice_tally){0});
    return tlrs_job_agree(job,
                          tlrs_checkpoint_save(work->context->checkpoint, &work->job.tallies,
                                               sizeof work->job.tallies, err),
                          err);
}

/* Collective. Writes the slices of the last round, if it has not been done. */
static tlrs_status store_round(inversion *work, const tlrs_job *job, tlrs_error *err) {
    const tlrs_ranks *ranks = &job->context->ranks;
    if (work->round_start < 0) return TLRS_OK;
    tlrs_background_wait(work->background);
    TLRS_TRY(tlrs_job_agree(job, check_slice(work, err), err));
    for (; work->stored < tlrs_min(work->round_start + ranks->size, work->job.survey.bin_count);
         work->stored++) {
        TLRS_TRY(save_tallies(work, job, err));
        tlrs_pool scratch = {0};
        TLRS_TRY(
            tlrs_pool_finish(&scratch, tlrs_slice_store(&scratch, ranks, &work->file,
                                                        (int)(work->stored - work->round_start),
                                                        work->matrix.factors, err)));
    }
    tlrs_pool_release(&work->pool);
    work->index = work->round_start = -1;
    return TLRS_OK;
}

static tlrs_status solve_frequency(void *state, tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    tlrs_frequency_solver *solver = &work->job.solver;
    const bool busy = tlrs_job_batch(job).count > 0;
    const int64_t start = work->first + job->round * job->takers, index = start + job->taker;
    TLRS_TRY(tlrs_job_agree(job,
                            busy ? tlrs_frequency_begin(solver, index, index + job->takers,
                                                        &solver->direct.current, err)
                                 : TLRS_OK,
                            err));
    TLRS_TRY(store_round(work, job, err));
    TLRS_TRY(tlrs_job_agree(job, busy ? fetch(work, job, index, err) : TLRS_OK, err));
    TLRS_TRY(tlrs_device_check(job->device, &job->context->ranks, err));
    work->tally = tlrs_by_frequency_take(&work->job);
    work->round_start = start;
    work->index = busy ? index : -1;
    if (busy && job->overlaps) tlrs_background_start(work->background, compress, work);
    if (busy && !job->overlaps) compress(work);
    return job->overlaps && job->round + 1 < job->rounds ? TLRS_OK : store_round(work, job, err);
}

static tlrs_status finish(void *state, const tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    const tlrs_survey *survey = &work->job.survey;
    tlrs_mdd_summary *summary = work->job.mdd.summary;
    tlrs_parameter parameters[TLRS_MDD_PARAMETERS];
    tlrs_by_frequency_tally(&work->job, job,
                            (tlrs_slice_tally){0}); /* All may have been resumed. */
    tlrs_by_frequency_finish(&work->job, job, parameters);
    if (job->context->ranks.rank > 0) return TLRS_OK;
    summary->dense_bytes = survey->bin_count * survey->sources.count * survey->receivers.count *
                           (int64_t)sizeof(tlrs_c32);
    for (int64_t i = 0; i < survey->bin_count; i++) {
        summary->stored_bytes += work->file.header.stored_bytes[i];
        summary->error = fmax(summary->error, work->file.header.error[i]);
    }
    tlrs_note(
        job->context, "the result takes %.4g MB in place of %.4g MB, with an error of at most %.3g",
        1e-6 * (double)summary->stored_bytes, 1e-6 * (double)summary->dense_bytes, summary->error);
    TLRS_TRY(tlrs_kernel_file_record(&work->file, parameters, err));
    return tlrs_kernel_file_commit(&work->file, err);
}

static tlrs_status estimate(void *state, const tlrs_job *job, tlrs_effort *effort,
                            tlrs_error *err) {
    const inversion *work = state;
    TLRS_TRY(tlrs_by_frequency_estimate(state, job, effort, err));
    effort->other_seconds +=
        SECONDS_A_VALUE * (double)most_values(work) * (double)job->rounds / tlrs_thread_count();
    return TLRS_OK;
}

/* A deconvolved field has a flatter spectrum, and so takes more bytes a value than its kernel. */
static double likely_bytes(const inversion *work) {
    const tlrs_survey *survey = &work->job.survey;
    const tlrs_kernel *down = work->job.mdd.down;
    const double dense = sizeof(tlrs_c32) * (double)survey->bin_count *
                         (double)survey->sources.count * (double)survey->receivers.count;
    return dense * fmin(1, 2 * (double)down->stored_bytes / (double)down->dense_bytes) +
           tlrs_estimate_header(survey->sources.count + survey->receivers.count);
}

static tlrs_status run(tlrs_pool *pool, inversion *work, tlrs_problem *problem, tlrs_error *err) {
    const tlrs_context *context = work->context;
    tlrs_job_summary *summary = &work->job.mdd.summary->job;
    tlrs_context unsaved = *context;
    unsaved.checkpoint = NULL;
    TLRS_TRY(tlrs_agree(&context->ranks, open_file(pool, work, err), err));
    tlrs_ranks_broadcast(&context->ranks, 0, &work->stored, sizeof work->stored);
    tlrs_ranks_broadcast(&context->ranks, 0, &work->job.tallies, sizeof work->job.tallies);
    const int64_t resumed = work->stored;
    tlrs_note_resumption(context, resumed, problem->total, problem->unit);
    work->first = tlrs_min(resumed, problem->total - 1); /* The driver needs one round. */
    problem->total -= work->first;
    TLRS_TRY(
        tlrs_job_run(&unsaved, &work->job.options, problem, (tlrs_destination){0}, summary, err));
    summary->resumed = resumed;
    if (context->estimate) context->estimate->output = likely_bytes(work);
    return TLRS_OK;
}

tlrs_status tlrs_mdd_to_kernel(const tlrs_context *context, tlrs_deconvolution shared,
                               tlrs_error *err) {
    static const tlrs_field no_fields[] = {{0}};
    const double tolerance = shared.options->tolerance;
    inversion work = {.context = context};
    tlrs_problem problem = tlrs_by_frequency_start(&work.job, shared);
    tlrs_pool pool = {0};
    work.header = (tlrs_kernel_header){.survey = work.job.survey,
                                       .dimensions = shared.down->dimensions,
                                       .tolerance = tolerance > 0 ? tolerance : USUAL_TOLERANCE,
                                       .part_count = 1};
    problem.steps.make = make;
    problem.steps.solve_batch = solve_frequency;
    problem.steps.finish = finish;
    problem.steps.estimate = estimate;
    problem.output = (tlrs_layout){.slices = &work.job.survey, .fields = no_fields};
    return tlrs_pool_finish(&pool, run(&pool, &work, &problem, err));
}
