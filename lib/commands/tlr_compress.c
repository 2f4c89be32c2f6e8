#include "commands/slice_options.h"
#include "compress/survey_estimate.h"
#include "compress/survey_job.h"

typedef struct {
    tlrs_names inputs;
    const char *output;
    tlrs_compress_options options;
    int precision, bases_off;
    int64_t seed;
    cli_part part;
    tlrs_slice_dialect dialect;
} arguments;

static const cli_option options[] = {
    {NULL, CLI_INPUTS(arguments, inputs, "SLICES"), .required = true,
     .help = "frequency slices of one survey in HDF5, MAT or .npy, as FILE or FILE:/dataset"},
    {"output", CLI_OUTPUT(arguments, output, "K.tlr"), .required = true,
     .help = "the compressed kernel"},
    {"tol", CLI_NUMBER(arguments, options.rule.tolerance, "REL", 1e-12, 0.99), .preset = "1e-2",
     .help = "largest error of any slice, relative to its Frobenius norm"},
    {"denoise", .if_given = true, CLI_FLAG(arguments, options.rule.denoise),
     .help = "drop what lies under the noise; --tol then bounds what is lost of the signal"},
    {"device", .incidental = true, CLI_CHOICE(arguments, options.device, "auto|cpu|cuda"),
     .preset = "auto", .help = "where to run; auto takes a GPU for 8 MB of slices or more"},
    {"tile", CLI_INTEGER(arguments, options.tile, 1, TLRS_LARGEST_TILE),
     .help = "stations along a tile's side [chosen from the survey's size]"},
    {"order", CLI_CHOICE(arguments, options.order, "hilbert|morton|none"), .preset = "hilbert",
     .help = "how stations are grouped into tiles"},
    {"precision", CLI_CHOICE(arguments, precision, "auto|" TLRS_PRECISION_NAMES), .preset = "auto",
     .help = "of the stored vectors; auto chooses for each one"},
    {"shared-bases", CLI_CHOICE(arguments, bases_off, "auto|off"), .preset = "auto",
     .help = "give rows and columns of tiles a common basis where that pays"},
    {"fmin", CLI_NUMBER(arguments, options.lowest_frequency, "HZ", 0, DBL_MAX),
     .help = "lowest frequency to keep"},
    {"fmax", CLI_NUMBER(arguments, options.highest_frequency, "HZ", 0, DBL_MAX),
     .help = "highest frequency to keep"},
    {"part", CLI_PART(arguments, part), .preset = "0/1",
     .help = "take one of N balanced shares of the frequencies, for job arrays"},
    {"dimensions", CLI_INTEGER(arguments, options.dimensions, 2, 3),
     .help = "2 for receivers along a line, 3 for an area [from their positions]"},
    {"exact-svd", CLI_FLAG(arguments, options.rule.exact_svd),
     .help = "factor every tile fully; far slower, for comparison"},
    {"seed", CLI_INTEGER(arguments, seed, 0, DBL_MAX), .preset = "1",
     .help = "of the randomized SVDs"},
    {CLI_GROUP(arguments, dialect, cli_slice_options)},
    {0}};

static tlrs_status prepare(cli_app *app, const arguments *args,
                           const tlrs_compress_options *settings, tlrs_survey_plan *plan) {
    tlrs_slice_reader *reader;
    /* Some formats are unpacked just to be opened, so the limit holds from here on. */
    if (!app->context.estimate) tlrs_memory_set_cap(app->context.memory_limit);
    TLRS_TRY(tlrs_slice_reader_open_as(&app->pool, &app->context, args->inputs, &args->dialect,
                                       &reader, &app->error));
    return tlrs_survey_plan_make(&app->pool, &app->context, reader, settings, plan, &app->error);
}

static tlrs_status run(cli_app *app, const void *parsed) {
    const arguments *args = parsed;
    tlrs_compress_options settings = args->options;
    settings.rule.precision = args->precision - 1;
    settings.rule.shared_bases = !args->bases_off;
    settings.rule.seed = (uint64_t)args->seed;
    settings.part_index = args->part.index;
    settings.part_count = args->part.count;
    tlrs_survey_plan plan;
    tlrs_compress_summary summary = {0};
    TLRS_TRY(tlrs_agree(&app->context.ranks, prepare(app, args, &settings, &plan), &app->error));
    if (app->context.estimate)
        return tlrs_survey_estimate(&app->context, &plan, &settings, &app->error);
    TLRS_TRY(
        tlrs_survey_compress(&app->context, &plan, &settings, args->output, &summary, &app->error));
    if (summary.stored_bytes > 0)
        tlrs_note(&app->context,
                  "%.4g MB became %.4g MB (%.3g times smaller), with an error of at most %.3g",
                  1e-6 * (double)summary.dense_bytes, 1e-6 * (double)summary.stored_bytes,
                  (double)summary.dense_bytes / (double)summary.stored_bytes, summary.error);
    if (summary.stepped_down > 0)
        tlrs_note(&app->context, "the GPU left %lld slice(s) to the CPU",
                  (long long)summary.stepped_down);
    if (summary.device) app->device = summary.device;
    cli_json_integer(app, "dense_bytes", summary.dense_bytes);
    cli_json_integer(app, "stored_bytes", summary.stored_bytes);
    cli_json_number(app, "error", summary.error);
    cli_json_number(app, "noise", summary.noise);
    cli_json_integer(app, "stepped_down", summary.stepped_down);
    cli_json_integer(app, "resumed", summary.resumed);
    cli_json_integer(app, "dimensions", plan.header.dimensions);
    return TLRS_OK;
}

const cli_program cli_tlr_compress = {
    .name = "tlr-compress",
    .purpose = "Compress frequency slices into a tile low-rank kernel.",
    .details = "Example: tlr-compress down.h5 -o down.tlr --tol 1e-2 --fmax 40",
    .options = options,
    .resumable = true,
    .estimates = true,
    .run = run,
    CLI_DEFAULTS(arguments, {.options.highest_frequency = DBL_MAX})};
