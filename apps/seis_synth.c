#include "cli/cli.h"
#include "io/size_limits.h"
#include "synth/synth.h"

#include <stdlib.h>

typedef struct {
    tlrs_synth_job job;
    const char *stations, *sources, *receivers;
    cli_part part;
} synth_arguments;

static const cli_option node_options[] = {
    {"sensors", CLI_FLAG(tlrs_node_options, sensors),
     .help = "seabed writes p.h5 and vz.h5, in place of down.h5 and up.h5"},
    {"on-sea-bed", CLI_FLAG(tlrs_node_options, on_sea_bed),
     .help = "lay the nodes on the sea bed; no true reflectivity is then written"},
    {"node-spacing", CLI_NUMBER(tlrs_node_options, spacing, "METRES", 0.01, 1e4),
     .help = "between the nodes alone [--spacing]"},
    {"slope", CLI_NUMBER(tlrs_node_options, slope, "DEGREES", -45, 45), .preset = "0",
     .help = "at which the nodes deepen towards +x"},
    {"vz-gain", CLI_NUMBER(tlrs_node_options, vz_gain, "X", -1e12, 1e12), .preset = "1",
     .help = "factor on all of vz"},
    {"vz-spread", CLI_NUMBER(tlrs_node_options, vz_spread, "X", 1, 1e6), .preset = "1",
     .help = "most factor between the gains of two geophones"},
    {"vz-reversed", CLI_NUMBER(tlrs_node_options, vz_reversed, "SHARE", 0, 1), .preset = "0",
     .help = "chance that a geophone is reversed"},
    {"vz-delay", CLI_NUMBER(tlrs_node_options, vz_delay, "S", -1, 1), .preset = "0",
     .help = "how late vz is"},
    {"geophone", CLI_NUMBER(tlrs_node_options, geophone, "HZ", 0.01, 1e3),
     .help = "natural frequency of the geophones [a flat response]"},
    {"dead-geophones", CLI_TEXT(tlrs_node_options, dead, "LIST"), .help = "nodes whose vz is zero"},
    {"bad-shots", CLI_TEXT(tlrs_node_options, bad_shots, "LIST"),
     .help = "sources that become noise, five times as strong"},
    {0}};

static const cli_option streamer_options[] = {
    {"near-offset", CLI_NUMBER(tlrs_streamer_options, near_offset, "METRES", 0, 1e4),
     .help = "from streamer's source to its first channel [the first step beyond 100]"},
    {"cables", CLI_INTEGER(tlrs_streamer_options, cables, 1, 1e6),
     .help = "side by side, a step apart [over all the stations]"},
    {"source-depth", CLI_NUMBER(tlrs_streamer_options, source_depth, "METRES", 0.1, 50),
     .help = "under the surface [6]"},
    {"cable-depth", CLI_NUMBER(tlrs_streamer_options, cable_depth, "METRES", 0.1, 50),
     .help = "likewise [10]"},
    {"no-ghosts", CLI_FLAG(tlrs_streamer_options, no_ghosts),
     .help = "record as if deghosted, at z = 0"},
    {"feather", CLI_NUMBER(tlrs_streamer_options, feather, "DEGREES", -45, 45),
     .help = "between the cables and the course [0]"},
    {"azimuth", CLI_NUMBER(tlrs_streamer_options, azimuth, "DEGREES", -360, 360),
     .help = "of the course, from +x towards +y [0]"},
    {"shot-every", CLI_INTEGER(tlrs_streamer_options, shot_every, 1, 1e6),
     .help = "shoot at every Nth station along a line [1]"},
    {"shot-shift", CLI_NUMBER(tlrs_streamer_options, shot_shift, "SHARE", -1, 1),
     .help = "shoot this many steps past the station [0]"},
    {"missed-shots", CLI_TEXT(tlrs_streamer_options, missed, "LIST"),
     .help = "stations with no shot"},
    {"q", CLI_NUMBER(tlrs_streamer_options, q, "Q", 5, 1e6), .help = "of every layer [no loss]"},
    {"samples", CLI_INTEGER(tlrs_streamer_options, samples, 64, 4096),
     .help = "of 4 ms a trace [512]"},
    {0}};

