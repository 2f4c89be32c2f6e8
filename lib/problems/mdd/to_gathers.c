/* MDD to gathers: batches of virtual sources, each solved at all frequencies. */
#include "problems/mdd/diagnosis.h"
#include "problems/mdd/held_out.h"
#include "problems/mdd/system.h"

#include <string.h>

enum { RESULT, ADJOINT, RESIDUAL };

typedef struct {
    tlrs_deconvolution mdd;
    const tlrs_virtual_sources *listed;
    tlrs_field fields[4];
    tlrs_span samples; /* of the output */
    tlrs_mdd_system system;
    tlrs_space output;
    tlrs_transform *transform;
    tlrs_block time;
    float *picked;  /* a batch out of a joint solve */
    float *history; /* of a batch */
    tlrs_outcome *outcomes;
    tlrs_symptoms symptoms;
    struct tallies {
        double residual, silent, fallbacks;
        tlrs_regularisation regularisation; /* saved only where it is chosen */
    } tallies;
} inversion;

static bool is_joint(const inversion *work) {
    return tlrs_mdd_is_joint(work->mdd.options);
}

static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    const tlrs_mdd_system *system = &work->system;
    const tlrs_virtual_sources *all = tlrs_upgoing_all(work->mdd.up);
    tlrs_mdd_shape shape = {work->listed, job->width, *work->mdd.regularisation,
                            .output_samples = work->samples.count};
    if (is_joint(work))
        shape = (tlrs_mdd_shape){all, all->stations.count, .regularisation = shape.regularisation};
    TLRS_TRY(tlrs_mdd_system_make(pool, &work->mdd, job, &shape, &work->system, err));
    work->fields[RESIDUAL].length = shape.regularisation.iterations;
    work->output = tlrs_time_space(&job->loaded, TLRS_RECEIVERS, job->width, work->samples);
    work->transform = system->transform;
    if (is_joint(work)) {
        const int64_t rows =
            tlrs_max(tlrs_space_rows(&system->model), tlrs_space_rows(&system->spectra));
        TLRS_DEVICE_ALLOC(pool, job->device, work->picked, rows * job->width, err);
        TLRS_TRY(tlrs_kernel_transform(pool, &job->loaded, TLRS_RECEIVERS, job->width,
                                       work->samples.count, work->samples.count, &work->transform,
                                       err));
    }
    TLRS_RESERVE(pool, work->history, job->width * shape.regularisation.iterations, err);
    TLRS_ALLOC(pool, work->outcomes, job->width, err);
    return tlrs_block_make(pool, &work->output, work->samples, &work->time, err);
}

/* The system's column for an item of the job's batch. */
static int64_t column_of(const inversion *work, const tlrs_job *job, int64_t item) {
    return is_joint(work) ? work->listed->receiver[tlrs_job_batch(job).first + item] : item;
}

/* Gives the job's batch out of one of the system's blocks. Neighbours are copied together. */
static tlrs_block batch_of(const inversion *work, const tlrs_job *job, tlrs_block block) {
    if (!is_joint(work)) return block;
    const tlrs_space *space = block.is_spectrum ? &work->system.spectra : &work->system.model;
    const int64_t count = tlrs_job_batch(job).count, value = sizeof(float);
    for (int64_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && column_of(work, job, end) == column_of(work, job, end - 1) + 1) end++;
        job->device->ops->copy_rows(job->device, work->picked + first, job->width * value,
                                    block.values + column_of(work, job, first), block.pitch * value,
                                    (end - first) * value, tlrs_space_rows(space));
    }
    return (tlrs_block){work->picked, block.samples, job->width, block.is_spectrum};
}

static void to_time(const inversion *work, tlrs_block model, tlrs_block time) {
    if (model.is_spectrum)
        tlrs_transform_to_time(work->transform, time.samples, model.values, time.values);
    else
        TLRS_SUM(&work->output, time, {model, .gain = 1});
}

/* Writes a model, in time or in frequency, as a field of the output. */
static tlrs_status write_field(const inversion *work, tlrs_job *job, int field, tlrs_block model,
                               double factor, tlrs_error *err) {
    double scales[TLRS_WIDEST_BLOCK];
    for (int64_t c = 0; c < tlrs_job_batch(job).count; c++)
        scales[c] = factor * work->system.scales[column_of(work, job, c)];
    to_time(work, model, work->time);
    return tlrs_job_write(job, field, work->time, scales, err);
}

/* The sum over the batch of each column's share of `energies` that a block in time holds. */
static double share_of(const inversion *work, const tlrs_job *job, tlrs_block part,
                       const double *energies) {
    double of_part[TLRS_WIDEST_BLOCK], sum = 0;
    tlrs_block_dot(&work->output, part, part, of_part);
    for (int64_t c = 0; c < tlrs_job_batch(job).count; c++)
        sum += tlrs_ratio(of_part[c], energies[c]);
    return tlrs_job_sum(job, sum);
}

