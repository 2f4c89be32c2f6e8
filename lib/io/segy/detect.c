/* Each way to read a file is tried and rated, since names and extensions cannot be trusted. */
#include "core/numeric.h"
#include "io/segy/bytes.h"
#include "io/segy/segy.h"
#include "io/size_limits.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROBED_TRACES = 8, PROBED_SAMPLES = 1024, MOST_EXTENSIONS = 255 };

/* Whether the traces fill the file, and whether later headers stand where they should. */
typedef enum { NO_FIT, CUT, CUT_CONFIRMED, WHOLE, WHOLE_CONFIRMED } fit;

typedef struct {
    tlrs_segy_layout layout;
    fit rating;
} reading;

static bool peek(const tlrs_plain_file *file, int64_t offset, int64_t size, char *bytes) {
    tlrs_error ignored;
    return offset >= 0 && tlrs_plain_file_read(file, offset, size, bytes, &ignored) == TLRS_OK;
}

/* ns in the header of a trace, or -1. */
static int64_t ns_field(const tlrs_plain_file *file, const tlrs_segy_layout *layout,
                        int64_t trace) {
    char bytes[2];
    const int64_t offset = layout->first_trace + trace * layout->trace_bytes + TRACE_NS - 1;
    return peek(file, offset, 2, bytes)
               ? (int64_t)tlrs_load_unsigned(bytes, 2, layout->samples.big_endian)
               : -1;
}

/* Completes a layout whose traces have `samples` samples and stop at byte `end`. */
static reading rate(const tlrs_plain_file *file, tlrs_segy_layout layout, int64_t samples,
                    int64_t end) {
    if (samples < 1 || samples > TLRS_MOST_SAMPLES || end < layout.first_trace)
        return (reading){layout, NO_FIT};
    layout.sample_count = samples;
    layout.trace_bytes = layout.header_bytes + samples * layout.samples.bytes;
    layout.trace_count = (end - layout.first_trace) / layout.trace_bytes;
    layout.cut_bytes = (end - layout.first_trace) % layout.trace_bytes;
    layout.ns_field = ns_field(file, &layout, 0);
    const bool confirmed =
        layout.ns_field > 0 && ns_field(file, &layout, 1) == layout.ns_field &&
        ns_field(file, &layout, tlrs_max(layout.trace_count - 1, 1)) == layout.ns_field;
    return (reading){layout, (layout.cut_bytes ? CUT : WHOLE) + confirmed};
}

static reading better(reading first, reading second) {
    return second.rating > first.rating ? second : first;
}

static reading try_su(const tlrs_plain_file *file, bool big_endian) {
    const tlrs_segy_layout layout = {.is_su = true,
                                     .samples = {TLRS_IEEE, 4, big_endian},
                                     .header_bytes = SEGY_TRACE_HEADER_BYTES};
    return rate(file, layout, ns_field(file, &layout, 0), file->size);
}

static bool sample_format(int64_t code, tlrs_number_format *format) {
    static const tlrs_number_format formats[] = {
        [1] = {TLRS_IBM, 4, 0},       [2] = {TLRS_SIGNED, 4, 0},    [3] = {TLRS_SIGNED, 2, 0},
        [5] = {TLRS_IEEE, 4, 0},      [6] = {TLRS_IEEE, 8, 0},      [7] = {TLRS_SIGNED, 3, 0},
        [8] = {TLRS_SIGNED, 1, 0},    [9] = {TLRS_SIGNED, 8, 0},    [10] = {TLRS_UNSIGNED, 4, 0},
        [11] = {TLRS_UNSIGNED, 2, 0}, [12] = {TLRS_UNSIGNED, 8, 0}, [15] = {TLRS_UNSIGNED, 3, 0},
        [16] = {TLRS_UNSIGNED, 1, 0}};
    if (code < 1 || code > 16 || !formats[code].bytes) return false;
    format->kind = formats[code].kind;
    format->bytes = formats[code].bytes;
    return true;
}

/* Some writers store the revision as one 16-bit number, so its two bytes come in either order. */
static int revision_of(const char *header) {
    const unsigned char *bytes = (const unsigned char *)header + BINARY_REVISION - 1;
    if (bytes[0] >= 1 && bytes[0] <= 2 && bytes[1] <= 1) return bytes[0];
    return bytes[0] == 0 && bytes[1] <= 2 ? bytes[1] : 0;
}

