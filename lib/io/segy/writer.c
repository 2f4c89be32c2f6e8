#include "io/segy/writer.h"

#include "io/segy/bytes.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 20, CARD_LENGTH = 80, CARD_TEXT = 76, CARD_COUNT = 40 };

struct tlrs_segy_writer {
    tlrs_segy_plan plan;
    tlrs_staged_file *staged;
    tlrs_plain_file *file;
    bool big_endian;
    double per_metre[2];                  /* The first is for x and y, and the second for z. */
    char common[SEGY_TRACE_HEADER_BYTES]; /* Every trace's header starts from this. */
    char *buffer;
    int64_t used, trace_bytes, written;
};

static void put(const tlrs_segy_writer *writer, char *header, int position, int size,
                double value) {
    tlrs_store_integer(header + position - 1, size, writer->big_endian, llround(value));
}

static void put_float(const tlrs_segy_writer *writer, char *header, int64_t position,
                      double value) {
    const float narrow = (float)value;
    uint32_t bits;
    memcpy(&bits, &narrow, sizeof bits);
    tlrs_store_integer(header + position - 1, 4, writer->big_endian, bits);
}

static char ebcdic(char ascii) {
    static const char marks[] = " .(+*);-/,%_:'=";
    static const char codes[] = "\100\113\115\116\134\135\136\140\141\153\154\155\172\175\176";
    const char *mark = strchr(marks, ascii);
    const int letter = tolower((unsigned char)ascii) - 'a';
    if (mark) return codes[mark - marks];
    if (ascii >= '0' && ascii <= '9') return (char)(0xf0 + ascii - '0');
    if (letter < 0 || letter >= 26) return 0x6f; /* a question mark */
    return (char)((ascii >= 'a' ? 0x81 : 0xc1) + letter + (letter >= 9 ? 7 : 0) +
                  (letter >= 18 ? 8 : 0));
}

static void fill_text(const tlrs_segy_writer *writer, const char *command, bool revision_2,
                      char *header) {
    const char *cards[CARD_COUNT] = {
        "Written by tlrseis " TLRS_VERSION, // NOLINT(bugprone-suspicious-missing-comma)
        "Metres. Source: sx, sy, sdepth. Receiver: gx, gy, and gelev as minus depth.",
        writer->plan.in_depth ? "A depth image: the interval is in mm, and the delay in m."
                              : "fldr numbers the gathers and tracf their traces, from 1.",
        [CARD_COUNT - 2] = revision_2 ? "SEG-Y_REV2.0" : "SEG Y REV1",
        [CARD_COUNT - 1] = "END TEXTUAL HEADER"};
    for (int card = 0; card < CARD_COUNT; card++) {
        char line[CARD_LENGTH + 1];
        const char *text = cards[card] ? cards[card] : command;
        if (!cards[card]) command += strnlen(command, CARD_TEXT);
        snprintf(line, sizeof line, "C%2d %-76.76s", card + 1, text);
        for (int i = 0; i < CARD_LENGTH; i++) header[card * CARD_LENGTH + i] = ebcdic(line[i]);
    }
}

/* Gives the interval in the header's unit, which is microseconds or millimetres. */
static double interval(const tlrs_segy_plan *plan) {
    return plan->step * (plan->in_depth ? 1e3 : 1e6);
}

/* Revision 1 and most readers take the 16-bit fields as signed. */
static bool interval_fits(const tlrs_segy_plan *plan) {
    return round(interval(plan)) <= INT16_MAX &&
           fabs(interval(plan) - round(interval(plan))) <= 1e-6 * interval(plan);
}

/* A value that 16 bits cannot hold is left unset. */
static double short_field(double value) {
    return round(value) <= UINT16_MAX ? value : 0;
}

