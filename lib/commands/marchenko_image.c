#include "commands/marchenko_options.h"

static const cli_option options[] = {
    {"reflection", CLI_INPUTS(cli_marchenko, options.reflection, "K.tlr"), .required = true,
     .help = "the compressed reflection response, or all of its parts"},
    {"velocity", CLI_INPUT(cli_marchenko, options.direct.velocity, "M/S|MODEL"), .required = true,
     .help = "a constant, or a gridded model"},
    {"wavelet", CLI_INPUT(cli_marchenko, options.direct.wavelet, "ricker:HZ|FILE"),
     .required = true, .help = "zero-phase about t = 0"},
    {"grid", CLI_TEXT(cli_marchenko, options.direct.grid, "X0:X1:DX,Y0:Y1:DY,Z0:Z1:DZ"),
     .required = true, .help = "the points, ends included; a range may be one number"},
    {"line", .if_given = true,
     CLI_INPUT(cli_marchenko, options.direct.line, "stations|X0,Y0,X1,Y1...|FILE"),
     .help = "the grid's x runs along this line from its start, and y to its left"},
    {"azimuth", .if_given = true, CLI_TEXT(cli_marchenko, options.direct.bearing, "DEGREES"),
     .help = "or its x runs this way, from +x towards +y [0]"},
    {"origin", .if_given = true, CLI_TEXT(cli_marchenko, options.direct.origin, "X,Y"),
     .help = "with --azimuth, where the grid's x and y are 0 [0,0]"},
    {"output", CLI_OUTPUT(cli_marchenko, options.output, "IMAGE"), .required = true,
     .help = "gets /data, /single_scattering and how each point's solve ended, all [x, y, z]"},
    {.group = cli_marchenko_options},
    {0}};

static tlrs_status run(cli_app *app, const void *arguments) {
    return cli_marchenko_run(app, arguments, tlrs_marchenko_image);
}

const cli_program cli_marchenko_image = {
    .name = "marchenko-image",
    .purpose = "Image the subsurface without false events from internal multiples.",
    .details = "Example: marchenko-image --reflection r.tlr --velocity 2400 --wavelet "
               "ricker:15 \\\n             --grid -500:500:25,0,100:1300:10 -o image.h5",
    .options = options,
    .resumable = true,
    .estimates = true,
    .run = run,
    CLI_DEFAULTS(cli_marchenko, CLI_MARCHENKO_DEFAULTS)};