static const cli_option options[] = {
    {NULL, CLI_CHOICE(synth_arguments, job.earth, "seabed|layers|carpet|rough|streamer"),
     .required = true, .help = "the earth to model"},
    {"output", CLI_OUTPUT(synth_arguments, job.folder, "DIR"), .required = true,
     .help = "folder for the files, made if missing"},
    {"stations", CLI_TEXT(synth_arguments, stations, "NXxNY"),
     .help = "grid of both sources and receivers, such as 41x41 [the earth's]"},
    {"sources", CLI_TEXT(synth_arguments, sources, "NXxNY"), .help = "grid of the sources alone"},
    {"receivers", CLI_TEXT(synth_arguments, receivers, "NXxNY"),
     .help = "grid of the receivers alone"},
    {"spacing", CLI_NUMBER(synth_arguments, job.spacing, "METRES", 0.01, 1e4),
     .help = "between stations [the earth's]"},
    {"jitter", CLI_NUMBER(synth_arguments, job.jitter, "SHARE", 0, 0.5), .preset = "0",
     .help = "most random shift of a station along x and y, in spacings"},
    {"noise", CLI_NUMBER(synth_arguments, job.noise, "REL", 0, 1e3), .preset = "0",
     .help = "Gaussian noise, relative to each slice's norm"},
    {"noise-spread", CLI_NUMBER(synth_arguments, job.noise_spread, "FACTOR", 1, 1e6), .preset = "1",
     .help = "between the noise of the quietest receiver and of the noisiest"},
    {"relief", CLI_NUMBER(synth_arguments, job.relief, "METRES", 0, 20),
     .help = "rms height of the curved interfaces of rough [12]"},
    {"seed", CLI_INTEGER(synth_arguments, job.seed, 0, UINT32_MAX), .preset = "1",
     .help = "of the jitter, the noise, the diffractors and the relief"},
    {"peak", CLI_NUMBER(synth_arguments, job.peak_frequency, "HZ", 1, 1e3),
     .help = "peak frequency of the Ricker wavelet [the earth's]"},
    {"fmin", CLI_NUMBER(synth_arguments, job.fmin, "HZ", 0, DBL_MAX),
     .help = "lowest frequency [the earth's]"},
    {"fmax", CLI_NUMBER(synth_arguments, job.fmax, "HZ", 0, DBL_MAX),
     .help = "highest frequency; equal to --fmin, the one slice nearest to it [the earth's]"},
    {"shots", CLI_TEXT(synth_arguments, job.shots, "LIST"),
     .help = "the stations whose shot gathers layers writes, such as 3,7,20:40:5 or all [the "
             "central one]"},
    {CLI_GROUP(synth_arguments, job.nodes, node_options)},
    {CLI_GROUP(synth_arguments, job.streamer, streamer_options)},
    {"every", CLI_INTEGER(synth_arguments, job.every, 1, 1e6), .preset = "1",
     .help = "keep every Nth frequency of the band"},
    {"part", CLI_PART(synth_arguments, part), .preset = "0/1",
     .help = "one of N shares of the frequencies; give each part its own folder"},
    {0}};

static tlrs_status parse_grid(const char *option, const char *text, tlrs_station_counts *grid,
                              tlrs_error *err) {
    if (!text) return TLRS_OK;
    char *end;
    grid->nx = strtoll(text, &end, 10);
    grid->ny = *end == 'x' ? strtoll(end + 1, &end, 10) : 0;
    if (*end || grid->nx < 1 || grid->ny < 1 || grid->nx > TLRS_MOST_GRID_STATIONS / grid->ny)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "--%s: cannot use '%s'; give the counts along x and y, such as 41x31, of "
                         "at most %d stations in all",
                         option, text, TLRS_MOST_GRID_STATIONS);
    return TLRS_OK;
}

static tlrs_status run(cli_app *app, const void *parsed) {
    const synth_arguments *arguments = parsed;
    tlrs_error *err = &app->error;
    tlrs_synth_job job = arguments->job;
    job.part = arguments->part.index;
    job.parts = arguments->part.count;
    if (arguments->stations && (arguments->sources || arguments->receivers))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "--stations sets both --sources and --receivers; give it or them");
    TLRS_TRY(parse_grid("stations", arguments->stations, &job.sources, err));
    job.receivers = job.sources;
    TLRS_TRY(parse_grid("sources", arguments->sources, &job.sources, err));
    TLRS_TRY(parse_grid("receivers", arguments->receivers, &job.receivers, err));

    tlrs_synth_summary summary;
    TLRS_TRY(tlrs_synthesize(&app->context, &job, &summary, err));
    cli_json_integer(app, "sources", summary.sources);
    cli_json_integer(app, "receivers", summary.receivers);
    cli_json_integer(app, "frequencies", summary.frequencies);
    cli_json_integer(app, "central_receiver", summary.central_receiver);
    cli_json_integer(app, "dense_bytes", summary.dense_bytes);
    return TLRS_OK;
}

int main(int argc, char **argv) {
    static const cli_program program = {
        .name = "seis-synth",
        .purpose = "Model an exact survey, with its true answer.",
        .details =
            "Earths:\n"
            "  seabed  under a free surface, for MDD: down.h5, up.h5, reflectivity_truth.h5\n"
            "  layers  for Marchenko: reflection.h5, direct.h5, green_truth.h5\n"
            "          and for demultiple: shots.h5, primaries_truth.h5\n"
            "  carpet  the benchmark, 115 GB when whole: reflection.h5\n"
            "  rough   curved interfaces, coarsely sampled, and hard to compress: reflection.h5\n"
            "  streamer  raw marine shots, in 2-D or 3-D: shots.sgy, signature.h5, rms.txt and "
            "more\n"
            "Example:\n"
            "  seis-synth carpet --fmin 25 --fmax 25 -o slice25",
        .options = options,
        .run = run};
    synth_arguments arguments = {
        .job = {.fmin = -1, .fmax = -1, .relief = -1, .streamer.near_offset = -1}};
    return cli_main(&program, argc, argv, &arguments);
}
