/* An up-going kernel Y M Z^H is never expanded. The columns of Y M are solved for, and Z^H then
 * mixes their answers into those of the virtual sources. */
#include "compress/storage.h"
#include "problems/mdd/deconvolution.h"

#include <complex.h>

typedef struct {
    tlrs_deconvolution mdd;
    tlrs_upgoing_slices up;
    tlrs_survey survey; /* of the result */
    const tlrs_job *job;
    tlrs_direct_solver direct;
    tlrs_mirror field; /* job->width columns at the stations */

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

static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    tlrs_direct_solver *direct = &work->direct;
    const int64_t receivers = work->survey.receivers.count,
                  unknowns = direct->extents.most.size[TLRS_RECEIVERS],
                  stations = tlrs_max(direct->down->survey.sources.count, receivers);
    work->job = job;
    TLRS_TRY(tlrs_direct_make(pool, direct, job, work->mdd.sigma.value, job->width, err));
    TLRS_TRY(tlrs_mirror_make(pool, job->device, tlrs_dense_floats(stations, job->width),
                              &work->field, err));
    if (!work->up.kernel) return TLRS_OK;
    TLRS_DEVICE_ALLOC(pool, job->device, work->answers,
                      tlrs_dense_floats(unknowns, direct->up.most.size[1]), err);
    TLRS_DEVICE_ALLOC(pool, job->device, work->mixed, tlrs_dense_floats(unknowns, receivers), err);
    TLRS_ALLOC(pool, work->place, receivers, err);
    TLRS_ALLOC(pool, work->picks, work->survey.sources.count, err);
    TLRS_DEVICE_ALLOC(pool, job->device, work->picks_there, work->survey.sources.count, err);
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
    for (int64_t first = 0; first < answers.columns; first += work->job->width) {
        const int64_t count = tlrs_min(work->job->width, answers.columns - first);
        const tlrs_dense piece = tlrs_dense_columns(up->core, first, count);
        const tlrs_view traces =
            tlrs_view_of(tlrs_dense_at(work->field.device, work->up.survey->sources.count, count));
        tlrs_reduced_expand(up, TLRS_SOURCES, piece, direct->spare, 1, traces);
        TLRS_TRY(solve(work, traces, tlrs_dense_energy(&direct->refiner, piece), norm,
                       tlrs_dense_columns(answers, first, count), err));
    }
    tlrs_reduced_widen(up, answers, mixed_answers(work));
    for (int64_t i = 0; i < work->survey.receivers.count; i++)
        work->place[up->tiling[TLRS_RECEIVERS].station[i]] = i;
    for (int64_t i = 0; i < work->survey.sources.count; i++)
        work->picks[i] = work->place[work->up.column[i]];
    tlrs_device_transfer(work->job->device, work->picks_there, work->picks,
                         work->survey.sources.count * (int64_t)sizeof *work->picks);
    return TLRS_OK;
}

