/* Chooses among the candidate layouts of a file, since names and extensions cannot be trusted. */
#include "io/segy/bytes.h"
#include "io/segy/candidates.h"
#include "io/segy/sample_probe.h"
#include "io/segy/trace_code.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { TRACES_SEARCHED_FOR_DT = 256, FIXED_POINT_FORMAT = 4 };

typedef struct {
    const tlrs_context *context;
    const tlrs_plain_file *file;
    const tlrs_segy_options *options;
    segy_candidate best;
    bool format_is_guessed;
    char bytes[SEGY_FILE_HEADER_BYTES];
    segy_record binary; /* It holds zeros for SU. */
} detector;

/* In the wrong byte order, small counters become huge. */
static double header_roughness(const tlrs_plain_file *file, const tlrs_segy_layout *layout,
                               bool big_endian) {
    static const int counters[][2] = {{TRACE_TRACL, 4},  {TRACE_FLDR, 4}, {TRACE_TRACF, 4},
                                      {TRACE_OFFSET, 4}, {TRACE_SX, 4},   {TRACE_GX, 4},
                                      {TRACE_TRID, 2}};
    char bytes[SEGY_TRACE_HEADER_BYTES];
    const segy_record header = {bytes, big_endian};
    double bits = 0;
    if (!tlrs_segy_peek(file, layout->first_trace, sizeof bytes, bytes)) return 0;
    for (size_t i = 0; i < sizeof counters / sizeof *counters; i++)
        bits += log2(1 + fabs((double)segy_signed(header, counters[i][0], counters[i][1])));
    return bits;
}

static tlrs_status choose_su_order(detector *work, const segy_candidate both[2], tlrs_error *err) {
    double (*const tests[])(const tlrs_plain_file *, const tlrs_segy_layout *,
                            bool) = {header_roughness, tlrs_segy_sample_roughness};
    for (int test = 0; test < 2; test++) {
        const double little = tests[test](work->file, &both[0].layout, false);
        const double big = tests[test](work->file, &both[1].layout, true);
        work->best = both[big < little];
        if (fmax(little, big) > 1.5 * fmin(little, big) + 6) return TLRS_OK;
    }
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: reads as SU in either byte order; give {endian} big or {endian} little",
                     work->file->path);
}

static bool allows_order(const tlrs_segy_options *options, bool big_endian) {
    return options->endian != (big_endian ? TLRS_ENDIAN_LITTLE : TLRS_ENDIAN_BIG);
}

static segy_candidate best_segy(const detector *work, bool assume_floats) {
    segy_candidate best = {0};
    for (int big = 1; big >= 0 && work->options->format != TLRS_TAPE_SU; big--) {
        if (!allows_order(work->options, big)) continue;
        const segy_candidate found =
            tlrs_segy_candidate(work->file, big, work->options->samples, assume_floats);
        if (found.fit > best.fit) best = found;
    }
    return best;
}

/* A file whose format code is unset or wrong is still SEG-Y if 4-byte samples fit it exactly. */
static tlrs_status choose_without_format(detector *work, tlrs_error *err) {
    const segy_candidate found = best_segy(work, true);
    const tlrs_segy_layout *layout = &found.layout;
    char ns[2] = {0};
    tlrs_segy_peek(work->file, found.binary_header + BINARY_NS - 1, sizeof ns, ns);
    const int agreeing =
        (layout->ns_field == layout->sample_count) +
        (segy_unsigned16((segy_record){ns, layout->big_endian}, 1) == layout->sample_count);
    /* The two ns fields and the later headers each give evidence, and two of them must. */
    work->format_is_guessed = found.fit >= SEGY_WHOLE && layout->trace_count > 0 &&
                              agreeing + (found.fit == SEGY_WHOLE_CONFIRMED) >= 2;
    if (work->format_is_guessed) work->best = found;
    if (work->best.fit != SEGY_NO_FIT) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: is neither SEG-Y nor SU, for no header in it fits its %" PRId64
                     " bytes; check the file, and any {format}, {endian} and {samples}",
                     work->file->path, work->file->size);
}

