#include "commands/job_options.h"

const cli_option cli_device_options[] = {
    {"device", .incidental = true, CLI_CHOICE(tlrs_job_options, device, "auto|cpu|cuda"),
     .preset = "auto", .help = "where to run; on a GPU, --memory limits its memory"},
    {"batch", .incidental = true, CLI_INTEGER(tlrs_job_options, batch, 1, DBL_MAX),
     .help = "most right-hand sides a pass [from the memory]"},
    {"exact-products", CLI_FLAG(tlrs_job_options, exact),
     .help = "keep GPU batches near single precision; otherwise marchenko-image, mdd-invert, "
             "seis-srme and "
             "tlr-bench may add a tenth of the kernel's tolerance"},
    {0}};

const cli_option cli_job_options[] = {
    {.group = cli_device_options},
    {"groups", .incidental = true, CLI_INTEGER(tlrs_job_options, groups, 1, DBL_MAX),
     .help = "groups of ranks, each with a copy of the kernel and a share of the right-hand sides "
             "[from the memory]"},
    {"fields", .if_given = true, CLI_TEXT(tlrs_job_options, fields, "NAMES"),
     .help = "the fields to write, such as data,residual [all]"},
    {0}};

void cli_json_job(cli_app *app, const tlrs_job_summary *summary) {
    if (summary->device) app->device = summary->device;
    cli_json_integer(app, "mdc_applications", summary->applications);
    cli_json_integer(app, "batch", summary->batch);
    cli_json_integer(app, "groups", summary->groups);
    cli_json_integer(app, "resumed", summary->resumed);
    cli_json_integer(app, "overlapped_steps", summary->overlapped_steps);
    if (summary->dense_core_bytes)
        cli_json_integer(app, "dense_core_bytes", summary->dense_core_bytes);
    cli_json_integer(app, "peak_host_bytes", tlrs_pools_peak());
    cli_json_number(app, "load_seconds", summary->load_seconds);
    cli_json_number(app, "solve_seconds", summary->solve_seconds);
}

void cli_json_solve(cli_app *app, const tlrs_job_summary *summary) {
    cli_json_bool(app, "converged", summary->converged);
    cli_json_integer(app, "iterations", summary->iterations);
    cli_json_number(app, "residual", summary->residual);
    cli_json_job(app, summary);
}
