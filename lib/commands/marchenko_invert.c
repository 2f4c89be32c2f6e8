#include "commands/marchenko_options.h"

static const cli_option options[] = {
    {"reflection", CLI_INPUTS(cli_marchenko, options.reflection, "K.tlr"), .required = true,
     .help = "the compressed reflection response, or all of its parts"},
    {"output", CLI_OUTPUT(cli_marchenko, options.output, "GATHERS"), .required = true,
     .help = "gets the Green's functions and the focusing functions"},
    {"direct", CLI_INPUT(cli_marchenko, options.direct.gathers, "GATHERS"),
     .help = "a direct arrival for each focal point, not reversed in time; or else give "
             "--velocity, --wavelet and --points or --levels"},
    {"points", CLI_INPUT(cli_marchenko, options.direct.points, "FILE"),
     .help = "text with the x y z of a focal point on each line"},
    {"levels", CLI_TEXT(cli_marchenko, options.direct.levels, "Z,Z0:Z1:DZ"),
     .help = "depths that each fire as a whole, to make plane waves; ranges include their ends"},
    {"angles", CLI_TEXT(cli_marchenko, options.direct.angles, "A,A0:A1:DA"),
     .help = "degrees from the vertical at each level; a positive wave travels along its azimuth, "
             "on a line towards +x [0]"},
    {"azimuths", CLI_TEXT(cli_marchenko, options.direct.azimuths, "A,A0:A1:DA"),
     .help = "of the tilts in 3-D, in degrees from +x towards +y [0]"},
    {"velocity", CLI_INPUT(cli_marchenko, options.direct.velocity, "M/S|MODEL"),
     .help = "a constant, or a gridded model"},
    {"wavelet", CLI_INPUT(cli_marchenko, options.direct.wavelet, "ricker:HZ|FILE"),
     .help = "zero-phase about t = 0"},
    {.group = cli_marchenko_options},
    {0}};

static tlrs_status run(cli_app *app, const void *arguments) {
    return cli_marchenko_run(app, arguments, tlrs_marchenko_invert);
}

const cli_program cli_marchenko_invert = {
    .name = "marchenko-invert",
    .purpose =
        "Retrieve the Green's functions of buried points or plane waves from reflection data.",
    .details =
        "Example: marchenko-invert --reflection r.tlr --direct direct.h5 --scale 2 -o green.h5",
    .options = options,
    .resumable = true,
    .estimates = true,
    .run = run,
    CLI_DEFAULTS(cli_marchenko, CLI_MARCHENKO_DEFAULTS)};