/* Whether a text record holds ((SEG: EndText)), in ASCII or EBCDIC and any case or spacing. */
static bool ends_text(const char *record) {
    static const char *const marks[] = {"seg:endtext",
                                        "\242\205\207\72\205\225\204\243\205\247\243"};
    for (int ebcdic = 0; ebcdic < 2; ebcdic++) {
        char folded[SEGY_TEXT_BYTES];
        size_t length = 0;
        for (int i = 0; i < SEGY_TEXT_BYTES; i++)
            if (record[i] != (ebcdic ? 0x40 : ' '))
                folded[length++] =
                    (char)(ebcdic ? record[i] & ~0x40 : tolower((unsigned char)record[i]));
        if (memmem(folded, length, marks[ebcdic], strlen(marks[ebcdic]))) return true;
    }
    return false;
}

/* A trace header has zeros among its bytes; text has them only as padding. */
static bool starts_as_text(const char *record) {
    int zeros = 0, after_zero = 0;
    for (int i = 0; i < SEGY_TEXT_BYTES; i++) {
        zeros += i < SEGY_TRACE_HEADER_BYTES && !record[i];
        after_zero += i > 0 && !record[i - 1] && record[i];
    }
    return zeros < SEGY_TRACE_HEADER_BYTES / 10 || after_zero == 0;
}

/* Where the extended text ends. A count that no text bears out is rubbish in unassigned bytes. */
static int64_t end_of_text(const tlrs_plain_file *file, int64_t count, int revision) {
    char record[SEGY_TEXT_BYTES];
    const int64_t start = SEGY_FILE_HEADER_BYTES, end = start + count * SEGY_TEXT_BYTES;
    for (int64_t at = start; count == -1 && at < start + INT16_MAX * SEGY_TEXT_BYTES &&
                             peek(file, at, SEGY_TEXT_BYTES, record);
         at += SEGY_TEXT_BYTES)
        if (ends_text(record)) return at + SEGY_TEXT_BYTES;
    if (count < 1 || end > file->size || !peek(file, start, SEGY_TEXT_BYTES, record)) return start;
    return revision > 0 || starts_as_text(record) ? end : start;
}

/* Applies what revision 2 adds; gives the byte at which the traces stop, or -1. */
static int64_t apply_revision_2(const tlrs_plain_file *file, segy_record header,
                                tlrs_segy_layout *layout) {
    /* Revision 2.0 counts extensions in 32 bits, and 2.1 in 16. */
    const bool wide = header.bytes[BINARY_REVISION] != 1 &&
                      segy_unsigned16(header, BINARY_EXTENSION_COUNT) == 0 && header.big_endian;
    const int64_t extensions = segy_unsigned16(header, BINARY_EXTENSION_COUNT + (wide ? 2 : 0));
    const int64_t first = segy_signed(header, BINARY_FIRST_TRACE, 8);
    const int64_t trailers = segy_signed(header, BINARY_TRAILER_COUNT, 4);
    const double dt = segy_real(header, BINARY_EXACT_DT, 8);
    if (extensions > MOST_EXTENSIONS || first < 0 || (first && first < SEGY_FILE_HEADER_BYTES))
        return -1;
    layout->header_bytes *= 1 + extensions;
    if (first) layout->first_trace = first;
    if (dt > 1e-6 && dt < 1e9) layout->dt = dt / 1e6;
    return file->size - tlrs_max(trailers, 0) * SEGY_TEXT_BYTES;
}

/* A trailer of unknown length needs the count of traces, which also shows a cut between two. */
static reading apply_trace_count(const tlrs_plain_file *file, segy_record header, reading found) {
    const int64_t count = segy_signed(header, BINARY_TRACE_COUNT, 8);
    tlrs_segy_layout *layout = &found.layout;
    if (found.rating == NO_FIT || count < 1) return found;
    if (count <= layout->trace_count && segy_signed(header, BINARY_TRAILER_COUNT, 4) < 0)
        return rate(file, *layout, layout->sample_count,
                    layout->first_trace + count * layout->trace_bytes);
    if (count > layout->trace_count && !layout->cut_bytes) layout->cut_bytes = layout->trace_bytes;
    return found;
}