static tlrs_status choose_layout(detector *work, tlrs_error *err) {
    const tlrs_segy_options *options = work->options;
    const segy_candidate segy = best_segy(work, false);
    segy_candidate su[2] = {0};
    work->best = segy;
    if (segy.fit == SEGY_WHOLE_CONFIRMED) return TLRS_OK;
    for (int big = 0; big < 2 && options->format != TLRS_TAPE_SEGY; big++) {
        if (allows_order(options, big))
            su[big] = tlrs_su_candidate(work->file, big, options->samples);
        /* Any file at all reads as SU that is cut short. */
        if (su[big].fit == SEGY_CUT && !options->format) su[big].fit = SEGY_NO_FIT;
    }
    /* Text repeats its bytes, so SU must fill the file to outweigh a valid SEG-Y header. */
    const segy_candidate *rival = &su[su[1].fit > su[0].fit];
    const bool long_run = rival->layout.trace_count > 2 && rival->layout.trace_bytes < 60000;
    if (segy.fit >= rival->fit || (segy.fit >= SEGY_WHOLE && !long_run) ||
        (segy.fit > SEGY_NO_FIT && rival->fit < SEGY_WHOLE && !long_run))
        return segy.fit > SEGY_CUT ? TLRS_OK : choose_without_format(work, err);
    work->best = *rival;
    if (rival->fit < SEGY_WHOLE && !long_run) {
        TLRS_TRY(choose_without_format(work, err));
        if (work->format_is_guessed) return TLRS_OK;
    }
    return su[0].fit == su[1].fit ? choose_su_order(work, su, err) : TLRS_OK;
}

/* Finds a whole trace header whose ns differs from the first's, or gives 0. Every header after the
 * first such one is out of step, so bisection finds it. */
static int64_t find_odd_length(const tlrs_plain_file *file, const tlrs_segy_layout *layout) {
    int64_t same = 0, odd = layout->trace_count - (layout->cut_bytes < TRACE_NS + 1);
    if (odd < 1 || layout->ns_field != layout->sample_count ||
        tlrs_segy_peek_field(file, layout, odd, TRACE_NS) == layout->ns_field)
        return 0;
    while (odd - same > 1) {
        const int64_t middle = (same + odd) / 2;
        if (tlrs_segy_peek_field(file, layout, middle, TRACE_NS) == layout->ns_field)
            same = middle;
        else
            odd = middle;
    }
    return odd;
}

/* Tests whether the first file's header occurs again in the place of a trace. */
static bool holds_second_file(const detector *work, int64_t trace) {
    const tlrs_segy_layout *layout = &work->best.layout;
    const int64_t offset = layout->first_trace + trace * layout->trace_bytes;
    char bytes[BINARY_FORMAT + 2 - BINARY_DT];
    return !layout->is_su &&
           tlrs_segy_peek(work->file, offset + work->best.binary_header + BINARY_DT - 1,
                          sizeof bytes, bytes) &&
           memcmp(bytes, work->bytes + BINARY_DT - 1, sizeof bytes) == 0;
}

static tlrs_status check_size(const detector *work, tlrs_error *err) {
    const tlrs_segy_layout *layout = &work->best.layout;
    const char *path = work->file->path;
    const int64_t odd = layout->cut_bytes ? find_odd_length(work->file, layout) : 0;
    if (odd && holds_second_file(work, odd))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: a second file's header follows trace %" PRId64
                         "; give the files one by one, not joined",
                         path, odd);
    /* Whatever follows the last whole trace may be dropped on request. */
    const bool is_tail =
        odd == layout->trace_count &&
        (work->options->allow_cut || tlrs_segy_peek_field(work->file, layout, odd, TRACE_NS) == 0);
    if (odd && !is_tail)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: trace %" PRId64 " differs in length from the first (ns is %" PRId64
                         ", not %" PRId64 "); pad the traces to one length",
                         path, odd + 1, tlrs_segy_peek_field(work->file, layout, odd, TRACE_NS),
                         layout->sample_count);
    if (layout->cut_bytes && (!work->options->allow_cut || layout->trace_count == 0))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: is cut short in trace %" PRId64 " (%s, %" PRId64
                         " samples a trace); copy it again, or give {allow-cut} to use the whole "
                         "traces, or {samples} if that count is wrong",
                         path, layout->trace_count + 1, layout->is_su ? "SU" : "SEG-Y",
                         layout->sample_count);
    if (layout->trace_count == 0)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has headers but no traces; check how it was made",
                         path);
    const int64_t declared = segy_signed(work->binary, BINARY_TRACE_COUNT, 8);
    if (layout->cut_bytes)
        tlrs_warn(work->context, "%s: is cut short; using its %" PRId64 " whole traces", path,
                  layout->trace_count);
    else if (work->best.uses_revision_2 && declared > layout->trace_count && declared < INT32_MAX)
        tlrs_warn(work->context,
                  "%s: its binary header counts %" PRId64 " traces, but it holds %" PRId64
                  "; check that it was copied whole",
                  path, declared, layout->trace_count);
    return TLRS_OK;
}

