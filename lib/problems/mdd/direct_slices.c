/* An up-going kernel Y M Z^H is never expanded. The columns of Y M are solved for, and Z^H then
 * mixes their answers into those of the virtual sources. */
#include "problems/mdd/direct_slices.h"

#include "compress/storage.h"
#include "problems/mdd/direct.h"
#include "problems/mdd/sigma.h"
#include "run/dry_run.h"

#include <complex.h>

enum { NARROWEST = 8, CPU_WIDTH = 1024, GPU_WIDTH = 4096 }; /* of a piece of a slice, in columns */

typedef struct {
    const tlrs_mdd_options *options;
    tlrs_upgoing_slices up;
    tlrs_survey survey; /* of the result */
    tlrs_slice_writer *writer;
    tlrs_job job;
    tlrs_direct_solver direct;
    int64_t width;
    float *field;   /* on the device: a piece at the stations */
    tlrs_c32 *rows; /* the same on the host */

    int64_t up_index; /* of this round's frequency; negative if the result is zero */
    double gain;      /* of its energies */
    double energies[2];
    struct {
        double data, misfit, fallbacks;
    } tallies;

    /* With an up-going kernel. */
    tlrs_reduced up_slice;
    float *answers, *mixed;
    int64_t *place, *picks, *picks_there; /* sorted positions: of receivers, of virtual sources */
} inversion;

static int64_t field_floats(const inversion *work, int64_t width) {
    const tlrs_survey *down = &work->direct.down->survey;
    return tlrs_dense_floats(tlrs_max(down->sources.count, down->receivers.count), width);
}

static int64_t model_floats(const inversion *work, int64_t columns) {
    return tlrs_dense_floats(work->direct.extents.most.size[TLRS_RECEIVERS], columns);
}

static double bytes_at(const inversion *work, const tlrs_device *device, int64_t width) {
    const tlrs_extent up = work->direct.up.most;
    const int64_t for_kernel =
        tlrs_reduced_floats(up) + model_floats(work, up.size[1] + work->survey.receivers.count);
    return tlrs_direct_bytes(&work->direct, device, width) +
           sizeof(float) * (double)(field_floats(work, width) + (work->up.kernel ? for_kernel : 0));
}

static double least_bytes(const void *state, const tlrs_device *device, int64_t frequencies) {
    (void)frequencies;
    return bytes_at(state, device, NARROWEST);
}

static int64_t widest_piece(const inversion *work, const tlrs_device *device, double spare) {
    const int64_t asked = work->options->job.batch;
    int64_t width = tlrs_min(asked            ? asked
                             : device->is_gpu ? GPU_WIDTH
                                              : CPU_WIDTH,
                             tlrs_max(work->survey.sources.count, work->direct.up.most.size[1]));
    while (width > NARROWEST &&
           bytes_at(work, device, width) - bytes_at(work, device, NARROWEST) > spare)
        width = tlrs_round_up(width / 2, NARROWEST);
    return width;
}

static tlrs_status make_workspace(tlrs_pool *pool, inversion *work, double sigma, tlrs_error *err) {
    tlrs_device *device = work->job.device;
    tlrs_direct_solver *direct = &work->direct;
    const int64_t receivers = work->survey.receivers.count,
                  floats = field_floats(work, work->width);
    TLRS_TRY(tlrs_direct_make(pool, direct, &work->job, sigma, work->width, err));
    TLRS_DEVICE_ALLOC(pool, device, work->field, floats, err);
    work->rows = (tlrs_c32 *)work->field;
    if (device->is_gpu) TLRS_STAGING_ALLOC(pool, device, work->rows, floats / 2, err);
    if (!work->up.kernel) return TLRS_OK;
    TLRS_DEVICE_ALLOC(pool, device, work->answers, model_floats(work, direct->up.most.size[1]),
                      err);
    TLRS_DEVICE_ALLOC(pool, device, work->mixed, model_floats(work, receivers), err);
    TLRS_ALLOC(pool, work->place, receivers, err);
    TLRS_ALLOC(pool, work->picks, work->survey.sources.count, err);
    TLRS_DEVICE_ALLOC(pool, device, work->picks_there, work->survey.sources.count, err);
    return tlrs_reduced_make(pool, &direct->algebra, work->up.survey, direct->up.most,
                             &work->up_slice, err);
}