static reading try_segy(const tlrs_plain_file *file, bool big_endian) {
    char bytes[SEGY_FILE_HEADER_BYTES];
    const segy_record header = {bytes, big_endian};
    tlrs_segy_layout layout = {.samples.big_endian = big_endian,
                               .header_bytes = SEGY_TRACE_HEADER_BYTES};
    if (!peek(file, 0, sizeof bytes, bytes) ||
        !sample_format(segy_signed(header, BINARY_FORMAT, 2), &layout.samples))
        return (reading){0};
    layout.revision = revision_of(bytes);
    layout.in_feet = segy_signed(header, BINARY_UNITS, 2) == 2;
    layout.fixed_length = layout.revision > 0 && segy_signed(header, BINARY_FIXED_LENGTH, 2) == 1;
    layout.dt = (double)segy_unsigned16(header, BINARY_DT) / 1e6;
    layout.first_trace =
        end_of_text(file, segy_signed(header, BINARY_TEXT_COUNT, 2), layout.revision);
    int64_t end = file->size, samples = segy_unsigned16(header, BINARY_NS);
    if (layout.revision == 2) {
        const int64_t long_count = segy_signed(header, BINARY_LONG_NS, 4);
        end = apply_revision_2(file, header, &layout);
        if (long_count) samples = long_count;
    }
    if (end < layout.first_trace) return (reading){0};
    reading found = rate(file, layout, samples, end);
    if (samples <= UINT16_MAX) { /* the traces may know better than the file's header */
        const reading other = rate(file, layout, ns_field(file, &layout, 0), end);
        if (found.rating == NO_FIT || other.rating == WHOLE_CONFIRMED) found = better(found, other);
    }
    return layout.revision == 2 ? apply_trace_count(file, header, found) : found;
}

/* Reads up to PROBED_SAMPLES words of the `probe`-th of a few traces; gives their number. */
static int64_t probe_words(const tlrs_plain_file *file, const tlrs_segy_layout *layout, int probe,
                           uint32_t *words) {
    char bytes[4 * PROBED_SAMPLES];
    const int64_t count = tlrs_min(layout->sample_count, PROBED_SAMPLES);
    const int64_t trace = layout->trace_count * probe / PROBED_TRACES;
    const int64_t start = layout->first_trace + trace * layout->trace_bytes + layout->header_bytes;
    if (!peek(file, start + (layout->sample_count - count) / 2 * 4, 4 * count, bytes)) return 0;
    for (int64_t i = 0; i < count; i++)
        words[i] = (uint32_t)tlrs_load_unsigned(bytes + 4 * i, 4, layout->samples.big_endian);
    return count;
}

/* In the wrong byte order, floats leap about in size or have an extreme one. */
static double sample_strangeness(const tlrs_plain_file *file, const tlrs_segy_layout *layout) {
    uint32_t words[PROBED_SAMPLES];
    double sum = 0, count = 0;
    for (int probe = 0; probe < PROBED_TRACES; probe++) {
        const int64_t length = probe_words(file, layout, probe, words);
        for (int64_t i = 0, before = -1; i < length; i++) {
            const int64_t exponent = words[i] >> 23 & 0xff;
            if (!words[i]) continue;
            sum += exponent < 8 || exponent > 247 ? 64 : 0;
            sum += before < 0 ? 0 : (double)llabs(exponent - before);
            before = exponent;
            count++;
        }
    }
    return sum / fmax(count, 1);
}

/* In the wrong byte order, small counters become huge. */
static double header_strangeness(const tlrs_plain_file *file, const tlrs_segy_layout *layout) {
    static const int counters[][2] = {{TRACE_TRACL, 4},  {TRACE_FLDR, 4}, {TRACE_TRACF, 4},
                                      {TRACE_OFFSET, 4}, {TRACE_SX, 4},   {TRACE_GX, 4},
                                      {TRACE_TRID, 2}};
    char bytes[SEGY_TRACE_HEADER_BYTES];
    const segy_record header = {bytes, layout->samples.big_endian};
    double bits = 0;
    if (!peek(file, 0, sizeof bytes, bytes)) return 0;
    for (size_t i = 0; i < sizeof counters / sizeof *counters; i++)
        bits += log2(1 + fabs((double)segy_signed(header, counters[i][0], counters[i][1])));
    return bits;
}

static tlrs_status choose_su_order(const tlrs_plain_file *file, const reading both[2],
                                   reading *best, tlrs_error *err) {
    double (*const tests[])(const tlrs_plain_file *,
                            const tlrs_segy_layout *) = {sample_strangeness, header_strangeness};
    for (int test = 0; test < 2; test++) {
        const double little = tests[test](file, &both[0].layout);
        const double big = tests[test](file, &both[1].layout);
        *best = both[big < little];
        if (fmax(little, big) > 1.5 * fmin(little, big) + 6) return TLRS_OK;
    }
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: reads as SU in either byte order; give {endian} big or {endian} little",
                     file->path);
}

/* A true IBM float seldom starts its fraction with a zero digit; an IEEE one often seems to. */
static bool looks_like_ieee(const tlrs_plain_file *file, const tlrs_segy_layout *layout) {
    uint32_t words[PROBED_SAMPLES];
    int64_t odd = 0, count = 0;
    for (int probe = 0; probe < PROBED_TRACES; probe++)
        for (int64_t i = probe_words(file, layout, probe, words) - 1; i >= 0; i--) {
            count += (words[i] & 0xffffff) != 0;
            odd += (words[i] & 0xffffff) && !(words[i] & 0xf00000);
        }
    return count >= 200 && 40 * odd > count && 6 * odd < count;
}