/* The file is revision 1, unless its interval, length or byte order needs revision 2. */
static tlrs_status write_file_header(tlrs_segy_writer *writer, const char *command,
                                     tlrs_error *err) {
    const tlrs_segy_plan *plan = &writer->plan;
    const bool revision_2 =
        !interval_fits(plan) || plan->sample_count > INT16_MAX || !writer->big_endian;
    char header[SEGY_FILE_HEADER_BYTES] = {0};
    fill_text(writer, command ? command : "", revision_2, header);
    if (plan->traces_per_gather <= INT16_MAX)
        put(writer, header, BINARY_TRACES_PER_GATHER, 2, (double)plan->traces_per_gather);
    put(writer, header, BINARY_DT, 2, short_field(interval(plan)));
    put(writer, header, BINARY_NS, 2, short_field((double)plan->sample_count));
    put(writer, header, BINARY_FORMAT, 2, 5);
    put(writer, header, BINARY_UNITS, 2, 1);
    put(writer, header, BINARY_REVISION, 1, revision_2 ? 2 : 1);
    put(writer, header, BINARY_FIXED_LENGTH, 2, 1);
    if (revision_2) {
        const double exact = interval(plan);
        int64_t bits;
        memcpy(&bits, &exact, sizeof bits);
        tlrs_store_integer(header + BINARY_EXACT_DT - 1, 8, writer->big_endian, bits);
        put(writer, header, BINARY_LONG_NS, 4, (double)plan->sample_count);
        put(writer, header, BINARY_BYTE_ORDER, 4, 0x01020304);
    }
    return tlrs_plain_file_append(writer->file, header, sizeof header, err);
}

/* Gives the largest power of ten, up to 1000, by which the value can be multiplied and fit. */
static double finest_unit(double value, double most) {
    double factor = 1000;
    while (factor > 1 && fabs(value) * factor > most) factor /= 10;
    return factor;
}

static double scalar_of(double factor) {
    return factor > 1 ? -factor : 1;
}

/* Stores the first sample's time or depth, and warns if the header cannot hold it. */
static tlrs_status put_delay(tlrs_segy_writer *writer, const tlrs_context *context,
                             tlrs_error *err) {
    const tlrs_segy_plan *plan = &writer->plan;
    const double delay = plan->start * (plan->in_depth ? 1 : 1e3);
    const bool whole = fabs(delay - round(delay)) < 1e-4;
    double factor = whole || plan->is_su ? 1 : finest_unit(delay, INT16_MAX),
           scalar = scalar_of(factor);
    while (!plan->is_su && fabs(round(delay * factor)) > INT16_MAX && scalar < 10000) {
        scalar *= 10;
        factor = 1 / scalar;
    }
    const bool fits = fabs(round(delay * factor)) <= INT16_MAX;
    if (!fits && !plan->is_su)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: its headers cannot hold a start of %g; move the axis",
                         writer->staged->path, plan->start);
    const double stored = fits ? round(delay * factor) : 0;
    put(writer, writer->common, TRACE_DELRT, 2, stored);
    if (!plan->is_su) put(writer, writer->common, SEGY_TIME_SCALAR, 2, scalar);
    if (fabs(stored / factor - delay) > 1e-4 + 1e-5 * interval(plan))
        tlrs_warn(context, "%s: the start of %.8g does not fit the 16-bit delrt field; %s",
                  writer->staged->path, plan->start,
                  plan->is_su ? "f1 holds it, but only Seismic Unix and seis-import look there"
                              : "it is rounded, which .su avoids");
    return TLRS_OK;
}

static tlrs_status fill_common(tlrs_segy_writer *writer, tlrs_error *err) {
    const tlrs_segy_plan *plan = &writer->plan;
    char *header = writer->common;
    if (plan->is_su && plan->sample_count > UINT16_MAX)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: SU cannot hold %" PRId64 " samples a trace, only 65535; write .sgy",
                         writer->staged->path, plan->sample_count);
    writer->per_metre[0] = finest_unit(plan->largest_xy, INT32_MAX - 1);
    writer->per_metre[1] = finest_unit(plan->largest_z, INT32_MAX - 1);
    put(writer, header, TRACE_TRID, 2, 1);
    put(writer, header, TRACE_SCALCO, 2, scalar_of(writer->per_metre[0]));
    put(writer, header, TRACE_SCALEL, 2, scalar_of(writer->per_metre[1]));
    put(writer, header, TRACE_COUNIT, 2, 1);
    put(writer, header, TRACE_NS, 2, short_field((double)plan->sample_count));
    put(writer, header, TRACE_DT, 2, short_field(interval(plan)));
    const double su_axes[] = {plan->step, plan->start, plan->trace_step, plan->trace_start};
    for (int i = 0; plan->is_su && i < 4; i++) put_float(writer, header, SU_D1 + 4 * i, su_axes[i]);
    return TLRS_OK;
}

