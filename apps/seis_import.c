#include "cli/cli.h"
#include "io/size_limits.h"
#include "survey/import/import.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct {
    tlrs_import_job job;
    bool inspect;
} arguments;

static const cli_option reading_options[] = {
    {"format", CLI_CHOICE(tlrs_segy_options, format, "auto|segy|su"), .preset = "auto",
     .help = "of the files, should their content leave a doubt"},
    {"endian", CLI_CHOICE(tlrs_segy_options, endian, "auto|big|little"), .preset = "auto",
     .help = "their byte order"},
    {"floats", CLI_CHOICE(tlrs_segy_options, floats, "auto|ibm|ieee"), .preset = "auto",
     .help = "what 4-byte samples are, where the header is wrong"},
    {"header", CLI_TEXT(tlrs_segy_options, header_bytes, "NAME=BYTE,..."),
     .help = "other places for sx, sy, gx, gy, sdepth, selev, gdepth, gelev, offset, scalco, "
             "scalel, delrt, trid and trwf; add :2, :4 or :f for the type; byte 0 ignores a field"},
    {"units", CLI_CHOICE(tlrs_segy_options, units, "auto|m|ft"), .preset = "auto",
     .help = "of the coordinates and depths"},
    {"coordinate-scale", CLI_NUMBER(tlrs_segy_options, coordinate_scale, "X", 1e-9, 1e9),
     .help = "factor on x and y, in place of scalco"},
    {"dt", CLI_NUMBER(tlrs_segy_options, dt, "S", 1e-9, 1e3),
     .help = "sample interval [from the headers]"},
    {"samples", .if_given = true, CLI_INTEGER(tlrs_segy_options, samples, 1, TLRS_MOST_SAMPLES),
     .help = "samples a trace, where ns is wrong [from the headers]"},
    {"ignore-delay", CLI_FLAG(tlrs_segy_options, ignore_delay),
     .help = "put every first sample at t = 0, whatever delrt says"},
    {"allow-cut", CLI_FLAG(tlrs_segy_options, allow_cut),
     .help = "use the whole traces of a file that is cut short"},
    {"axes", .if_given = true, CLI_TEXT(tlrs_segy_options, arrays.axes, "ORDER"),
     .help = "of an .npy or .npz file: source, receiver and time as NumPy shows them [srt, or the "
             "order that fits]"},
    {"sources", .if_given = true, CLI_INPUT(tlrs_segy_options, arrays.sources, "FILE|GRID"),
     .help = "its coordinates: a text table, FILE:/name, or X0:X1:DX,Y0:Y1:DY,Z [s or srcs in the "
             "file]"},
    {"receivers", .if_given = true, CLI_INPUT(tlrs_segy_options, arrays.receivers, "FILE|GRID"),
     .help = "likewise [r or recs]"},
    {"geometry", .if_given = true, CLI_INPUT(tlrs_segy_options, arrays.geometry, "FILE"),
     .help = "another .npz, MAT or HDF5 file that has those, and perhaps the times t"},
    {0}};