/* Reads the header of the first seismic trace that has an interval, or else of the first trace. */
static void read_typical_header(const tlrs_plain_file *file, const tlrs_segy_layout *layout,
                                char *bytes) {
    int64_t trace = 0;
    const int64_t end = tlrs_min(layout->trace_count, TRACES_SEARCHED_FOR_DT);
    for (; trace < end; trace++) {
        const int code = (int16_t)tlrs_segy_peek_field(file, layout, trace, TRACE_TRID);
        if (tlrs_trace_kind_of(code) == TLRS_TRACE_SEISMIC &&
            tlrs_segy_peek_field(file, layout, trace, TRACE_DT) > 0)
            break;
    }
    tlrs_segy_peek(file, layout->first_trace + (trace < end ? trace : 0) * layout->trace_bytes,
                   SEGY_TRACE_HEADER_BYTES, bytes);
}

/* Tests whether a 16-bit field is unset, or is what a writer makes of that many microseconds by
 * rounding, truncating, wrapping or saturating. */
static bool field_matches(int64_t field, double microseconds) {
    return field == 0 || fabs(remainder(microseconds - (double)field, 0x10000)) <= 1.01 ||
           ((field == INT16_MAX || field == UINT16_MAX) && microseconds > (double)field);
}

static void read_su_axes(const detector *work, segy_record header, tlrs_segy_layout *layout) {
    layout->su_axes.d1 = su_axis_value(header, SU_D1);
    layout->su_axes.f1 = su_axis_value(header, SU_F1);
    layout->su_axes.d2 = su_axis_value(header, SU_D2);
    layout->su_axes.f2 = su_axis_value(header, SU_F2);
    const double d1 = layout->su_axes.d1;
    layout->dt = (double)layout->dt_field / 1e6;
    /* A larger d1 is a step in depth or frequency. */
    if (d1 > 0 && d1 < 1 && field_matches(layout->dt_field, 1e6 * d1))
        layout->dt = fabs(d1 - layout->dt) > 1e-6 * d1 ? d1 : layout->dt;
    else if (d1 > 1e-6 && d1 <= 0.1 && work->options->dt == 0)
        tlrs_warn(work->context, "%s: has dt = %g s but d1 = %g; using dt, unless {dt} is given",
                  work->file->path, layout->dt, d1);
}

static void read_segy_interval(const detector *work, tlrs_segy_layout *layout) {
    const int64_t in_file = segy_unsigned16(work->binary, BINARY_DT), in_trace = layout->dt_field;
    const char *exact_bytes = work->bytes + BINARY_EXACT_DT - 1;
    const double exact = segy_real(work->binary, BINARY_EXACT_DT, 8);
    const bool is_padding = memcmp(exact_bytes, exact_bytes + 1, 7) == 0;
    const bool agrees = field_matches(in_file, exact) && field_matches(in_trace, exact);
    if (layout->revision == 2 && exact > 1e-6 && exact < 1e9 && !is_padding &&
        (agrees || work->best.uses_revision_2)) {
        layout->dt = exact / 1e6;
        if (!field_matches(in_trace, exact)) layout->conflicting_dt = (double)in_trace / 1e6;
        return;
    }
    /* Where only one of the two exceeds 32767, it is a negative number that means none. */
    const bool both_count = in_file && in_trace && (in_file > INT16_MAX) == (in_trace > INT16_MAX);
    const int64_t smaller = in_file && in_trace ? tlrs_min(in_file, in_trace) : in_file + in_trace;
    layout->dt = (double)(both_count ? in_file : smaller) / 1e6;
    if (both_count && in_file != in_trace) layout->conflicting_dt = (double)in_trace / 1e6;
}

