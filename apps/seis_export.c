#include "cli/cli.h"
#include "io/export.h"

#include <math.h>

static const cli_option options[] = {
    {NULL, CLI_INPUT(tlrs_export_job, input, "FILE"), .required = true,
     .help = "gathers or an image, as FILE or FILE:/dataset"},
    {"output", CLI_OUTPUT(tlrs_export_job, output, "OUT.sgy|OUT.su|OUT.png"), .required = true,
     .help = "its extension chooses the format"},
    {"gathers", CLI_TEXT(tlrs_export_job, gathers, "LIST"),
     .help = "which to write, from 0, such as 3,7,20:40:5 [all; in a picture, the middle one]"},
    {"endian", CLI_CHOICE(tlrs_export_job, endian, "auto|big|little"), .preset = "auto",
     .help = "byte order: auto is big for SEG-Y and this machine's for SU; stock Seismic Unix "
             "reads big"},
    {"x", CLI_NUMBER(tlrs_export_job, x, "METRES", -DBL_MAX, DBL_MAX),
     .help = "draw the section of an image nearest to this x"},
    {"y", CLI_NUMBER(tlrs_export_job, y, "METRES", -DBL_MAX, DBL_MAX),
     .help = "or to this y [the middle y]"},
    {"clip", CLI_NUMBER(tlrs_export_job, percentile, "PERCENTILE", 1, 100), .preset = "99",
     .help = "of the amplitudes, at which a picture turns black or white"},
    {0}};

static tlrs_status run(cli_app *app, const void *job) {
    tlrs_export_summary summary;
    TLRS_TRY(tlrs_export(&app->context, job, &summary, &app->error));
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
    tlrs_export_job job = {.x = NAN, .y = NAN};
    return cli_main(&program, argc, argv, &job);
}