static const cli_option conditioning_options[] = {
    {"shift", CLI_NUMBER(tlrs_conditioning, shift, "S", -1e6, 1e6), .preset = "0",
     .help = "move the data later, or earlier if negative"},
    {"mute", CLI_NUMBER(tlrs_conditioning, mute_velocity, "M/S", 1, 1e5),
     .help = "remove all up to the direct wave, which travels at this speed"},
    {"mute-delay", CLI_NUMBER(tlrs_conditioning, mute_delay, "S", -1e3, 1e3), .preset = "0.08",
     .help = "how long after the direct wave the mute ends"},
    {"mute-taper", CLI_NUMBER(tlrs_conditioning, mute_taper, "S", 0, 1e3), .preset = "0.04",
     .help = "length of the ramp after it"},
    {"gain", CLI_NUMBER(tlrs_conditioning, gain, "X", -DBL_MAX, DBL_MAX), .preset = "1",
     .help = "factor on every sample"},
    {"gain-power", CLI_NUMBER(tlrs_conditioning, gain_power, "P", 0, 10), .preset = "0",
     .help = "also multiply by time to this power"},
    {"deconvolve", CLI_INPUT(tlrs_conditioning, wavelet, "ricker:HZ|FILE"),
     .help = "divide by a wavelet: one trace in SEG-Y, SU or gathers, of any phase"},
    {"water-level", CLI_NUMBER(tlrs_conditioning, water_level, "REL", 1e-9, 1), .preset = "0.01",
     .help = "floor on the wavelet's spectrum, relative to its peak"},
    {"q", .if_given = true, CLI_NUMBER(tlrs_conditioning, q, "Q", 5, 1e6),
     .help = "compensate the loss and the dispersion of this constant Q"},
    {"q-reference", .if_given = true, CLI_NUMBER(tlrs_conditioning, q_reference, "HZ", 0.1, 1e7),
     .preset = "25", .help = "the frequency whose traveltimes --q keeps"},
    {"q-limit", .if_given = true, CLI_NUMBER(tlrs_conditioning, q_limit, "DB", 0, 80),
     .preset = "30", .help = "most gain of --q"},
    {0}};

static const cli_option regular_options[] = {
    {"stations", .if_given = true, CLI_INPUT(tlrs_regular_options, stations, "FILE|GRID|STEP"),
     .help =
         "move sources and receivers to these: a table of x y z, X0:X1:DX,Y0:Y1:DY,Z, or a line "
         "or grid of this step along the survey"},
    {"moveout", .if_given = true, CLI_INPUT(tlrs_regular_options, moveout, "M/S|FILE"),
     .help = "rms velocity that corrects for the distance moved [that of --infill, or estimated]"},
    {"deghost", .if_given = true, CLI_FLAG(tlrs_regular_options, deghost),
     .help =
         "remove the source's and the cable's ghost from pressure, and apply the obliquity factor"},
    {"source-depth", .if_given = true,
     CLI_NUMBER(tlrs_regular_options, source_depth, "METRES", 0.01, 1e4),
     .help = "under the sea's surface, for --deghost [from the headers]"},
    {"cable-depth", .if_given = true,
     CLI_NUMBER(tlrs_regular_options, receiver_depth, "METRES", 0.01, 1e4),
     .help = "likewise for the receivers"},
    {"water-velocity", .if_given = true,
     CLI_NUMBER(tlrs_regular_options, water_velocity, "M/S", 20, 1e5), .preset = "1500",
     .help = "around the stations, for ghosts and for changes of depth"},
    {"infill", .if_given = true, CLI_INPUT(tlrs_regular_options, infill, "M/S|FILE"),
     .help = "make near offsets and small holes by moveout at this rms velocity, or with a table "
             "of time and velocity"},
    {0}};

