#include "commands/marchenko_options.h"

#include <stdlib.h>
#include <string.h>

const cli_option cli_marchenko_options[] = {
    {"scale", CLI_TEXT(cli_marchenko, scale, "X|auto"), .preset = "1", .help = CLI_SCALE_HELP},
    {"free-surface", CLI_FLAG(cli_marchenko, options.free_surface), .if_given = true,
     .help = "R still holds the multiples of the surface, and so will the Green's functions"},
    {"source-filter", CLI_INPUT(cli_marchenko, options.source_filter, "FILE"), .if_given = true,
     .help = "an output of seis-srme for this kernel, whose filter takes the wavelet and the scale "
             "out of it"},
    {"window-offset", CLI_NUMBER(cli_marchenko, options.window_offset, "S", 0, 1e6),
     .help = "the window closes this long before the traveltime [where the wavelet's envelope "
             "falls to 10 %]"},
    {"window-taper", CLI_NUMBER(cli_marchenko, options.window_taper, "S", 0, 1e6),
     .help = "over which it closes [half the offset]"},
    {"aperture-taper", CLI_NUMBER(cli_marchenko, options.direct.aperture_taper, "METRES", 0, 1e9),
     .preset = "0", .help = "over which direct arrivals fade towards the survey's edge"},
    {"solver", CLI_CHOICE(cli_marchenko, solver, CLI_MARCHENKO_SOLVERS), .preset = "gmres",
     .help = "all converge to one answer, gmres soonest"},
    {"iterations", CLI_INTEGER(cli_marchenko, options.iterations, 1, 100000), .preset = "30",
     .help = "most steps"},
    {"stop", CLI_NUMBER(cli_marchenko, options.stop, "REL", 0, 1), .preset = "1e-3",
     CLI_NOTES_GIVEN(cli_marchenko, options.stop, options.stop_is_given),
     .help = "end a point at this relative residual; without it, an image ends at about that "
             "relative error"},
    {CLI_GROUP(cli_marchenko, options.job, cli_job_options)},
    {0}};

tlrs_method cli_marchenko_method(int choice) {
    static const tlrs_method methods[] = {TLRS_GMRES, TLRS_LSQR, TLRS_CGLS, TLRS_NEUMANN};
    return methods[choice];
}

tlrs_status cli_marchenko_scale(const char *text, double *scale, tlrs_error *err) {
    char *end;
    *scale = strtod(text, &end);
    if (strcmp(text, "auto") == 0 || (!*end && isnormal(*scale))) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE,
                     "{scale}: cannot use '%s'; give auto or a number other than 0", text);
}

tlrs_status cli_marchenko_run(cli_app *app, const cli_marchenko *arguments,
                              cli_marchenko_job *job) {
    tlrs_marchenko_options options = arguments->options;
    options.method = cli_marchenko_method(arguments->solver);
    TLRS_TRY(cli_marchenko_scale(arguments->scale, &options.scale, &app->error));
    tlrs_marchenko_summary summary;
    TLRS_TRY(job(&app->context, &options, &summary, &app->error));
    cli_json_solve(app, &summary.job);
    cli_json_number(app, "scale", summary.scale);
    cli_json_number(app, "window_offset", summary.window_offset);
    cli_json_number(app, "window_taper", summary.window_taper);
    if (options.direct.grid) cli_json_integer(app, "diverged_points", summary.diverged);
    if (summary.eikonal_solves > 0) cli_json_integer(app, "eikonal_solves", summary.eikonal_solves);
    if (summary.eikonal_solves > 0)
        cli_json_number(app, "eikonal_seconds", summary.eikonal_seconds);
    if (options.scale == 0) cli_json_number(app, "scale_sharpness", summary.sharpness);
    return TLRS_OK;
}
