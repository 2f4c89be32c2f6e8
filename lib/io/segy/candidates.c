#include "io/segy/candidates.h"

#include "io/segy/bytes.h"
#include "io/size_limits.h"

#include <ctype.h>
#include <string.h>

enum { TAPE_LABEL_BYTES = 128, MOST_EXTENSIONS = 255 };

/* The optional fields of the binary header that move the traces. They combine as bits. */
enum {
    USE_TEXT_COUNT = 1,
    USE_EXTENSIONS = 2,
    USE_FIRST_TRACE = 4,
    USE_TRAILERS = 8,
    USE_LONG_NS = 16,
    USE_ALL = 31
};

bool tlrs_segy_peek(const tlrs_plain_file *file, int64_t offset, int64_t size, char *bytes) {
    tlrs_error ignored;
    return offset >= 0 && offset <= file->size - size &&
           tlrs_plain_file_read(file, offset, size, bytes, &ignored) == TLRS_OK;
}

int64_t tlrs_segy_peek_field(const tlrs_plain_file *file, const tlrs_segy_layout *layout,
                             int64_t trace, int position) {
    char bytes[2];
    const int64_t offset = layout->first_trace + trace * layout->trace_bytes + position - 1;
    return tlrs_segy_peek(file, offset, 2, bytes)
               ? (int64_t)tlrs_load_unsigned(bytes, 2, layout->big_endian)
               : -1;
}

/* Tests that the first, second and last traces share a value in that field. */
static bool repeats(const tlrs_plain_file *file, const tlrs_segy_layout *layout, int position) {
    const int64_t first = tlrs_segy_peek_field(file, layout, 0, position);
    const int64_t last = tlrs_max(layout->trace_count - 1, 1);
    return first > 0 && tlrs_segy_peek_field(file, layout, 1, position) == first &&
           tlrs_segy_peek_field(file, layout, last, position) == first;
}

/* One word that repeats where the first header should be is padding or a constant trace. */
static bool lacks_header(const tlrs_plain_file *file, const tlrs_segy_layout *layout) {
    const int64_t dt = tlrs_segy_peek_field(file, layout, 0, TRACE_DT);
    return dt > 0 && tlrs_segy_peek_field(file, layout, 0, TRACE_DT - 4) == dt &&
           tlrs_segy_peek_field(file, layout, 0, TRACE_NS + 4) == layout->ns_field;
}

static segy_fit fit_of(const tlrs_plain_file *file, const tlrs_segy_layout *layout) {
    if (lacks_header(file, layout)) return SEGY_CUT;
    return (layout->cut_bytes ? SEGY_CUT : SEGY_WHOLE) +
           repeats(file, layout, layout->ns_field ? TRACE_NS : TRACE_DT);
}

/* Completes a layout whose traces have `samples` samples and stop at byte `end`. */
static segy_candidate rate(const tlrs_plain_file *file, segy_candidate candidate, int64_t samples,
                           int64_t end) {
    tlrs_segy_layout *layout = &candidate.layout;
    candidate.fit = SEGY_NO_FIT;
    if (samples < 1 || samples > TLRS_MOST_SAMPLES || end < layout->first_trace) return candidate;
    layout->sample_count = samples;
    layout->trace_bytes = layout->header_bytes + samples * layout->samples.bytes;
    layout->trace_count = (end - layout->first_trace) / layout->trace_bytes;
    layout->cut_bytes = (end - layout->first_trace) % layout->trace_bytes;
    layout->ns_field = tlrs_segy_peek_field(file, layout, 0, TRACE_NS);
    candidate.fit = fit_of(file, layout);
    return candidate;
}

/* A layout that departs from the headers needs more evidence than a size that happens to divide. */
static void keep_better(segy_candidate *best, segy_candidate other) {
    const tlrs_segy_layout *layout = &other.layout;
    const bool confirmed = other.fit == SEGY_WHOLE_CONFIRMED || other.fit == SEGY_CUT_CONFIRMED;
    const bool plausible =
        other.fit == SEGY_WHOLE && layout->trace_count > 0 && best->fit < SEGY_CUT_CONFIRMED &&
        (layout->ns_field == 0 || layout->ns_field == layout->sample_count % 0x10000);
    const bool skips_fewer = other.fit == SEGY_WHOLE_CONFIRMED && best->fit == other.fit &&
                             layout->trace_count > best->layout.trace_count;
    if (skips_fewer || (other.fit > best->fit && (confirmed || plausible))) *best = other;
}

/* Where ns is unset, or has wrapped or saturated at 16 bits, the traces' length is one that divides
 * the file and at which the headers repeat. */