tlrs_status tlrs_segy_writer_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                                    const tlrs_segy_plan *plan, tlrs_segy_writer **created,
                                    tlrs_error *err) {
    tlrs_segy_writer *writer;
    TLRS_ALLOC(pool, writer, 1, err);
    *created = writer;
    writer->plan = *plan;
    writer->big_endian =
        plan->endian ? plan->endian == TLRS_ENDIAN_BIG : !plan->is_su || TLRS_HOST_IS_BIG_ENDIAN;
    writer->trace_bytes = SEGY_TRACE_HEADER_BYTES + 4 * plan->sample_count;
    TLRS_TRY(tlrs_staged_file_begin(pool, path, &writer->staged, err));
    TLRS_TRY(fill_common(writer, err));
    TLRS_TRY(put_delay(writer, context, err));
    TLRS_TRY(tlrs_plain_file_stage(pool, writer->staged, &writer->file, err));
    TLRS_ALLOC(pool, writer->buffer, BUFFER_BYTES + writer->trace_bytes, err);
    const char *home = plan->is_su ? "d1" : "revision 2's extended interval";
    if (!interval_fits(plan))
        tlrs_warn(context,
                  "%s: the step of %g does not fit the 16-bit dt field, which holds whole %s up to "
                  "32767; %s holds it exactly, but segyio and older readers will misread it",
                  path, plan->step, plan->in_depth ? "millimetres" : "microseconds", home);
    if (plan->sample_count > INT16_MAX)
        tlrs_warn(context,
                  "%s: has %" PRId64 " samples a trace, and older readers take at most 32767", path,
                  plan->sample_count);
    if (plan->is_su && !plan->endian && !writer->big_endian)
        tlrs_note(context, "writing little-endian SU; stock Seismic Unix needs {endian} big");
    return plan->is_su ? TLRS_OK : write_file_header(writer, context->command, err);
}

static tlrs_status flush(tlrs_segy_writer *writer, tlrs_error *err) {
    const int64_t size = writer->used;
    writer->used = 0;
    return tlrs_plain_file_append(writer->file, writer->buffer, size, err);
}

static void put_geometry(const tlrs_segy_writer *writer, char *header, const double source[3],
                         const double receiver[3]) {
    const double across = writer->per_metre[0], down = writer->per_metre[1];
    const double distance = hypot(receiver[0] - source[0], receiver[1] - source[1]);
    put(writer, header, TRACE_OFFSET, 4, copysign(distance, receiver[0] - source[0]));
    put(writer, header, TRACE_GELEV, 4, -down * receiver[2]);
    put(writer, header, TRACE_SDEPTH, 4, down * source[2]);
    for (int axis = 0; axis < 2; axis++) {
        put(writer, header, TRACE_SX + 4 * axis, 4, across * source[axis]);
        put(writer, header, TRACE_GX + 4 * axis, 4, across * receiver[axis]);
        if (!writer->plan.is_su)
            put(writer, header, SEGY_CDPX + 4 * axis, 4,
                across * (source[axis] + receiver[axis]) / 2);
    }
}

tlrs_status tlrs_segy_writer_append(tlrs_segy_writer *writer, int64_t gather, int64_t trace,
                                    const double source[3], const double receiver[3],
                                    const float *samples, double scale, tlrs_error *err) {
    char *header = memcpy(writer->buffer + writer->used, writer->common, sizeof writer->common);
    const double number = (double)++writer->written;
    put(writer, header, TRACE_TRACL, 4, number);
    put(writer, header, TRACE_TRACR, 4, number);
    put(writer, header, TRACE_FLDR, 4, (double)gather + 1);
    put(writer, header, TRACE_TRACF, 4, (double)trace + 1);
    if (writer->plan.in_depth) put(writer, header, TRACE_CDP, 4, number);
    if (!writer->plan.is_su) {
        put(writer, header, SEGY_INLINE, 4, (double)gather + 1);
        put(writer, header, SEGY_CROSSLINE, 4, (double)trace + 1);
    }
    put_geometry(writer, header, source, receiver);
    if (scale > FLT_MAX || scale < FLT_MIN)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: values of size %g do not fit 4-byte floats; scale the data first",
                         writer->staged->path, scale);
    for (int64_t t = 0; t < writer->plan.sample_count; t++)
        put_float(writer, header, SEGY_TRACE_HEADER_BYTES + 1 + 4 * t, scale * samples[t]);
    writer->used += writer->trace_bytes;
    return writer->used >= BUFFER_BYTES ? flush(writer, err) : TLRS_OK;
}

tlrs_status tlrs_segy_writer_commit(tlrs_segy_writer *writer, tlrs_error *err) {
    TLRS_TRY(flush(writer, err));
    return tlrs_staged_file_commit(writer->staged, err);
}