/* The data are `scale` times the traces, which have that energy. */
static tlrs_status solve(inversion *work, tlrs_view traces, double energy, double scale,
                         tlrs_dense model, tlrs_error *err) {
    tlrs_direct_solver *direct = &work->direct;
    const tlrs_normal_equations *equations = &direct->current.equations;
    const tlrs_dense data = tlrs_dense_at(direct->data, equations->a.rows, model.columns);
    TLRS_TRY(tlrs_direct_solve(direct, &direct->current, traces, model, err));
    const double beyond_bases = fmax(0, energy - tlrs_dense_energy(&direct->refiner, data));
    work->energies[0] += work->gain * scale * scale * energy;
    work->energies[1] +=
        work->gain * scale * scale *
        (beyond_bases + tlrs_normal_equations_misfit(&direct->refiner, equations, data, model));
    return TLRS_OK;
}

static tlrs_dense mixed_answers(const inversion *work) {
    return tlrs_dense_at(work->mixed, work->direct.current.slice.core.columns,
                         work->survey.receivers.count);
}

static tlrs_status solve_for_kernel(inversion *work, tlrs_error *err) {
    tlrs_direct_solver *direct = &work->direct;
    const tlrs_reduced *up = &work->up_slice;
    const double norm = work->up.kernel->slices[work->up_index].norm;
    const tlrs_dense answers =
        tlrs_dense_at(work->answers, direct->current.slice.core.columns, up->core.columns);
    for (int64_t first = 0; first < answers.columns; first += work->width) {
        const int64_t count = tlrs_min(work->width, answers.columns - first);
        const tlrs_dense piece = tlrs_dense_columns(up->core, first, count);
        const tlrs_view traces =
            tlrs_view_of(tlrs_dense_at(work->field, work->up.survey->sources.count, count));
        tlrs_reduced_expand(up, TLRS_SOURCES, piece, direct->spare, 1, traces);
        TLRS_TRY(solve(work, traces, tlrs_dense_energy(&direct->refiner, piece), norm,
                       tlrs_dense_columns(answers, first, count), err));
    }
    tlrs_reduced_widen(up, answers, mixed_answers(work));
    for (int64_t i = 0; i < work->survey.receivers.count; i++)
        work->place[up->tiling[TLRS_RECEIVERS].station[i]] = i;
    for (int64_t i = 0; i < work->survey.sources.count; i++)
        work->picks[i] = work->place[work->up.column[i]];
    tlrs_device_transfer(work->job.device, work->picks_there, work->picks,
                         work->survey.sources.count * (int64_t)sizeof *work->picks);
    return TLRS_OK;
}

static tlrs_status solve_for_columns(inversion *work, tlrs_span piece, tlrs_dense model,
                                     double *scale, tlrs_error *err) {
    const tlrs_survey *up = work->up.survey;
    const int64_t values = up->sources.count * piece.count;
    const double start = tlrs_seconds();
    TLRS_TRY(tlrs_slice_reader_read_columns(work->up.reader, work->up_index,
                                            work->up.column + piece.first, piece.count, work->rows,
                                            err));
    work->direct.read_seconds += tlrs_seconds() - start;
    for (int64_t i = 0; tlrs_bin_is_real(&up->sampling, up->bins[work->up_index]) && i < values;
         i++)
        work->rows[i] = crealf(work->rows[i]);
    *scale = sqrt(tlrs_energy(work->rows, values));
    const double factor = tlrs_ratio(1, *scale);
    for (int64_t i = 0; i < values; i++) work->rows[i] = (tlrs_c32)(factor * work->rows[i]);
    if (work->job.device->is_gpu)
        tlrs_device_transfer(work->job.device, work->field, work->rows,
                             values * (int64_t)sizeof *work->rows);
    const tlrs_view traces = {
        .at = work->field, .row_step = 2 * piece.count, .column_step = 2, .imaginary_step = 1};
    return solve(work, traces, 1, *scale, model, err);
}

/* Negative where the up-going field lacks that frequency of the kernel, or the kernel has ended. */
static int64_t up_index_of(const inversion *work, int64_t index) {
    return index < work->survey.bin_count
               ? tlrs_survey_find_bin(work->up.survey, work->survey.bins[index])
               : -1;
}

static tlrs_status begin_frequency(inversion *work, int64_t index, tlrs_error *err) {
    tlrs_direct_solver *direct = &work->direct;
    const int64_t later = index + tlrs_job_batch(&work->job).count,
                  up_later = up_index_of(work, later);
    work->up_index = up_index_of(work, index);
    work->gain = pow(tlrs_transform_gain(&work->survey.sampling, work->survey.bins[index]), 2);
    if (work->up_index < 0) return TLRS_OK;
    if (work->up.kernel)
        TLRS_TRY(
            tlrs_reducer_load(direct->reducer, TLRS_UPGOING, work->up_index, &work->up_slice, err));
    TLRS_TRY(tlrs_direct_factor(direct, index, (int64_t[]){up_later < 0 ? -1 : later, up_later},
                                &direct->current, err));
    return work->up.kernel ? solve_for_kernel(work, err) : TLRS_OK;
}