static void read_intervals(const tlrs_plain_file *file, tlrs_segy_layout *layout) {
    char bytes[SEGY_TRACE_HEADER_BYTES] = {0};
    const segy_record header = {bytes, layout->samples.big_endian};
    peek(file, layout->first_trace, sizeof bytes, bytes);
    layout->dt_field = segy_unsigned16(header, TRACE_DT);
    const double in_file = layout->dt, in_trace = (double)layout->dt_field / 1e6;
    const double signed_limit = INT16_MAX / 1e6; /* more may be a negative number, meaning none */
    if (in_file == 0 || (in_file > signed_limit && in_file <= UINT16_MAX / 1e6 && in_trace > 0 &&
                         in_trace <= signed_limit))
        layout->dt = in_trace;
    else if (in_trace > 0 && fabs(in_trace - in_file) >= 1e-6 && in_file <= UINT16_MAX / 1e6 &&
             (in_trace > signed_limit) == (in_file > signed_limit))
        layout->rival_dt = in_trace;
    for (int i = 0; layout->is_su && i < 4; i++) {
        const double value = segy_real(header, SU_D1 + 4 * i, 4);
        layout->su_axes[i] = isfinite(value) ? value : 0;
    }
    const double error =
        fabs(layout->su_axes[0] - layout->dt); /* d1 holds parts of a microsecond */
    if (layout->dt > 0 && error < 0.51e-6 && error > 1e-6 * layout->dt)
        layout->dt = layout->su_axes[0];
}

static tlrs_status refuse_unknown(const tlrs_plain_file *file, tlrs_error *err) {
    char code[2] = {0};
    peek(file, BINARY_FORMAT - 1, 2, code);
    if (code[0] + code[1] == 4 && code[0] * code[1] == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: seems to hold fixed-point samples with gain (SEG-Y format 4), which "
                         "are not read; convert them to floats",
                         file->path);
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: is neither SEG-Y nor SU, for no header in it fits its %" PRId64
                     " bytes; check the file, and any {format} and {endian}",
                     file->path, file->size);
}

static tlrs_status choose(const tlrs_plain_file *file, const tlrs_segy_options *options,
                          reading *best, tlrs_error *err) {
    reading su[2] = {0}, segy = {0};
    for (int big = 0; big < 2; big++) {
        if (options->endian == (big ? TLRS_ENDIAN_LITTLE : TLRS_ENDIAN_BIG)) continue;
        if (options->format != TLRS_TAPE_SU) segy = better(segy, try_segy(file, big));
        if (options->format != TLRS_TAPE_SEGY) su[big] = try_su(file, big);
        if (su[big].rating == CUT && !options->format) su[big].rating = NO_FIT; /* anything would */
    }
    /* Text repeats its bytes, so SU must fill the file to outweigh a valid SEG-Y header. */
    *best = better(su[0], su[1]);
    const bool long_run = best->layout.trace_count > 2 && best->layout.trace_bytes < 60000;
    if (segy.rating >= best->rating || (segy.rating >= WHOLE && !long_run) ||
        (segy.rating > NO_FIT && best->rating < WHOLE && !long_run)) {
        *best = segy;
        return segy.rating == NO_FIT ? refuse_unknown(file, err) : TLRS_OK;
    }
    return su[0].rating == su[1].rating ? choose_su_order(file, su, best, err) : TLRS_OK;
}

tlrs_status tlrs_segy_detect(const tlrs_plain_file *file, const tlrs_segy_options *options,
                             tlrs_segy_layout *layout, tlrs_error *err) {
    reading best;
    TLRS_TRY(choose(file, options, &best, err));
    *layout = best.layout;
    if (layout->cut_bytes && (!options->allow_cut || layout->trace_count == 0))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: is cut short in trace %" PRId64 " (%s, %" PRId64
                         " samples a trace), or its traces differ in length; copy it again, or "
                         "give {allow-cut} to use the whole traces",
                         file->path, layout->trace_count + 1, layout->is_su ? "SU" : "SEG-Y",
                         layout->sample_count);
    if (layout->trace_count == 0)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has headers but no traces; check how it was made",
                         file->path);
    read_intervals(file, layout);
    if (options->floats && layout->samples.bytes == 4 && layout->samples.kind <= TLRS_IBM)
        layout->samples.kind = options->floats == TLRS_FLOATS_IBM ? TLRS_IBM : TLRS_IEEE;
    else if (layout->samples.kind == TLRS_IBM)
        layout->doubtful_ibm = looks_like_ieee(file, layout);
    return TLRS_OK;
}
