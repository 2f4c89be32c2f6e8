#include "commands/job_options.h"
#include "problems/convolve.h"

static const cli_option options[] = {
    {"kernel", CLI_INPUTS(tlrs_convolve_options, kernel, "K.tlr"), .required = true,
     .help = "the kernel, or all of its parts"},
    {"input", CLI_INPUT(tlrs_convolve_options, input, "GATHERS"), .required = true,
     .help = "traces at the kernel's receivers, or at its sources with --adjoint"},
    {"output", CLI_OUTPUT(tlrs_convolve_options, output, "GATHERS"), .required = true,
     .help = "the result, on the input's time axis"},
    {"adjoint", CLI_FLAG(tlrs_convolve_options, adjoint), .help = "apply the exact transpose"},
    {"conjugate", CLI_FLAG(tlrs_convolve_options, conjugate),
     .help = "reverse the kernel in time, without transposing it"},
    {CLI_GROUP(tlrs_convolve_options, job, cli_job_options)},
    {0}};

static tlrs_status run(cli_app *app, const void *arguments) {
    tlrs_job_summary summary = {0};
    TLRS_TRY(tlrs_convolve(&app->context, arguments, &summary, &app->error));
    cli_json_job(app, &summary);
    return TLRS_OK;
}

const cli_program cli_mdc_apply = {
    .name = "mdc-apply",
    .purpose = "Convolve gathers with a kernel, over time and over its receivers.",
    .options = options,
    .resumable = true,
    .estimates = true,
    .run = run,
    CLI_DEFAULTS(tlrs_convolve_options, {.input = NULL})};
