#include "commands/job_options.h"
#include "problems/srme/srme.h"

static const cli_option options[] = {
    {"kernel", CLI_INPUTS(tlrs_srme_options, kernel, "P.tlr"), .required = true,
     .help = "the compressed recording, without its direct wave and ghosts, or all of its parts"},
    {"output", CLI_OUTPUT(tlrs_srme_options, output, "FILE"), .required = true,
     .help = "gets the result, and the filter as /source_filter"},
    {"signature", CLI_INPUT(tlrs_srme_options, signature, "FILE|ricker:HZ|spike"),
     .help = "the wavelet as far as it is known, at any scale; spike if it has been deconvolved "
             "[estimated]"},
    {"to", CLI_CHOICE(tlrs_srme_options, to, "slices|gathers"), .preset = "slices",
     .help = "the reflection response, without the wavelet and at scale 1; or the shots without "
             "their surface multiples, and those"},
    {"shots", CLI_TEXT(tlrs_srme_options, shots, "LIST"),
     .help = "the sources to solve, counted from 0, such as 3,7,20:40:5 [all]"},
    {"iterations", CLI_INTEGER(tlrs_srme_options, iterations, 1, 1000), .preset = "8",
     .help = "each removes one more order of multiples"},
    {CLI_GROUP(tlrs_srme_options, job, cli_job_options)},
    {0}};

static tlrs_status run(cli_app *app, const void *arguments) {
    tlrs_srme_summary summary;
    TLRS_TRY(tlrs_srme(&app->context, arguments, &summary, &app->error));
    cli_json_integer(app, "iterations", summary.job.iterations);
    cli_json_job(app, &summary.job);
    cli_json_number(app, "filter_drop", summary.drop);
    cli_json_number(app, "filter_spread", summary.spread);
    cli_json_number(app, "filter_drift", summary.drift);
    cli_json_number(app, "fresnel_zones", summary.zones);
    cli_json_number(app, "next_change", summary.next_change);
    cli_json_number(app, "filter_seconds", summary.filter_seconds);
    return TLRS_OK;
}

const cli_program cli_seis_srme = {
    .name = "seis-srme",
    .purpose = "Remove surface multiples and the wavelet, and find the true scale.",
    .details = "Example: seis-srme --kernel recorded.tlr --signature gun.h5 -o reflection.h5",
    .options = options,
    .resumable = true,
    .estimates = true,
    .run = run,
    CLI_DEFAULTS(tlrs_srme_options, {.output = NULL})};
