#include "io/segy/bytes.h"
#include "io/segy/segy.h"
#include "io/size_limits.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SX, SY, GX, GY, SDEPTH, SELEV, GELEV, SCALCO, SCALEL, DELRT, TRID };
enum { EXTENSION_NS = 137, EXTENSION_COUNT = 157, EXTENSION_NAME = 233 };

static const struct {
    const char *name;
    int position, size;
    int in_extension; /* where revision 2 may hold it as a double; or 0 */
} standard[TLRS_HEADER_FIELDS] = {[SX] = {"sx", TRACE_SX, 4, 97},
                                  [SY] = {"sy", TRACE_SY, 4, 105},
                                  [GX] = {"gx", TRACE_GX, 4, 113},
                                  [GY] = {"gy", TRACE_GY, 4, 121},
                                  [SDEPTH] = {"sdepth", TRACE_SDEPTH, 4, 57},
                                  [SELEV] = {"selev", TRACE_SELEV, 4, 49},
                                  [GELEV] = {"gelev", TRACE_GELEV, 4, 33},
                                  [SCALCO] = {"scalco", TRACE_SCALCO, 2, 0},
                                  [SCALEL] = {"scalel", TRACE_SCALEL, 2, 0},
                                  [DELRT] = {"delrt", TRACE_DELRT, 2, 0},
                                  [TRID] = {"trid", TRACE_TRID, 2, 0}};

/* NAME=BYTE, and perhaps :2, :4 or :f. */
static bool parse_place(const char **text, tlrs_header_map *map) {
    const size_t length = strcspn(*text, "=");
    int field = 0;
    while (field < TLRS_HEADER_FIELDS && (strlen(standard[field].name) != length ||
                                          strncmp(standard[field].name, *text, length) != 0))
        field++;
    if (field == TLRS_HEADER_FIELDS || (*text)[length] != '=') return false;
    char *end;
    const long position = strtol(*text + length + 1, &end, 10);
    if (end == *text + length + 1) return false;
    if (end[0] == ':' && end[1] && strchr("24f", end[1])) {
        map->fields[field].size = end[1] == '2' ? 2 : 4;
        map->fields[field].is_real = end[1] == 'f' && field != TRID;
        end += 2;
    }
    *text = end;
    map->fields[field].position = (int)position;
    return position >= 0 && position <= SEGY_TRACE_HEADER_BYTES + 1 - map->fields[field].size;
}

tlrs_status tlrs_header_map_parse(const char *text, tlrs_header_map *map, tlrs_error *err) {
    *map = (tlrs_header_map){0};
    for (int field = 0; field < TLRS_HEADER_FIELDS; field++) {
        map->fields[field].position = standard[field].position;
        map->fields[field].size = standard[field].size;
    }
    for (const char *at = text; at; at = *at ? at + 1 : NULL)
        if (!parse_place(&at, map) || (*at && *at != ','))
            return TLRS_FAIL(err, TLRS_EUSAGE,
                             "{header}: cannot use '%s'; give NAME=BYTE[:2|:4|:f],... with bytes "
                             "up to 240 and the names sx, sy, gx, gy, sdepth, selev, gelev, "
                             "scalco, scalel, delrt or trid",
                             text);
    return TLRS_OK;
}

typedef struct {
    segy_record record, extension; /* the latter's bytes are NULL if there is none */
    const tlrs_header_map *map;
} trace;

static double field_value(const trace *in, int field) {
    const int position = in->map->fields[field].position, size = in->map->fields[field].size;
    if (position == 0) return 0;
    return in->map->fields[field].is_real ? segy_real(in->record, position, size)
                                          : (double)segy_signed(in->record, position, size);
}

/* A negative scalar divides, and 0 means 1. */
static double scaled(double value, double scalar) {
    return scalar < 0 ? value / -scalar : scalar > 0 ? value * scalar : value;
}

static double length_value(const trace *in, int field, double scalar) {
    if (in->extension.bytes && in->map->fields[field].position == standard[field].position) {
        const double exact = segy_real(in->extension, standard[field].in_extension, 8);
        if (exact != 0) return exact;
    }
    return scaled(field_value(in, field), in->map->fields[field].is_real ? 1 : scalar);
}

static bool is_standard_extension(const char *bytes) {
    const char *name = bytes + EXTENSION_NAME - 1;
    return memcmp(name, "SEG00001", 8) == 0 ||
           memcmp(name, "\342\305\307\360\360\360\360\361", 8) == 0;
}