/* Follows the writing of the response, which has left it in work->time. */
static void measure_times(inversion *work, const tlrs_job *job, tlrs_block response) {
    const tlrs_space whole = response.is_spectrum
                                 ? tlrs_spectrum_space(&job->loaded, TLRS_RECEIVERS, job->width)
                                 : work->output;
    const tlrs_span onset = tlrs_onset_samples(&work->mdd);
    const tlrs_block recorded =
        tlrs_block_on(work->time, (tlrs_span){0, work->mdd.down->survey.sampling.nt});
    double energies[TLRS_WIDEST_BLOCK];
    if (work->mdd.options->two_sided) to_time(work, response, recorded);
    tlrs_block_dot(&whole, response, response, energies);
    work->symptoms.recorded += share_of(work, job, recorded, energies);
    if (work->mdd.options->two_sided || onset.count == 0) return;
    to_time(work, response, tlrs_block_on(work->time, onset));
    work->symptoms.onset += share_of(work, job, tlrs_block_on(work->time, onset), energies);
}

static void tally(inversion *work, const tlrs_job *job) {
    tlrs_mdd_system *system = &work->system;
    tlrs_refiner *refiner = &system->batches.frequency.direct.refiner;
    const bool direct = work->mdd.options->solver == TLRS_MDD_DIRECT;
    const int64_t count = tlrs_job_batch(job).count,
                  iterations = system->solver.settings.iterations;
    double silent = 0, misfit = 0, fallbacks = (double)refiner->fallbacks;
    for (int64_t item = 0; item < count; item++) {
        const int64_t c = column_of(work, job, item);
        tlrs_outcome *outcome = &work->outcomes[item];
        for (int64_t i = 0; i < iterations; i++)
            work->history[item * iterations + i] =
                (float)tlrs_mdd_whole_residual(system, c, system->history[c * iterations + i]);
        *outcome = system->outcomes[c];
        silent += outcome->iterations == 0;
        misfit += outcome->iterations > 0 ? outcome->residual * outcome->residual : 0;
        outcome->residual = tlrs_mdd_whole_residual(system, c, outcome->residual);
    }
    tlrs_job_tally(job, work->outcomes, count, &work->tallies.residual);
    const int64_t each = 2 + is_joint(work), first = !direct + is_joint(work);
    job->summary->applications =
        tlrs_max(job->summary->applications,
                 work->mdd.applications + first + each * job->summary->iterations);
    tlrs_ranks_sum(&job->context->ranks, &fallbacks, 1);
    work->symptoms.count += tlrs_job_sum(job, (double)count - silent);
    work->symptoms.misfit += tlrs_job_sum(job, misfit);
    work->tallies.silent += tlrs_job_sum(job, silent);
    work->tallies.fallbacks += fallbacks;
    refiner->fallbacks = 0;
}

/* A joint solve takes place in the first round, and the later ones only write. */
static tlrs_status solve_batch(void *state, tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    tlrs_mdd_system *system = &work->system;
    const bool solves = !is_joint(work) || job->round == 0;
    const tlrs_span own[2] = {tlrs_job_batch(job), tlrs_job_next_batch(job)},
                    all[2] = {{0, system->shape.width}};
    if (solves) TLRS_TRY(tlrs_mdd_system_load(system, is_joint(work) ? all : own, err));
    if (tlrs_job_wants(job, ADJOINT))
        TLRS_TRY(write_field(work, job, ADJOINT, batch_of(work, job, system->correlation),
                             job->loaded.unit, err));
    if (solves) TLRS_TRY(tlrs_mdd_system_solve(system, err));
    tally(work, job);
    const tlrs_block response = batch_of(work, job, tlrs_mdd_response(system));
    TLRS_TRY(write_field(work, job, RESULT, response, 1 / job->loaded.unit, err));
    measure_times(work, job, response);
    return tlrs_job_write_rows(job, RESIDUAL, (tlrs_span){0, system->solver.settings.iterations},
                               work->history, err);
}

static tlrs_status finish(void *state, const tlrs_job *job, tlrs_error *err) {
    const inversion *work = state;
    const tlrs_mdd_options *options = work->mdd.options;
    work->mdd.summary->fallbacks = (int64_t)work->tallies.fallbacks;
    if (work->tallies.silent > 0)
        tlrs_warn(job->context,
                  "%s: %.0f virtual source(s) have no data that the kernel can explain, so their "
                  "result is zero",
                  tlrs_upgoing_name(work->mdd.up), work->tallies.silent);
    tlrs_warn_of_symptoms(job->context, &work->mdd, work->symptoms);
    tlrs_parameter parameters[TLRS_MDD_PARAMETERS + 4] = {
        {"iterations", .number = (double)work->tallies.regularisation.iterations},
        {"stop", .number = options->stop},
        {"causal", .number = options->causal},
        {"mute", .number = options->mute}};
    tlrs_mdd_parameters(&work->mdd, job, parameters + 4);
    return tlrs_sink_record(&job->sink, parameters, err);
}