/* Leaves field[virtual source][receiver]. */
static tlrs_status make_piece(inversion *work, tlrs_span piece, tlrs_error *err) {
    tlrs_direct_solver *direct = &work->direct;
    const tlrs_reduced *down = &direct->current.slice;
    const tlrs_dense model = tlrs_dense_at(direct->model, down->core.columns, piece.count),
                     result = tlrs_dense_at(work->field, work->survey.receivers.count, piece.count);
    double scale = 0;
    if (work->up_index < 0) {
        work->job.device->ops->zero(work->job.device, result.at,
                                    result.rows * result.columns * (int64_t)sizeof(tlrs_c32));
        return TLRS_OK;
    }
    if (work->up.kernel) {
        tlrs_dense_copy picking = {model.rows, model.columns, 1, tlrs_view_of(mixed_answers(work)),
                                   tlrs_view_of(model)};
        picking.from.column = work->picks_there + piece.first;
        direct->algebra.copy(&direct->algebra, &picking);
        scale = work->up.kernel->slices[work->up_index].norm;
    } else {
        TLRS_TRY(solve_for_columns(work, piece, model, &scale, err));
    }
    tlrs_reduced_expand(down, TLRS_RECEIVERS, model, direct->spare, scale / work->job.unit,
                        tlrs_view_of(result));
    return TLRS_OK;
}

/* Collective. */
static tlrs_status deliver(const inversion *work, tlrs_span piece, tlrs_error *err) {
    const tlrs_ranks *ranks = &work->job.context->ranks;
    const int64_t bytes = piece.count * work->survey.receivers.count * (int64_t)sizeof(tlrs_c32);
    if (work->job.device->is_gpu)
        tlrs_device_transfer(work->job.device, work->rows, work->field, bytes);
    TLRS_TRY(tlrs_device_check(work->job.device, ranks, err));
    return tlrs_slice_writer_collect(work->writer, ranks, tlrs_job_batch(&work->job), piece,
                                     work->survey.receivers.count, work->rows, err);
}

static double residual_so_far(const inversion *work) {
    return sqrt(tlrs_ratio(work->tallies.misfit, work->tallies.data));
}

static tlrs_status run_round(inversion *work, tlrs_job_summary *summary, tlrs_error *err) {
    const tlrs_job *job = &work->job;
    const tlrs_ranks *ranks = &job->context->ranks;
    const tlrs_span round = tlrs_job_batch(job);
    const bool busy = ranks->rank < round.count;
    double start = tlrs_seconds();
    work->energies[0] = work->energies[1] = work->direct.read_seconds = 0;
    work->direct.refiner.fallbacks = 0;
    TLRS_TRY(tlrs_job_agree(
        job, busy ? begin_frequency(work, round.first + ranks->rank, err) : TLRS_OK, err));
    for (int64_t first = 0; first < work->survey.sources.count; first += work->width) {
        const tlrs_span piece = {first, tlrs_min(work->width, work->survey.sources.count - first)};
        TLRS_TRY(tlrs_job_agree(job, busy ? make_piece(work, piece, err) : TLRS_OK, err));
        TLRS_TRY(tlrs_device_check(job->device, ranks, err));
        summary->solve_seconds += tlrs_seconds() - start;
        if (work->options->output) TLRS_TRY(deliver(work, piece, err));
        start = tlrs_seconds();
    }
    summary->solve_seconds -= work->direct.read_seconds;
    double sums[] = {work->energies[0], work->energies[1], (double)work->direct.refiner.fallbacks};
    tlrs_ranks_sum(ranks, sums, 3);
    work->tallies.data += sums[0], work->tallies.misfit += sums[1];
    work->tallies.fallbacks += sums[2];
    return TLRS_OK;
}

static tlrs_status dry_run(tlrs_pool *pool, const tlrs_context *context, inversion *work,
                           const tlrs_job_options *options, const tlrs_job_needs *needs,
                           tlrs_error *err) {
    tlrs_estimate *estimate = context->estimate;
    const tlrs_survey *survey = &work->survey;
    const tlrs_device cpu = {0};
    const tlrs_job_effort effort = {
        .samples = 1, .output_values = 2 * survey->sources.count * survey->receivers.count};
    double seconds[2];
    TLRS_TRY(tlrs_job_estimate(pool, context, options, needs, effort, err));
    TLRS_TRY(tlrs_direct_time(context, &work->direct, work->up.kernel ? 0 : survey->sources.count,
                              seconds, err));
    estimate->seconds = (seconds[0] + 1.5 * seconds[1]) / (double)estimate->batch;
    estimate->batch = widest_piece(
        work, &cpu,
        context->memory_limit > 0 ? (double)context->memory_limit - estimate->memory : INFINITY);
    estimate->memory += bytes_at(work, &cpu, estimate->batch) - bytes_at(work, &cpu, NARROWEST);
    return TLRS_OK;
}