static tlrs_status check_shape(const tlrs_segy_layout *layout, const tlrs_segy_options *options,
                               const trace *in, tlrs_error *err) {
    const int64_t ns = segy_unsigned16(in->record, TRACE_NS);
    const int64_t dt = segy_unsigned16(in->record, TRACE_DT);
    const int64_t extensions =
        in->extension.bytes ? segy_unsigned16(in->extension, EXTENSION_COUNT) : 0;
    if ((!layout->fixed_length && ns != layout->ns_field && (ns || layout->is_su) &&
         ns != layout->sample_count) ||
        (extensions && (1 + extensions) * SEGY_TRACE_HEADER_BYTES != layout->header_bytes))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "differs in length from the first (ns is %" PRId64 ", not %" PRId64
                         "); pad the traces to one length",
                         ns, layout->sample_count);
    if (options->dt == 0 && dt && dt != layout->dt_field &&
        fabs((double)dt - 1e6 * layout->dt) >= 1)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "has dt = %g s, unlike the first; resample it, or give the true {dt}",
                         1e-6 * (double)dt);
    return TLRS_OK;
}

/* Bytes that only some writers assign count only where their value makes sense. */
static double start_time(const tlrs_segy_layout *layout, const trace *in) {
    const double delay = field_value(in, DELRT);
    if (layout->is_su) {
        const double d1 = segy_real(in->record, SU_D1, 4), f1 = segy_real(in->record, SU_F1, 4);
        const bool in_use = fabs(d1 - layout->dt) < 1e-6 && fabs(f1) < 1e4;
        const bool adds_to_delay = fabs(f1 - delay / 1e3) > 1e-6 * fabs(f1) &&
                                   (delay == 0 || fabs(f1 - delay / 1e3) < 1e-3);
        return in_use && adds_to_delay ? f1 : delay / 1e3;
    }
    const int64_t scalar = segy_signed(in->record, SEGY_TIME_SCALAR, 2), size = llabs(scalar);
    const bool valid = size == 10 || size == 100 || size == 1000 || size == 10000;
    return scaled(delay, valid ? (double)scalar : 1) / 1e3;
}

static void read_geometry(const tlrs_segy_layout *layout, const tlrs_segy_options *options,
                          const trace *in, int64_t number, tlrs_trace_header *header) {
    const bool in_feet = options->units ? options->units == TLRS_UNITS_FEET : layout->in_feet;
    const double metres = in_feet ? 0.3048 : 1, vertical = field_value(in, SCALEL);
    const double across =
        options->coordinate_scale ? options->coordinate_scale : field_value(in, SCALCO);
    const double depth = length_value(in, SDEPTH, vertical);
    for (int axis = 0; axis < 2; axis++) {
        header->source[axis] = metres * length_value(in, SX + axis, across);
        header->receiver[axis] = metres * length_value(in, GX + axis, across);
        const double stored = (double)segy_signed(in->record, SEGY_CDPX + 4 * axis, 4);
        header->midpoint[axis] = layout->is_su ? 0 : metres * scaled(stored, across);
    }
    if (layout->is_su)
        header->midpoint[0] = metres * (layout->su_axes[3] + (double)number * layout->su_axes[2]);
    header->source[2] = metres * (depth != 0 ? depth : 0 - length_value(in, SELEV, vertical));
    header->receiver[2] = metres * (0 - length_value(in, GELEV, vertical));
}

tlrs_status tlrs_segy_header(const tlrs_segy_layout *layout, const tlrs_segy_options *options,
                             const tlrs_header_map *map, const char *bytes, int64_t number,
                             tlrs_trace_header *header, tlrs_error *err) {
    const bool big_endian = layout->samples.big_endian;
    trace in = {.record = {bytes, big_endian}, .map = map};
    if (layout->header_bytes > SEGY_TRACE_HEADER_BYTES &&
        is_standard_extension(bytes + SEGY_TRACE_HEADER_BYTES))
        in.extension = (segy_record){bytes + SEGY_TRACE_HEADER_BYTES, big_endian};
    TLRS_TRY(check_shape(layout, options, &in, err));
    const int64_t unit_code = segy_signed(in.record, TRACE_COUNIT, 2);
    if (!options->units && unit_code >= 2 && unit_code <= 4)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "gives latitude and longitude (counit is %d); project them, or give "
                         "{units} if they are lengths",
                         (int)unit_code);
    read_geometry(layout, options, &in, number, header);
    header->start_time = options->ignore_delay ? 0 : start_time(layout, &in);
    header->code = (int)field_value(&in, TRID);
    for (int axis = 0; axis < 3; axis++)
        if (!(fabs(header->source[axis]) <= TLRS_MOST_METRES &&
              fabs(header->receiver[axis]) <= TLRS_MOST_METRES && isfinite(header->start_time)))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "has an absurd coordinate or delay; name the right bytes with "
                             "{header}, or give {coordinate-scale}");
    return TLRS_OK;
}