/* The driver counts products with a batch, in each round. */
static tlrs_status estimate(void *state, const tlrs_job *job, tlrs_effort *effort,
                            tlrs_error *err) {
    const inversion *work = state;
    const tlrs_mdd_options *options = work->mdd.options;
    const int64_t iterations = work->tallies.regularisation.iterations;
    double products, factors;
    tlrs_held_out_effort(&work->mdd, &products, &factors);
    if (is_joint(work)) products += (double)((3 * iterations + 2) * work->system.shape.width);
    effort->products = (is_joint(work) ? 0 : 2 * iterations + 1) +
                       llround(products / (double)(job->width * job->rounds));
    effort->transforms = 2 + (options->causal || options->mute > 0 ? effort->products - 1 : 0);
    return options->solver == TLRS_MDD_DIRECT
               ? tlrs_direct_batches_time(&work->system.batches, job, factors,
                                          &effort->other_seconds, err)
               : TLRS_OK;
}

/* Every group would repeat a joint solve, or factor every slice. */
static int64_t fewest_groups(const tlrs_context *context, const inversion *work) {
    const int64_t ranks = context->estimate ? context->estimate->ranks : context->ranks.size;
    return is_joint(work) ? 1 : tlrs_max(1, ranks / work->mdd.down->survey.bin_count);
}

tlrs_status tlrs_mdd_to_gathers(const tlrs_context *context, tlrs_deconvolution shared,
                                tlrs_error *err) {
    const tlrs_mdd_options *options = shared.options;
    const tlrs_survey *survey = &shared.down->survey;
    const bool direct = options->solver == TLRS_MDD_DIRECT;
    const int64_t nt = survey->sampling.nt, iterations = shared.regularisation->iterations;
    inversion work = {
        .mdd = shared,
        .listed = tlrs_upgoing_listed(shared.up),
        .fields = {[RESULT] = {.name = "data",
                               .description = "reflection response from each virtual source"},
                   [ADJOINT] = {.name = "adjoint",
                                .description =
                                    "correlation of the down-going with the up-going field"},
                   [RESIDUAL] = TLRS_RESIDUAL_FIELD(iterations)},
        .samples = options->two_sided ? (tlrs_span){1 - nt, 2 * nt - 1} : (tlrs_span){0, nt},
        .tallies.regularisation = *shared.regularisation};
    work.mdd.regularisation = &work.tallies.regularisation;
    tlrs_job_options job = options->job;
    if (is_joint(&work) || (direct && job.groups == 0)) job.groups = fewest_groups(context, &work);
    const tlrs_gather_axes axes = {.gathers = work.listed->stations,
                                   .traces = survey->receivers,
                                   .dt = survey->sampling.dt,
                                   .start_time = (double)work.samples.first * survey->sampling.dt,
                                   .sample_count = work.samples.count};
    const tlrs_problem problem = {
        .steps = {tlrs_mdd_load, tlrs_mdd_make_preliminary, tlrs_mdd_preliminary, make, solve_batch,
                  finish, estimate},
        .state = &work,
        .kernel = shared.down,
        .source_weights = shared.source_weights,
        .other_kernel_bytes = tlrs_upgoing_kernel_bytes(shared.up),
        .needs_fp32_accuracy = true,
        .cores = tlrs_mdd_core_use(options),
        .total = axes.gathers.count,
        .unit = "virtual sources",
        .output = {.gathers = &axes, .fields = work.fields},
        .effort = {.iterations = direct ? 0 : iterations, .samples = work.samples.count},
        .tallies = &work.tallies,
        .tally_bytes = tlrs_mdd_chooses(options) ? sizeof work.tallies
                                                 : offsetof(struct tallies, regularisation)};
    const tlrs_status status =
        tlrs_job_run(context, &job, &problem, (tlrs_destination){.path = options->output},
                     &shared.summary->job, err);
    if (status != TLRS_ENOMEM || !is_joint(&work)) return status;
    return TLRS_FAIL(err, status,
                     "%.*s; an iterative solve with {reciprocal} holds all %lld virtual sources at "
                     "once, so use {solver} direct and a {damp}, or more ranks",
                     (int)strcspn(err->text, ";"), err->text, (long long)survey->receivers.count);
}
