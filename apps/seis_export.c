#include "cli/cli.h"
#include "survey/shaping.h"

#include <math.h>

typedef struct {
    tlrs_export_job job;
    const char *band, *wavelet;
} arguments;

static const cli_option options[] = {
    {NULL, CLI_INPUT(arguments, job.input, "FILE"), .required = true,
     .help = "gathers or an image, as FILE or FILE:/dataset"},
    {"output", CLI_OUTPUT(arguments, job.output, "OUT.sgy|OUT.su|OUT.png"), .required = true,
     .help = "its extension chooses the format"},
    {"gathers", CLI_TEXT(arguments, job.gathers, "LIST"),
     .help = "which to write, from 0, such as 3,7,20:40:5 [all; in a picture, the middle one]"},
    {"band", CLI_TEXT(arguments, band, "F1,F2,F3,F4"),
     .help = "zero-phase band-pass that rises from F1 to F2 hertz, and falls from F3 to F4"},
    {"wavelet", CLI_INPUT(arguments, wavelet, "ricker:HZ|FILE"),
     .help = "convolve with this zero-phase wavelet, as a result of MDD needs before it is shown"},
    {"endian", CLI_CHOICE(arguments, job.endian, "auto|big|little"), .preset = "auto",
     .help = "byte order: auto is big for SEG-Y and this machine's for SU; stock Seismic Unix "
             "reads big"},
    {"x", CLI_NUMBER(arguments, job.x, "METRES", -DBL_MAX, DBL_MAX),
     .help = "draw the section of an image nearest to this x"},
    {"y", CLI_NUMBER(arguments, job.y, "METRES", -DBL_MAX, DBL_MAX),
     .help = "or to this y [the middle y]"},
    {"clip", CLI_NUMBER(arguments, job.percentile, "PERCENTILE", 1, 100), .preset = "99",
     .help = "of the amplitudes, at which a picture turns black or white"},
    {0}};

static tlrs_status run(cli_app *app, const void *parsed) {
    const arguments *args = parsed;
    tlrs_export_job job = args->job;
    tlrs_export_summary summary;
    TLRS_TRY(tlrs_shaping_make(&app->pool, args->band, args->wavelet, &job.filter, &app->error));
    TLRS_TRY(tlrs_export(&app->context, &job, &summary, &app->error));
    cli_json_integer(app, "traces", summary.traces);
    if (summary.clip > 0) cli_json_number(app, "clip", summary.clip);
    return TLRS_OK;
}

int main(int argc, char **argv) {
    static const cli_program program = {.name = "seis-export",
                                        .purpose =
                                            "Write gathers or an image as SEG-Y, SU or a picture.",
                                        .details = "Examples:\n"
                                                   "  seis-export green.h5:/green_minus -o up.sgy\n"
                                                   "  seis-export image.h5 --y 0 -o section.png",
                                        .options = options,
                                        .serial = true,
                                        .run = run};
    arguments args = {.job = {.x = NAN, .y = NAN}};
    return cli_main(&program, argc, argv, &args);
}
