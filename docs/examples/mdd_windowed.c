/* A whole new problem and its program: deconvolution for a response that dies away after a given
 * time. For each gather y, LSQR minimises |K W m - y|, and the answer is W m.
 *
 * The driver brings the batches, MPI, the GPU, --memory, --dry-run and --resume. Copied to apps/
 * under another name, this file becomes an installed program. */
#include "cli/cli.h"
#include "commands/job_options.h"
#include "operator/window.h"
#include "run/gather_source.h"

enum { RESPONSE, RESIDUAL }; /* the fields of the output */

typedef struct {
    tlrs_names kernel_files, input_files;
    const char *output;
    double end, taper;
    int64_t iterations;
    tlrs_job_options job;
} arguments;

typedef struct {
    const arguments *given;
    tlrs_kernel kernel;
    tlrs_gather_source input;
    tlrs_gather_loader loader;
    tlrs_space model;
    tlrs_window window;
    tlrs_mdc mdc;
    tlrs_solver solver;
    double worst_residual; /* It is saved with the progress. */
} deconvolution;

/* The driver calls this with a pool that only counts, to plan the memory, and then with a real one.
 */
static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    deconvolution *work = state;
    const double dt = work->kernel.survey.sampling.dt;
    TLRS_TRY(
        tlrs_gather_loader_make(pool, job, &work->input, job->width, NULL, &work->loader, err));
    work->model =
        tlrs_time_space(&job->loaded, TLRS_RECEIVERS, job->width, work->loader.space.samples);
    TLRS_TRY(
        tlrs_window_make(pool, &work->model, work->given->taper / dt, false, &work->window, err));
    const tlrs_mdc_shape shape = {.domain = &work->model, .range = &work->loader.space};
    TLRS_TRY(tlrs_mdc_make(pool, &job->loaded, &shape, &work->mdc, err));

    const tlrs_op *system = TLRS_CHAIN(pool, &work->mdc.op, &work->window.op);
    TLRS_TRY(tlrs_op_check(system, err));
    const tlrs_solver_settings settings = {
        .method = TLRS_LSQR, .iterations = work->given->iterations, .stop = 1e-6};
    return tlrs_solver_make(pool, system, &settings, &work->solver, err);
}

static tlrs_status solve_batch(void *state, tlrs_job *job, tlrs_error *err) {
    deconvolution *work = state;
    tlrs_solver *solver = &work->solver;
    const double edge =
        (work->given->end - work->input.axes->start_time) / work->kernel.survey.sampling.dt;
    for (int64_t trace = 0; trace < work->model.traces; trace++)
        for (int64_t column = 0; column < job->width; column++)
            tlrs_window_set(&work->window, trace, column, 0, edge);
    tlrs_window_upload(&work->window);

    TLRS_TRY(tlrs_gather_loader_next(&work->loader, job, err));
    const tlrs_space *data = &work->loader.space;
    TLRS_SUM(data, tlrs_block_in(data, solver->rhs), {work->loader.block, .gain = 1});
    TLRS_TRY(tlrs_job_agree(job, tlrs_solver_run(solver, err), err));
    tlrs_job_tally(job, solver->outcomes, tlrs_job_batch(job).count, &work->worst_residual);
    job->summary->applications = 2 * job->summary->iterations + 1;

    /* The gathers and the MDC are kept near 1, so the output gets their scales back. */
    const tlrs_block response = tlrs_block_in(&work->model, solver->solution);
    tlrs_op_apply(&work->window.op, response, response);
    for (int64_t column = 0; column < job->width; column++)
        work->loader.scales[column] /= job->loaded.unit;
    TLRS_TRY(tlrs_job_write(job, RESPONSE, response, work->loader.scales, err));
    return tlrs_job_write_rows(job, RESIDUAL, (tlrs_span){0, work->given->iterations},
                               solver->history, err);
}

static tlrs_status open_inputs(tlrs_pool *pool, deconvolution *work, tlrs_error *err) {
    TLRS_TRY(tlrs_kernel_open(pool, work->given->kernel_files, false, &work->kernel, err));
    return tlrs_gather_source_open(pool, (tlrs_gathers){.files = work->given->input_files},
                                   &work->kernel, TLRS_SOURCES, &work->input, err);
}

static tlrs_status run(cli_app *app, const void *parsed) {
    const arguments *given = parsed;
    deconvolution work = {.given = given};
    TLRS_TRY(
        tlrs_agree(&app->context.ranks, open_inputs(&app->pool, &work, &app->error), &app->error));
    tlrs_gather_axes axes = *work.input.axes;
    axes.traces = work.kernel.survey.receivers;
    const tlrs_field fields[] = {
        [RESPONSE] = {.name = "data", .description = "the response, on the input's time axis"},
        [RESIDUAL] = TLRS_RESIDUAL_FIELD(given->iterations),
        {0}};
    const tlrs_problem problem = {.steps = {.make = make, .solve_batch = solve_batch},
                                  .state = &work,
                                  .kernel = &work.kernel,
                                  .needs_fp32_accuracy = true,
                                  .total = axes.gathers.count,
                                  .unit = "gathers",
                                  .output = {.gathers = &axes, .fields = fields},
                                  .effort = {given->iterations, .products = 2 * given->iterations,
                                             .transforms = 4 * given->iterations,
                                             .samples = axes.sample_count},
                                  .tallies = &work.worst_residual,
                                  .tally_bytes = sizeof work.worst_residual};
    tlrs_job_summary summary;
    TLRS_TRY(tlrs_job_run(&app->context, &given->job, &problem,
                          (tlrs_destination){.path = given->output}, &summary, &app->error));
    cli_json_solve(app, &summary);
    return TLRS_OK;
}

static const cli_option options[] = {{"kernel", CLI_INPUTS(arguments, kernel_files, "K.tlr"),
                                      .required = true, .help = "the kernel"},
                                     {"input", CLI_INPUTS(arguments, input_files, "GATHERS"),
                                      .required = true, .help = "traces at its sources"},
                                     {"output", CLI_OUTPUT(arguments, output, "GATHERS"),
                                      .required = true, .help = "gets /data and /residual"},
                                     {"end", CLI_NUMBER(arguments, end, "S", 0, 1e6),
                                      .required = true,
                                      .help = "the response is zero from this time on"},
                                     {"taper", CLI_NUMBER(arguments, taper, "S", 0, 1e6),
                                      .preset = "0", .help = "over which the window closes"},
                                     {"iterations", CLI_INTEGER(arguments, iterations, 1, 100000),
                                      .preset = "30", .help = "most steps"},
                                     {CLI_GROUP(arguments, job, cli_job_options)},
                                     {0}};

int main(int argc, char **argv) {
    static const cli_program program = {
        .name = "mdd-windowed",
        .purpose = "Deconvolve gathers, for a response within a time window.",
        .options = options,
        .resumable = true,
        .estimates = true,
        .run = run};
    arguments given = {0};
    return cli_main(&program, argc, argv, &given);
}
