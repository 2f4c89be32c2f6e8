#include "cli/cli.h"
#include "survey/separation/separation.h"

typedef struct {
    tlrs_separation_job job;
    int vz_points_up;
} arguments;

static const cli_option options[] = {
    {"pressure", CLI_INPUT(arguments, job.pressure, "SLICES"), .required = true,
     .help = "recorded pressure"},
    {"vz", CLI_INPUT(arguments, job.vz, "SLICES"), .required = true,
     .help = "vertical particle velocity at the same receivers"},
    {"down", CLI_OUTPUT(arguments, job.down, "SLICES"), .required = true,
     .help = "the down-going pressure, to write"},
    {"up", CLI_OUTPUT(arguments, job.up, "SLICES"), .required = true,
     .help = "the up-going pressure, to write"},
    {"calibrate", CLI_FLAG(arguments, job.calibrate),
     .help = "find each geophone's polarity and gain, and their delay and spectral match"},
    {"over", CLI_CHOICE(arguments, job.over, "receivers|sources"), .preset = "receivers",
     .help = "the stations that give the angles; sources for sparse nodes under dense shots"},
    {"velocity", CLI_NUMBER(arguments, job.velocity, "M/S", 20, 1e5), .preset = "1500",
     .help = "of sound at the receivers"},
    {"density", CLI_NUMBER(arguments, job.density, "KG/M3", DBL_MIN, 1e5), .preset = "1000",
     .help = "at the receivers"},
    {"vz-scale", CLI_NUMBER(arguments, job.vz_scale, "X", DBL_MIN, DBL_MAX), .preset = "1",
     .help = "known factor on all of vz"},
    {"vz-polarity", CLI_CHOICE(arguments, vz_points_up, "down|up"), .preset = "down",
     .help = "the direction in which vz is positive"},
    {"taper-start", CLI_NUMBER(arguments, job.taper_start, "DEGREES", 0, 89), .preset = "60",
     .help = "angle from the vertical up to which waves pass whole"},
    {"taper-end", CLI_NUMBER(arguments, job.taper_end, "DEGREES", 1, 89), .preset = "80",
     .help = "angle from which they are removed"},
    {0}};

static tlrs_status run(cli_app *app, const void *parsed) {
    const arguments *args = parsed;
    tlrs_separation_job job = args->job;
    tlrs_separation_summary summary;
    job.identity = app->identity;
    if (args->vz_points_up) job.vz_scale = -job.vz_scale;
    TLRS_TRY(tlrs_separate(&app->context, &job, &summary, &app->error));
    cli_json_text(app, "method", summary.dimensions ? "wavenumber" : "normal incidence");
    if (summary.dimensions) cli_json_integer(app, "dimensions", summary.dimensions);
    if (!job.calibrate) return TLRS_OK;
    cli_json_text(app, "calibration", summary.evidence);
    cli_json_number(app, "vz_gain", summary.gain);
    cli_json_number(app, "vz_delay", summary.delay);
    cli_json_integer(app, "reversed_nodes", summary.reversed);
    cli_json_integer(app, "dead_nodes", summary.dead);
    cli_json_integer(app, "odd_nodes", summary.odd);
    return TLRS_OK;
}

int main(int argc, char **argv) {
    static const cli_program program = {
        .name = "seis-separate",
        .purpose = "Split pressure into its down- and up-going parts, with the help of vz.",
        .details = "Example:\n  seis-separate --pressure p.h5 --vz vz.h5 --calibrate --down "
                   "down.h5 --up up.h5",
        .options = options,
        .skips_if_finished = true,
        .serial = true,
        .run = run};
    arguments args = {0};
    return cli_main(&program, argc, argv, &args);
}