static tlrs_status commit(const inversion *work, double sigma, tlrs_error *err) {
    const tlrs_parameter parameters[] = {{"solver", .text = "direct"},
                                         {"damp", .number = work->options->damp},
                                         {"kernel_error", .number = work->direct.down->error},
                                         {"sigma", .number = sigma * work->job.unit},
                                         {"residual", .number = residual_so_far(work)},
                                         {0}};
    TLRS_TRY(tlrs_slice_writer_record(work->writer, parameters, err));
    return tlrs_slice_writer_commit(work->writer, err);
}

/* The job's right-hand sides are frequencies here, and a batch is one for each rank. */
static tlrs_status invert(tlrs_pool *pool, const tlrs_context *context, inversion *work,
                          tlrs_mdd_summary *summary, tlrs_error *err) {
    tlrs_job *job = &work->job;
    const tlrs_job_needs needs = {.kernel = work->direct.down,
                                  .total = work->survey.bin_count,
                                  .unit = "frequencies",
                                  .workspace = least_bytes,
                                  .workspace_state = work,
                                  .tallies = &work->tallies,
                                  .tally_bytes = sizeof work->tallies};
    tlrs_job_options options = work->options->job;
    options.groups = 1;
    options.batch = context->estimate ? context->estimate->ranks : context->ranks.size;
    if (context->estimate) return dry_run(pool, context, work, &options, &needs, err);
    const bool writes = work->options->output && context->ranks.rank == 0;
    TLRS_TRY(tlrs_agree(&context->ranks,
                        writes ? tlrs_slice_writer_create(pool, context, work->options->output,
                                                          &work->survey, &work->writer, err)
                               : TLRS_OK,
                        err));
    TLRS_TRY(tlrs_job_start(pool, context, &options, &needs, job, &summary->job, err));
    double sigma = 0;
    summary->job.batch = work->width = (int64_t)tlrs_ranks_least(
        &context->ranks, (double)widest_piece(work, job->device, job->spare_bytes));
    summary->job.iterations = 1;
    const double start = tlrs_seconds();
    TLRS_TRY(tlrs_mdd_sigma(job, &sigma, &summary->job.applications, err));
    summary->job.solve_seconds = tlrs_seconds() - start;
    TLRS_TRY(tlrs_job_agree(job, make_workspace(pool, work, sigma, err), err));
    tlrs_job_report(job, 0, -1);
    for (; job->round < job->rounds; job->round++) {
        TLRS_TRY(run_round(work, &summary->job, err));
        TLRS_TRY(tlrs_job_end_round(job, &summary->job, err));
        tlrs_job_report(job, 1, residual_so_far(work));
    }
    summary->residual = residual_so_far(work);
    summary->fallbacks = (int64_t)work->tallies.fallbacks;
    return tlrs_job_agree(job, writes ? commit(work, sigma, err) : TLRS_OK, err);
}

tlrs_status tlrs_mdd_to_slices(tlrs_pool *pool, const tlrs_context *context,
                               const tlrs_mdd_options *options, const tlrs_kernel *down,
                               const tlrs_upgoing *up, tlrs_mdd_summary *summary, tlrs_error *err) {
    inversion *work = tlrs_pool_alloc(pool, 1, sizeof *work, err);
    TLRS_TRY(tlrs_agree(&context->ranks, work ? TLRS_OK : TLRS_ENOMEM, err));
    *work = (inversion){.options = options,
                        .up = tlrs_upgoing_as_slices(up),
                        .survey = down->survey,
                        .direct = {.down = down, .damp = options->damp}};
    if (!work->up.survey)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: holds gathers, and {to} slices reads one frequency at a time; turn "
                         "them into slices with seis-import, or leave out {to}",
                         options->up.items[0]);
    work->survey.sources = *tlrs_upgoing_virtual_sources(up);
    work->direct.source_trace = work->up.source;
    tlrs_extents of_up = {0};
    TLRS_TRY(tlrs_extents_find(pool, context, down, &work->direct.extents, err));
    if (work->up.kernel) TLRS_TRY(tlrs_extents_find(pool, context, work->up.kernel, &of_up, err));
    work->direct.up = (tlrs_reduction){.kernel = work->up.kernel, .most = of_up.most};
    return invert(pool, context, work, summary, err);
}
