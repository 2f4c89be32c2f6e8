#include "commands/job_options.h"
#include "commands/slice_options.h"
#include "problems/mdd/mdd.h"

static const cli_option options[] = {
    {"down", CLI_INPUTS(tlrs_mdd_options, down, "K.tlr"), .required = true,
     .help = "the compressed down-going field, or all of its parts"},
    {"up", CLI_INPUTS(tlrs_mdd_options, up, "FILE"),
     .help = "the up-going field: slices, a kernel, or gathers [virtual source, source, time]; "
             "required unless --upside-down"},
    {"output", CLI_OUTPUT(tlrs_mdd_options, output, "GATHERS"), .required = true,
     .help = "gets /data, /adjoint and /residual, or /slices, or a kernel"},
    {"virtual-sources", CLI_TEXT(tlrs_mdd_options, virtual_sources, "LIST"),
     .help = "receivers counted from 0, such as 3,7,20:40:5; a range leaves out its end [all]"},
    {"solver", CLI_CHOICE(tlrs_mdd_options, solver, "lsqr|cgls|direct"), .preset = "lsqr",
     .help = "direct factors each frequency once, which pays for many virtual sources; it needs "
             "--damp"},
    {"to", CLI_CHOICE(tlrs_mdd_options, form, "gathers|slices|kernel"), .preset = "gathers",
     .help = "the output's form; slices and a compressed kernel need --solver direct"},
    {"tol", CLI_NUMBER(tlrs_mdd_options, tolerance, "REL", 1e-12, 0.99), .if_given = true,
     .help = "with --to kernel, the largest error of any slice, relative to its norm [1e-2]"},
    {"iterations", CLI_INTEGER(tlrs_mdd_options, iterations, 1, 100000), .preset = "30",
     .may_be_auto = true,
     .help = "most steps; fewer regularise more; auto takes the count, up to 40, that predicts "
             "held-out sources best"},
    {"stop", CLI_NUMBER(tlrs_mdd_options, stop, "REL", 0, 1), .preset = "1e-6",
     .help = "end a virtual source when its gradient has fallen by this factor"},
    {"damp", CLI_NUMBER(tlrs_mdd_options, damp, "REL", 0, 1e6), .preset = "0", .may_be_auto = true,
     .help =
         "damping, relative to the largest singular value; auto chooses likewise, from 0.03 up"},
    {"reciprocal", CLI_FLAG(tlrs_mdd_options, reciprocal), .if_given = true,
     .help = "solve for all virtual sources together, with x[v, r] = x[r, v]"},
    {"mute", CLI_NUMBER(tlrs_mdd_options, mute, "M/S", 20, 1e9), .if_given = true,
     .help = "allow the result only after the first arrival at this speed, less a margin"},
    {"source-weights", CLI_INPUT(tlrs_mdd_options, source_weights, "FILE"), .if_given = true,
     .help = "one number a line, which multiplies that source's misfit; 0 leaves a bad shot out"},
    {"upside-down", CLI_FLAG(tlrs_mdd_options, upside_down), .if_given = true,
     .help = "sum over the sources, for sparse nodes under dense shots; the result stands at the "
             "sources"},
    {"causal", CLI_FLAG(tlrs_mdd_options, causal), .help = "solve for t >= 0 only"},
    {"two-sided", CLI_FLAG(tlrs_mdd_options, two_sided), .help = "write negative times too"},
    {CLI_GROUP(tlrs_mdd_options, job, cli_job_options)},
    {CLI_GROUP(tlrs_mdd_options, dialect, cli_slice_options)},
    {0}};

_Static_assert((int)CLI_AUTO == (int)TLRS_MDD_AUTO, "the options are parsed in place");

static tlrs_status run(cli_app *app, const void *arguments) {
    tlrs_mdd_summary summary = {0};
    TLRS_TRY(tlrs_mdd(&app->context, arguments, &summary, &app->error));
    cli_json_solve(app, &summary.job);
    const tlrs_mdd_options *given = arguments;
    cli_json_number(app, "damp", summary.damp);
    if (given->solver == TLRS_MDD_DIRECT)
        cli_json_integer(app, "single_precision_fallbacks", summary.fallbacks);
    if (given->form == TLRS_MDD_KERNEL) {
        cli_json_integer(app, "dense_bytes", summary.dense_bytes);
        cli_json_integer(app, "stored_bytes", summary.stored_bytes);
        cli_json_number(app, "error", summary.error);
    }
    return TLRS_OK;
}

const cli_program cli_mdd_invert = {
    .name = "mdd-invert",
    .purpose = "Deconvolve the up-going by the down-going field, for the reflection response.",
    .details = "Example: mdd-invert --down down.tlr --up up.h5 --virtual-sources 40 -o "
               "reflectivity.h5",
    .options = options,
    .resumable = true,
    .estimates = true,
    .run = run,
    CLI_DEFAULTS(tlrs_mdd_options, {.output = NULL})};
