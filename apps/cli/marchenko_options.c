#include "marchenko_options.h"

#include <stdlib.h>
#include <string.h>

const cli_option cli_marchenko_options[] = {
    {"scale", CLI_TEXT(cli_marchenko, scale, "X|auto"), .preset = "1",
     .help = "multiplies R: 1 if the factor 2 is in it, 2 for -vz from a pressure source as "
             "modellers write it; auto scans for it"},
    {"window-offset", CLI_NUMBER(cli_marchenko, options.window_offset, "S", 0, 1e6),
     .help = "the window closes this long before the traveltime [where the wavelet's envelope "
             "falls to 10 %]"},
    {"window-taper", CLI_NUMBER(cli_marchenko, options.window_taper, "S", 0, 1e6),
     .help = "over which it closes [half the offset]"},
    {"aperture-taper", CLI_NUMBER(cli_marchenko, options.direct.aperture_taper, "METRES", 0, 1e9),
     .preset = "0", .help = "over which direct arrivals fade towards the survey's edge"},
    {"solver", CLI_CHOICE(cli_marchenko, solver, "gmres|lsqr|cgls|neumann"), .preset = "gmres",
     .help = "all converge to one answer, gmres soonest"},
    {"iterations", CLI_INTEGER(cli_marchenko, options.iterations, 1, 100000), .preset = "30",
     .help = "most steps"},
    {"stop", CLI_NUMBER(cli_marchenko, options.stop, "REL", 0, 1), .preset = "1e-3",
     .help = "end a point at this relative residual"},
    {CLI_GROUP(cli_marchenko, options.job, cli_job_options)},
    {0}};

tlrs_status cli_marchenko_run(cli_app *app, const cli_marchenko *arguments,
                              cli_marchenko_job *job) {
    static const tlrs_method methods[] = {TLRS_GMRES, TLRS_LSQR, TLRS_CGLS, TLRS_NEUMANN};
    tlrs_marchenko_options options = arguments->options;
    char *end;
    options.method = methods[arguments->solver];
    options.scale = strtod(arguments->scale, &end);
    if (strcmp(arguments->scale, "auto") != 0 && (*end || !isnormal(options.scale)))
        return TLRS_FAIL(&app->error, TLRS_EUSAGE,
                         "--scale: cannot use '%s'; give auto or a number other than 0",
                         arguments->scale);
    tlrs_marchenko_summary summary;
    TLRS_TRY(job(&app->context, &options, &summary, &app->error));
    cli_json_solve(app, &summary.job);
    cli_json_number(app, "scale", summary.scale);
    cli_json_number(app, "window_offset", summary.window_offset);
    cli_json_number(app, "window_taper", summary.window_taper);
    cli_json_number(app, "residual", summary.residual);
    if (options.scale == 0) cli_json_number(app, "scale_sharpness", summary.sharpness);
    return TLRS_OK;
}