static tlrs_status solve_for_columns(inversion *work, tlrs_span piece, tlrs_dense model,
                                     double *scale, tlrs_error *err) {
    const tlrs_survey *up = work->up.survey;
    const int64_t values = up->sources.count * piece.count;
    const bool real = tlrs_bin_is_real(&up->sampling, up->bins[work->up_index]);
    tlrs_device *device = work->job->device;
    tlrs_c32 *columns = (tlrs_c32 *)work->field.host;
    const double start = tlrs_device_clock(device);
    TLRS_TRY(tlrs_slice_reader_read_columns(
        work->up.reader, work->up_index, work->up.column + piece.first, piece.count, columns, err));
    tlrs_device_stalled_since(device, start);
    for (int64_t i = 0; real && i < values; i++) columns[i] = crealf(columns[i]);
    *scale = sqrt(tlrs_energy(columns, values));
    const double factor = tlrs_ratio(1, *scale);
    for (int64_t i = 0; i < values; i++) columns[i] = (tlrs_c32)(factor * columns[i]);
    tlrs_device_transfer(device, work->field.device, columns, values * (int64_t)sizeof *columns);
    const tlrs_view traces = {.at = work->field.device,
                              .row_step = 2 * piece.count,
                              .column_step = 2,
                              .imaginary_step = 1};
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
    const int64_t later = index + work->job->takers, up_later = up_index_of(work, later);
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
                     result = tlrs_dense_at(work->field.device, work->survey.receivers.count,
                                            piece.count);
    double scale = 0;
    if (work->up_index < 0) {
        work->job->device->ops->zero(work->job->device, result.at,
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
    tlrs_reduced_expand(down, TLRS_RECEIVERS, model, direct->spare, scale / work->job->loaded.unit,
                        tlrs_view_of(result));
    return TLRS_OK;
}

static tlrs_status solve_frequency(void *state, tlrs_job *job, tlrs_error *err) {
    inversion *work = state;
    const tlrs_span frequency = tlrs_job_batch(job);
    const bool busy = frequency.count > 0;
    work->energies[0] = work->energies[1] = 0;
    work->direct.refiner.fallbacks = 0;
    TLRS_TRY(
        tlrs_job_agree(job, busy ? begin_frequency(work, frequency.first, err) : TLRS_OK, err));
    for (int64_t first = 0; first < work->survey.sources.count; first += job->width) {
        const tlrs_span piece = {first, tlrs_min(job->width, work->survey.sources.count - first)};
        TLRS_TRY(tlrs_job_agree(job, busy ? make_piece(work, piece, err) : TLRS_OK, err));
        TLRS_TRY(work->mdd.options->output
                     ? tlrs_job_write_rows(job, 0, piece, work->field.device, err)
                     : tlrs_device_check(job->device, &job->context->ranks, err));
    }
    double sums[] = {work->energies[0], work->energies[1], (double)work->direct.refiner.fallbacks};
    tlrs_ranks_sum(&job->context->ranks, sums, 3);
    work->tallies.data += sums[0];
    work->tallies.misfit += sums[1];
    work->tallies.fallbacks += sums[2];
    job->summary->iterations = 1;
    job->summary->applications = work->mdd.sigma.applications;
    job->summary->residual = sqrt(tlrs_ratio(work->tallies.misfit, work->tallies.data));
    return TLRS_OK;
}

static tlrs_status finish(void *state, const tlrs_job *job, tlrs_error *err) {
    const inversion *work = state;
    const tlrs_parameter parameters[] = {
        {"solver", .text = "direct"},
        {"damp", .number = work->direct.damp},
        {"kernel_error", .number = work->direct.down->error},
        {"sigma", .number = work->mdd.sigma.value * job->loaded.unit},
        {"residual", .number = job->summary->residual},
        {0}};
    work->mdd.summary->fallbacks = (int64_t)work->tallies.fallbacks;
    return tlrs_sink_record(&job->sink, parameters, err);
}

static tlrs_status estimate(void *state, const tlrs_job *job, tlrs_effort *effort,
                            tlrs_error *err) {
    const inversion *work = state;
    double seconds[2];
    TLRS_TRY(tlrs_direct_time(&work->direct, work->up.kernel ? 0 : work->survey.sources.count,
                              seconds, err));
    effort->other_seconds =
        (seconds[0] + 1.5 * seconds[1]) / (double)tlrs_min(job->takers, work->survey.bin_count);
    return TLRS_OK;
}

tlrs_status tlrs_mdd_to_slices(tlrs_pool *pool, const tlrs_context *context,
                               tlrs_deconvolution shared, tlrs_error *err) {
    static const tlrs_field fields[] = {{.name = "slices"}, {0}};
    const tlrs_mdd_options *options = shared.options;
    inversion work = {.mdd = shared,
                      .up = tlrs_upgoing_as_slices(shared.up),
                      .survey = shared.down->survey,
                      .direct = {.down = shared.down, .damp = options->damp}};
    if (!work.up.survey)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: holds gathers, and {to} slices reads one frequency at a time; turn "
                         "them into slices with seis-import, or leave out {to}",
                         options->up.items[0]);
    work.survey.sources = *tlrs_upgoing_virtual_sources(shared.up);
    work.direct.source_trace = work.up.source;
    tlrs_extents of_up = {0};
    TLRS_TRY(tlrs_extents_find(pool, context, shared.down, &work.direct.extents, err));
    if (work.up.kernel) TLRS_TRY(tlrs_extents_find(pool, context, work.up.kernel, &of_up, err));
    work.direct.up = (tlrs_reduction){.kernel = work.up.kernel, .most = of_up.most};
    tlrs_job_options job = options->job;
    job.groups = 1;
    const tlrs_problem problem = {
        .steps = {NULL, tlrs_sigma_make, tlrs_sigma_find, make, solve_frequency, finish, estimate},
        .state = &work,
        .kernel = shared.down,
        .total = work.survey.bin_count,
        .unit = "frequencies",
        .item_columns = tlrs_max(work.survey.sources.count, of_up.most.size[1]),
        .output = {.slices = &work.survey, .fields = fields},
        .tallies = &work.tallies,
        .tally_bytes = sizeof work.tallies};
    return tlrs_job_run(context, &job, &problem, (tlrs_destination){.path = options->output},
                        &shared.summary->job, err);
}