static const cli_option options[] = {
    {NULL, CLI_INPUTS(arguments, job.inputs, "SEGY|SU|NUMPY|GATHERS"), .required = true,
     .help = "the traces of one survey, in any order; - is standard input. With --to gathers, also "
             "slices or a kernel"},
    {"output", CLI_OUTPUT(arguments, job.output, "FILE"), .help = "the HDF5 file to write"},
    {"to", CLI_CHOICE(arguments, job.target, "slices|gathers|model"), .preset = "slices",
     .help = "frequency slices, traces in time, or a velocity model"},
    {"inspect", CLI_FLAG(arguments, inspect), .help = "describe the input and write nothing"},
    {"fmin", CLI_NUMBER(arguments, job.fmin, "HZ", 0, DBL_MAX), .help = "lowest frequency [0]"},
    {"fmax", CLI_NUMBER(arguments, job.fmax, "HZ", 0, DBL_MAX),
     .help = "highest frequency [Nyquist]"},
    {"nfft", CLI_INTEGER(arguments, job.nfft, 1, TLRS_MOST_SAMPLES),
     .help = "length of the transform [a fast one of at least 2 nt - 1]"},
    {CLI_GROUP(arguments, job.reading, reading_options)},
    {"trace-id", CLI_INTEGER(arguments, job.trace_code, 1, INT16_MAX),
     .help = "take only traces with this trid, such as 11 for pressure"},
    {"snap", CLI_NUMBER(arguments, job.snap, "METRES", 0, 1e6), .preset = "0.001",
     .help = "positions this close are one station; 0 also accepts coordinates that scatter"},
    {"stack", CLI_FLAG(arguments, job.stack), .help = "average repeated traces"},
    {"reciprocity", CLI_FLAG(arguments, job.reciprocity),
     .help = "fill a missing or dead trace from the one with its ends exchanged"},
    {CLI_GROUP(arguments, job.conditioning, conditioning_options)},
    {CLI_GROUP(arguments, job.regular, regular_options)},
    {"shots", CLI_TEXT(arguments, job.shots, "LIST"),
     .help = "the gathers to keep, counted from 0 as they first appear, such as 3,7,20:40:5 [all]"},
    {"gather-by", CLI_CHOICE(arguments, job.gather_by, "source|receiver"), .preset = "source",
     .help = "what the traces of a gather share; mdd-invert --up takes receiver gathers. For "
             "slices, receiver exchanges sources and receivers"},
    {"two-sided", .if_given = true, CLI_FLAG(arguments, job.two_sided),
     .help = "from slices or a kernel, write the negative times too"},
    {"traveltime", CLI_INPUT(arguments, job.traveltime, "FILE"),
     .help = "seconds to the direct arrival, a line for each trace, to store with gathers"},
    {"slowness", CLI_TEXT(arguments, job.slowness, "P,P0:P1:DP"),
     .help = "slant stack the gathers into a plane wave for each of these, in s/km: the sine of "
             "its angle over the velocity"},
    {"azimuth", CLI_NUMBER(arguments, job.azimuth, "DEGREES", -360, 360),
     .help = "from +x towards +y, along which a wave of positive slowness travels [along a line of "
             "shots, or else 0]"},
    {"aperture-taper", CLI_NUMBER(arguments, job.aperture_taper, "METRES", 0, 1e9),
     .help = "over which a plane wave fades towards the edge of the shots [0]"},
    {"x0", CLI_NUMBER(arguments, job.x0, "METRES", -1e9, 1e9),
     .help = "with --dx, x of a model's first trace [0]"},
    {"dx", CLI_NUMBER(arguments, job.dx, "METRES", 1e-6, 1e6),
     .help = "step between the traces of a 2-D model [from the headers]"},
    {"z0", CLI_NUMBER(arguments, job.z0, "METRES", -1e9, 1e9),
     .help = "depth of a model's first sample [f1 in SU, or delrt]"},
    {"dz", CLI_NUMBER(arguments, job.dz, "METRES", 1e-6, 1e6),
     .help = "a model's depth step [d1 in SU]"},
    {"batch", .incidental = true, CLI_INTEGER(arguments, job.batch, 1, DBL_MAX),
     .help = "most gathers at a time [from the memory]"},
    {0}};

static void print_stations(const char *noun, int64_t count, double box[2][3]) {
    printf("%-10s %" PRId64, noun, count);
    for (int axis = 0; axis < 3; axis++)
        printf(", %c %.10g to %.10g", 'x' + axis, box[0][axis], box[1][axis]);
    puts(" m");
}

