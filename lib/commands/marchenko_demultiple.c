#include "commands/marchenko_options.h"
#include "problems/demultiple/demultiple.h"

typedef struct {
    tlrs_demultiple_options options;
    const char *scale;
    int solver;
} arguments;

static const cli_option options[] = {
    {"reflection", CLI_INPUTS(arguments, options.reflection, "K.tlr"), .required = true,
     .help = "the compressed reflection response, without a wavelet, or all of its parts"},
    {"input", CLI_INPUTS(arguments, options.input, "GATHERS"), .required = true,
     .help = "shot or plane-wave gathers at its stations, with a zero-phase wavelet"},
    {"output", CLI_OUTPUT(arguments, options.output, "GATHERS"), .required = true,
     .help = "gets their primaries"},
    {"compensate-transmission", CLI_FLAG(arguments, options.compensate),
     .help = "also restore what the primaries lost on their way through the layers above"},
    {"tmax", CLI_NUMBER(arguments, options.tmax, "S", 0, DBL_MAX),
     .help = "the output ends at this time [the input's last]"},
    {"scale", CLI_TEXT(arguments, scale, "X|auto"), .preset = "1", .help = CLI_SCALE_HELP},
    {"window-offset", CLI_NUMBER(arguments, options.window_offset, "S", 0, 1e6),
     .help = "between the window's ends and the shot or the output time [where the envelope of "
             "the input's wavelet falls to 10 %]"},
    {"solver", CLI_CHOICE(arguments, solver, CLI_MARCHENKO_SOLVERS), .preset = "gmres",
     .help = "all converge to one answer, gmres soonest"},
    {"iterations", CLI_INTEGER(arguments, options.iterations, 1, 100000), .preset = "30",
     .help = "most steps for an output time"},
    {"stop", CLI_NUMBER(arguments, options.stop, "REL", 0, 1), .preset = "1e-3",
     .help = "end an output time at this relative residual"},
    {"times", CLI_INTEGER(arguments, options.times, 1, 256), .preset = "16",
     .help = "consecutive output times of a gather in a pass, while --batch counts gathers; fewer "
             "take less memory"},
    {CLI_GROUP(arguments, options.job, cli_job_options)},
    {0}};

static tlrs_status run(cli_app *app, const void *parsed) {
    const arguments *args = parsed;
    tlrs_demultiple_options job = args->options;
    tlrs_demultiple_summary summary;
    job.method = cli_marchenko_method(args->solver);
    TLRS_TRY(cli_marchenko_scale(args->scale, &job.scale, &app->error));
    TLRS_TRY(tlrs_demultiple(&app->context, &job, &summary, &app->error));
    cli_json_solve(app, &summary.job);
    cli_json_number(app, "scale", summary.scale);
    cli_json_number(app, "window_offset", summary.window_offset);
    cli_json_number(app, "window_taper", 0);
    cli_json_number(app, "change", summary.change);
    if (job.scale == 0) cli_json_number(app, "scale_sharpness", summary.sharpness);
    return TLRS_OK;
}

const cli_program cli_marchenko_demultiple = {
    .name = "marchenko-demultiple",
    .purpose = "Remove internal multiples from gathers, without a velocity model.",
    .details = "Example: marchenko-demultiple --reflection r.tlr --input shots.h5 --scale 2 -o "
               "primaries.h5",
    .options = options,
    .resumable = true,
    .estimates = true,
    .run = run,
    CLI_DEFAULTS(arguments, {.options = {.tmax = INFINITY, .window_offset = -1}})};