static void search_length(const tlrs_plain_file *file, segy_candidate start, int64_t end,
                          segy_candidate *best) {
    const tlrs_segy_layout *layout = &start.layout;
    const int64_t ns = tlrs_segy_peek_field(file, layout, 0, TRACE_NS);
    const int64_t size = end - layout->first_trace;
    const bool unknown = ns == 0 || ns == INT16_MAX || ns == UINT16_MAX;
    if (ns < 0 || best->fit == SEGY_WHOLE_CONFIRMED) return;
    for (int64_t samples = unknown ? 1 : ns + 0x10000; samples <= TLRS_MOST_SAMPLES;
         samples += unknown ? 1 : 0x10000) {
        const int64_t trace_bytes = layout->header_bytes + samples * layout->samples.bytes;
        if (trace_bytes > size) return;
        if (size % trace_bytes) continue;
        const segy_candidate found = rate(file, start, samples, end);
        if (found.fit != SEGY_WHOLE_CONFIRMED && (unknown || found.layout.trace_count > 1))
            continue;
        keep_better(best, found);
        return;
    }
}

segy_candidate tlrs_su_candidate(const tlrs_plain_file *file, bool big_endian, int64_t samples) {
    const segy_candidate start = {.layout = {.is_su = true,
                                             .big_endian = big_endian,
                                             .length_unit = 1,
                                             .samples = {TLRS_IEEE, 4, big_endian},
                                             .header_bytes = SEGY_TRACE_HEADER_BYTES}};
    if (samples) return rate(file, start, samples, file->size);
    segy_candidate best =
        rate(file, start, tlrs_segy_peek_field(file, &start.layout, 0, TRACE_NS), file->size);
    search_length(file, start, file->size, &best);
    /* Traces that differ in length still share their interval. */
    const int64_t dt = tlrs_segy_peek_field(file, &best.layout, 0, TRACE_DT);
    if (best.fit == SEGY_CUT && dt > 0 && !lacks_header(file, &best.layout) &&
        tlrs_segy_peek_field(file, &best.layout, 1, TRACE_DT) == dt)
        best.fit = SEGY_CUT_CONFIRMED;
    return best;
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

/* Tests whether a text record holds ((SEG: EndText)), in ASCII or EBCDIC and any case or spacing.
 */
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

/* Gives the end of `count` text records, or with a count of -1 the end of the closing stanza. A
 * count that no text bears out is rubbish in unassigned bytes. */
static int64_t end_of_counted_text(const tlrs_plain_file *file, int64_t start, int64_t count,
                                   int revision) {
    char record[SEGY_TEXT_BYTES];
    const int64_t end = start + count * SEGY_TEXT_BYTES;
    for (int64_t at = start; count == -1 && at < start + INT16_MAX * SEGY_TEXT_BYTES &&
                             tlrs_segy_peek(file, at, SEGY_TEXT_BYTES, record);
         at += SEGY_TEXT_BYTES)
        if (ends_text(record)) return at + SEGY_TEXT_BYTES;
    if (count < 1 || end > file->size || !tlrs_segy_peek(file, start, SEGY_TEXT_BYTES, record))
        return start;
    return revision > 0 || starts_as_text(record) ? end : start;
}

/* Gives the end of the records that look like text, whatever their count says. */
static int64_t end_of_visible_text(const tlrs_plain_file *file, int64_t start) {
    char record[SEGY_TEXT_BYTES];
    int64_t end = start;
    while (end < start + INT16_MAX * SEGY_TEXT_BYTES &&
           tlrs_segy_peek(file, end, SEGY_TEXT_BYTES, record) && record[0] &&
           starts_as_text(record))
        end += SEGY_TEXT_BYTES;
    return end;
}

/* What a binary header claims about the places of the traces. */
typedef struct {
    const tlrs_plain_file *file;
    segy_candidate start;
    int64_t text_end[2]; /* The first is what the file shows, and the second what the count says. */
    int64_t extensions, first_trace, trailers, trace_count, ns, long_ns, user_ns;
} claims;

static void read_claims(segy_record header, claims *said) {
    /* Revision 2.0 counts extensions in 32 bits, and 2.1 in 16. */
    const bool wide = header.bytes[BINARY_REVISION] != 1 &&
                      segy_unsigned16(header, BINARY_EXTENSION_COUNT) == 0 && header.big_endian;
    const int64_t after_header = said->start.binary_header + SEGY_FILE_HEADER_BYTES;
    said->text_end[0] = end_of_visible_text(said->file, after_header);
    said->text_end[1] =
        end_of_counted_text(said->file, after_header, segy_signed(header, BINARY_TEXT_COUNT, 2),
                            said->start.layout.revision);
    said->extensions = segy_unsigned16(header, BINARY_EXTENSION_COUNT + (wide ? 2 : 0));
    said->first_trace = segy_signed(header, BINARY_FIRST_TRACE, 8);
    said->trailers = segy_signed(header, BINARY_TRAILER_COUNT, 4);
    said->trace_count = segy_signed(header, BINARY_TRACE_COUNT, 8);
    said->ns = segy_unsigned16(header, BINARY_NS);
    said->long_ns = segy_signed(header, BINARY_LONG_NS, 4);
}

/* Gives the fields that would change the layout if they were believed. */
static int fields_in_use(const claims *said) {
    return (said->text_end[0] != said->text_end[1] ? USE_TEXT_COUNT : 0) |
           (said->extensions ? USE_EXTENSIONS : 0) | (said->first_trace ? USE_FIRST_TRACE : 0) |
           (said->trailers ? USE_TRAILERS : 0) | (said->long_ns ? USE_LONG_NS : 0);
}

/* Rates the layout that follows from believing the fields in `used`. */
static segy_candidate believe(const claims *said, int used, bool search) {
    const tlrs_plain_file *file = said->file;
    segy_candidate start = said->start;
    tlrs_segy_layout *layout = &start.layout;
    const int64_t trailers = used & USE_TRAILERS ? said->trailers : 0;
    const int64_t end = file->size - tlrs_max(trailers, 0) * SEGY_TEXT_BYTES;
    const int64_t samples = used & USE_LONG_NS ? said->long_ns : said->ns;
    layout->first_trace =
        used & USE_FIRST_TRACE ? said->first_trace : said->text_end[used & USE_TEXT_COUNT];
    if (used & USE_EXTENSIONS) layout->header_bytes *= 1 + said->extensions;
    if (layout->first_trace < SEGY_FILE_HEADER_BYTES || layout->first_trace > end ||
        layout->header_bytes > (1 + MOST_EXTENSIONS) * SEGY_TRACE_HEADER_BYTES)
        return start;
    segy_candidate best = rate(file, start, said->user_ns ? said->user_ns : samples, end);
    if (!said->user_ns && samples <= UINT16_MAX) {
        /* The trace headers may know better than the binary header. */
        const segy_candidate other =
            rate(file, start, tlrs_segy_peek_field(file, layout, 0, TRACE_NS), end);
        const bool fills =
            other.fit == SEGY_WHOLE_CONFIRMED || (other.fit == SEGY_WHOLE && best.fit == SEGY_CUT);
        if (other.fit > best.fit && (best.fit == SEGY_NO_FIT || fills)) best = other;
    }
    /* Only the count of traces tells where a trailer of unknown length starts. */
    if (trailers < 0 && best.fit != SEGY_NO_FIT && said->trace_count > 0 &&
        said->trace_count <= best.layout.trace_count)
        return rate(file, start, best.layout.sample_count,
                    layout->first_trace + said->trace_count * best.layout.trace_bytes);
    if (search && !said->user_ns) search_length(file, start, end, &best);
    return best;
}

/* Starts from the fields that the file's revision assigns, and then tries each other choice. */
static segy_candidate best_choice_of_fields(const claims *said) {
    const bool revision_2 = said->start.layout.revision == 2;
    const int in_use = fields_in_use(said),
              assigned = revision_2 ? in_use : in_use & USE_TEXT_COUNT;
    segy_candidate best = believe(said, assigned, false);
    best.uses_revision_2 = revision_2;
    for (int used = 0; used <= USE_ALL; used++)
        if (used != assigned && !(used & ~in_use)) keep_better(&best, believe(said, used, false));
    for (int pass = 0; pass < 2 && best.fit < SEGY_WHOLE_CONFIRMED; pass++) {
        segy_candidate found = believe(said, pass ? 0 : assigned, true);
        found.uses_revision_2 = revision_2 && pass == 0;
        if (found.layout.sample_count != best.layout.sample_count) keep_better(&best, found);
    }
    return best;
}

static segy_candidate candidate_at(const tlrs_plain_file *file, int64_t offset, bool big_endian,
                                   int64_t samples, bool assume_floats) {
    char bytes[SEGY_FILE_HEADER_BYTES];
    const segy_record header = {bytes, big_endian};
    claims said = {.file = file, .start.binary_header = offset, .user_ns = samples};
    tlrs_segy_layout *layout = &said.start.layout;
    *layout = (tlrs_segy_layout){.big_endian = big_endian,
                                 .samples = {TLRS_IBM, 4, big_endian},
                                 .header_bytes = SEGY_TRACE_HEADER_BYTES};
    if (!tlrs_segy_peek(file, offset, sizeof bytes, bytes) ||
        (!assume_floats && !sample_format(segy_signed(header, BINARY_FORMAT, 2), &layout->samples)))
        return said.start;
    layout->revision = revision_of(bytes);
    layout->length_unit = segy_signed(header, BINARY_UNITS, 2) == 2 ? SEGY_FOOT : 1;
    layout->fixed_length = layout->revision > 0 && segy_signed(header, BINARY_FIXED_LENGTH, 2) == 1;
    read_claims(header, &said);
    return best_choice_of_fields(&said);
}

segy_candidate tlrs_segy_candidate(const tlrs_plain_file *file, bool big_endian, int64_t samples,
                                   bool assume_floats) {
    segy_candidate best = candidate_at(file, 0, big_endian, samples, assume_floats);
    if (best.fit != SEGY_WHOLE_CONFIRMED)
        keep_better(&best,
                    candidate_at(file, TAPE_LABEL_BYTES, big_endian, samples, assume_floats));
    return best;
}