static void read_interval(const detector *work, tlrs_segy_layout *layout) {
    char bytes[SEGY_TRACE_HEADER_BYTES] = {0};
    const segy_record header = {bytes, layout->big_endian};
    read_typical_header(work->file, layout, bytes);
    layout->dt_field = segy_unsigned16(header, TRACE_DT);
    if (layout->is_su)
        read_su_axes(work, header, layout);
    else
        read_segy_interval(work, layout);
}

/* Some programs write their headers in one byte order and their samples in the other. */
static void check_sample_order(const detector *work, tlrs_segy_layout *layout) {
    const double same = tlrs_segy_sample_roughness(work->file, layout, layout->big_endian);
    const double other = tlrs_segy_sample_roughness(work->file, layout, !layout->big_endian);
    if (same < 40 || other > 12) return;
    layout->samples.big_endian = !layout->big_endian;
    tlrs_warn(work->context,
              "%s: its headers are %s-endian, but its samples make sense only in the other byte "
              "order, and are read in that",
              work->file->path, layout->big_endian ? "big" : "little");
}

static tlrs_status settle_floats(const detector *work, tlrs_segy_layout *layout, tlrs_error *err) {
    const char *path = work->file->path;
    const int code = (int)segy_signed(work->binary, BINARY_FORMAT, 2);
    if (work->format_is_guessed && code == FIXED_POINT_FORMAT && !work->options->floats)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: seems to hold fixed-point samples with gain (SEG-Y format 4), which "
                         "are not read; convert them to floats",
                         path);
    if (layout->samples.bytes != 4 || layout->samples.kind > TLRS_IBM) return TLRS_OK;
    check_sample_order(work, layout);
    if (work->options->floats) {
        layout->samples.kind = work->options->floats == TLRS_FLOATS_IBM ? TLRS_IBM : TLRS_IEEE;
        return TLRS_OK;
    }
    const segy_float_guess guess = tlrs_segy_guess_floats(work->file, layout);
    const tlrs_number_kind seen = guess == SEGY_FLOATS_LOOK_IBM ? TLRS_IBM : TLRS_IEEE;
    const char *const names[] = {[TLRS_IEEE] = "IEEE", [TLRS_IBM] = "IBM"};
    if (work->format_is_guessed && guess == SEGY_FLOATS_UNCLEAR)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: its sample format code is %d, which does not fit its 4-byte samples; "
                         "give {floats} ibm or {floats} ieee",
                         path, code);
    if (work->format_is_guessed) {
        layout->samples.kind = seen;
        tlrs_warn(work->context,
                  "%s: its sample format code is %d, which does not fit its samples; they look "
                  "like %s floats and are read so, unless {floats} is given",
                  path, code, names[seen]);
    } else if (guess != SEGY_FLOATS_UNCLEAR && seen != layout->samples.kind) {
        tlrs_warn(work->context,
                  "%s: is marked as %s floats, but they look like %s ones; settle it with "
                  "{floats} ieee or {floats} ibm",
                  path, names[layout->samples.kind], names[seen]);
    }
    return TLRS_OK;
}

tlrs_status tlrs_segy_detect(const tlrs_context *context, const tlrs_plain_file *file,
                             const tlrs_segy_options *options, tlrs_segy_layout *layout,
                             tlrs_error *err) {
    detector work = {.context = context, .file = file, .options = options};
    TLRS_TRY(choose_layout(&work, err));
    *layout = work.best.layout;
    work.binary = (segy_record){work.bytes, layout->big_endian};
    if (!layout->is_su)
        tlrs_segy_peek(file, work.best.binary_header, sizeof work.bytes, work.bytes);
    const int64_t order_mark = segy_signed(work.binary, BINARY_BYTE_ORDER, 4);
    if (order_mark == 0x02010403 || order_mark == 0x03040102)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has its bytes swapped in pairs; restore them with dd conv=swab",
                         file->path);
    TLRS_TRY(check_size(&work, err));
    if (options->units) layout->length_unit = options->units == TLRS_UNITS_FEET ? SEGY_FOOT : 1;
    read_interval(&work, layout);
    return settle_floats(&work, layout, err);
}