static void print_description(tlrs_import_summary *found) {
    printf("format     %s\ntraces     %" PRId64 "\nsamples    %" PRId64 "\ndt         %g s\n",
           found->format, found->traces, found->samples, found->dt);
    printf("delay      %g to %g s\n", found->start_time[0], found->start_time[1]);
    print_stations("sources", found->sources, found->source_box);
    print_stations("receivers", found->receivers, found->receiver_box);
    printf("missing    %" PRId64 "\ndead       %" PRId64 "\nrepeated   %" PRId64 "\n",
           found->missing, found->dead, found->repeated);
    if (found->dead_sources.count) printf("all dead   %s\n", found->dead_sources.text);
    if (found->dead_receivers.count) printf("all dead   %s\n", found->dead_receivers.text);
}

static void report_fold(cli_app *app, const tlrs_regular_summary *found) {
    cli_json_integer(app, "dropped", found->dropped);
    cli_json_integer(app, "recorded", found->recorded);
    cli_json_integer(app, "infilled", found->infilled);
    cli_json_integer(app, "holes", found->holes);
    cli_json_number(app, "mean_fold", found->mean_fold);
    cli_json_integer(app, "largest_fold", found->largest_fold);
    cli_json_number(app, "largest_move", found->largest_move);
    if (found->moveout_velocity > 0)
        cli_json_number(app, "moveout_velocity", found->moveout_velocity);
}

static tlrs_status run(cli_app *app, const void *parsed) {
    const arguments *args = parsed;
    tlrs_import_job job = args->job;
    tlrs_import_summary found;
    if (args->inspect) job.output = NULL;
    if (!args->inspect && !job.output)
        return TLRS_FAIL(&app->error, TLRS_EUSAGE,
                         "--output is missing; give -o FILE, or --inspect");
    TLRS_TRY(tlrs_import(&app->pool, &app->context, &job, &found, &app->error));
    if (args->inspect && !app->json) print_description(&found);
    if (!args->inspect && job.target != TLRS_TO_MODEL)
        tlrs_note(&app->context, "read %" PRId64 " sources by %" PRId64 " receivers from %s",
                  found.sources, found.receivers, found.format);
    cli_json_text(app, "format", found.format);
    cli_json_integer(app, "traces", found.traces);
    cli_json_integer(app, "samples", found.samples);
    cli_json_number(app, "dt", found.dt);
    cli_json_integer(app, "sources", found.sources);
    cli_json_integer(app, "receivers", found.receivers);
    cli_json_integer(app, "missing", found.missing);
    cli_json_integer(app, "dead", found.dead);
    cli_json_integer(app, "dead_sources", found.dead_sources.count);
    cli_json_integer(app, "dead_receivers", found.dead_receivers.count);
    cli_json_integer(app, "repeated", found.repeated);
    cli_json_integer(app, "filled", found.filled);
    cli_json_integer(app, "resumed", found.resumed);
    cli_json_integer(app, "nfft", found.nfft);
    cli_json_integer(app, "frequencies", found.frequencies);
    if (tlrs_is_regularised(&job.regular)) report_fold(app, &found.regular);
    return TLRS_OK;
}

int main(int argc, char **argv) {
    static const cli_program program = {
        .name = "seis-import",
        .purpose = "Turn SEG-Y, SU, NumPy arrays or gathers into frequency slices, gathers or a "
                   "velocity model.",
        .details =
            "Examples:\n"
            "  seis-import shots.sgy --inspect\n"
            "  xz -dc shots.su.xz | seis-import - -o reflection.h5 --fmax 45\n"
            "  seis-import line.sgy --stations 25 --reciprocity --deghost --infill 1500 -o p.h5\n"
            "  seis-import input.npz:/R --axes rst -o reflection.h5\n"
            "  seis-import direct.su --to gathers -o direct.h5\n"
            "  seis-import reflection.tlr --to gathers --shots 40 -o shot.h5\n"
            "  seis-import shots.su --to gathers --slowness -0.2:0.2:0.1 -o waves.h5",
        .options = options,
        .serial = true,
        .resumable = true,
        .run = run};
    arguments args = {.job = {.fmax = DBL_MAX, .azimuth = NAN, .z0 = NAN}};
    return cli_main(&program, argc, argv, &args);
}
