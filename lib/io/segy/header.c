#include "io/segy/bytes.h"
#include "io/segy/segy.h"
#include "io/segy/trace_code.h"
#include "io/size_limits.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SX, SY, GX, GY, SDEPTH, SELEV, GDEPTH, GELEV, OFFSET, SCALCO, SCALEL, DELRT, TRID, TRWF };
enum { EXTENSION_COUNT = 157, EXTENSION_NAME = 233 };
enum { LARGEST_TRWF = 64 }; /* No recorder's step is finer than 2^-64 of its unit. */

static const struct {
    const char *name;
    int position, size;
    int in_extension; /* Revision 2's first extension holds it here as a double, unless this is 0.
                       */
} standard[TLRS_HEADER_FIELDS] = {[SX] = {"sx", TRACE_SX, 4, 97},
                                  [SY] = {"sy", TRACE_SY, 4, 105},
                                  [GX] = {"gx", TRACE_GX, 4, 113},
                                  [GY] = {"gy", TRACE_GY, 4, 121},
                                  [SDEPTH] = {"sdepth", TRACE_SDEPTH, 4, 57},
                                  [SELEV] = {"selev", TRACE_SELEV, 4, 49},
                                  [GDEPTH] = {"gdepth", 0, 4, 41},
                                  [GELEV] = {"gelev", TRACE_GELEV, 4, 33},
                                  [OFFSET] = {"offset", TRACE_OFFSET, 4, 0},
                                  [SCALCO] = {"scalco", TRACE_SCALCO, 2, 0},
                                  [SCALEL] = {"scalel", TRACE_SCALEL, 2, 0},
                                  [DELRT] = {"delrt", TRACE_DELRT, 2, 0},
                                  [TRID] = {"trid", TRACE_TRID, 2, 0},
                                  [TRWF] = {"trwf", TRACE_TRWF, 2, 0}};

/* Parses NAME=BYTE, which :2, :4 or :f may follow, and marks that field as named. */
static bool parse_place(const char **text, tlrs_header_map *map, bool *named) {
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
    named[field] = true;
    map->fields[field].position = (int)position;
    return position >= 0 && position <= SEGY_TRACE_HEADER_BYTES + 1 - map->fields[field].size;
}

tlrs_status tlrs_header_map_parse(const char *text, tlrs_header_map *map, tlrs_error *err) {
    bool named[TLRS_HEADER_FIELDS] = {0};
    *map = (tlrs_header_map){0};
    for (int field = 0; field < TLRS_HEADER_FIELDS; field++) {
        map->fields[field].position = standard[field].position;
        map->fields[field].size = standard[field].size;
    }
    for (const char *at = text; at; at = *at ? at + 1 : NULL)
        if (!parse_place(&at, map, named) || (*at && *at != ','))
            return TLRS_FAIL(
                err, TLRS_EUSAGE,
                "{header}: cannot use '%s'; give NAME=BYTE[:2|:4|:f],... with bytes "
                "up to 240 and the names sx, sy, gx, gy, sdepth, selev, gdepth, gelev, "
                "offset, scalco, scalel, delrt, trid or trwf",
                text);
    /* Bytes that the user gives to one field no longer hold the standard's. */
    for (int field = 0; field < TLRS_HEADER_FIELDS; field++)
        for (int other = 0; other < TLRS_HEADER_FIELDS; other++)
            if (named[other] && !named[field] &&
                map->fields[other].position == standard[field].position)
                map->fields[field].position = 0;
    if (map->fields[GDEPTH].position && !named[GELEV]) map->fields[GELEV].position = 0;
    return TLRS_OK;
}

typedef struct {
    segy_record record, extension; /* The extension's bytes are NULL if there is none. */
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

static tlrs_status check_length(const tlrs_segy_layout *layout, const trace *in, bool is_seismic,
                                tlrs_error *err) {
    const int64_t ns = segy_unsigned16(in->record, TRACE_NS);
    const int64_t extensions =
        in->extension.bytes ? segy_unsigned16(in->extension, EXTENSION_COUNT) : 0;
    const bool unset = ns == 0 && !(layout->is_su && is_seismic);
    if (!layout->fixed_length && !unset && ns != layout->ns_field && ns != layout->sample_count)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "differs in length from the first (ns is %" PRId64 ", not %" PRId64
                         "); pad the traces to one length, or give {samples} if ns is wrong",
                         ns, layout->sample_count);
    if (extensions && (1 + extensions) * SEGY_TRACE_HEADER_BYTES != layout->header_bytes)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "has %" PRId64 " header extensions, and the binary header says %" PRId64
                         "; write the file with the same number on every trace",
                         extensions, layout->header_bytes / SEGY_TRACE_HEADER_BYTES - 1);
    return TLRS_OK;
}

static tlrs_status check_interval_and_unit(const tlrs_segy_layout *layout,
                                           const tlrs_segy_options *options, const trace *in,
                                           tlrs_error *err) {
    const int64_t dt = segy_unsigned16(in->record, TRACE_DT);
    const int64_t unit_code = segy_signed(in->record, TRACE_COUNIT, 2);
    if (options->dt == 0 && dt && dt != layout->dt_field &&
        fabs((double)dt - 1e6 * layout->dt) >= 1)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "has dt = %g s, unlike the first; resample it, or give the true {dt}",
                         1e-6 * (double)dt);
    if (!options->units && unit_code >= 2 && unit_code <= 4)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "gives latitude and longitude (counit is %d); " TLRS_HOW_TO_PROJECT
                         ", or give {units} if they are lengths",
                         (int)unit_code);
    return TLRS_OK;
}

static bool is_legal_scalar(double scalar) {
    const double size = fabs(scalar);
    return size == 0 || size == 1 || size == 10 || size == 100 || size == 1000 || size == 10000;
}

/* SU's f1 is the exact start, of which delrt holds whole milliseconds in 16 bits. */
static double su_start_time(const tlrs_segy_layout *layout, const trace *in, float *suspect) {
    const double delay = field_value(in, DELRT), f1 = su_axis_value(in->record, SU_F1);
    const double d1 = segy_real(in->record, SU_D1, 4);
    const bool is_time_axis = d1 == 0 || fabs(d1 - layout->dt) < 1.01e-6 + 1e-6 * layout->dt;
    if (!is_time_axis || f1 == 0 || fabs(f1) >= 1e4 || fabs(f1 - delay / 1e3) <= 1e-6 * fabs(f1))
        return delay / 1e3;
    if (delay == 0 || fabs(remainder(1e3 * f1 - delay, 0x10000)) <= 1.01) return f1;
    suspect[TLRS_SUSPECT_F1] = (float)f1;
    return delay / 1e3;
}

/* Revision 0 leaves the time scalar's bytes unassigned, so only a legal value counts. */
static double segy_start_time(const tlrs_segy_layout *layout, const trace *in, float *suspect) {
    const double delay = field_value(in, DELRT);
    const double scalar = (double)segy_signed(in->record, SEGY_TIME_SCALAR, 2);
    if (is_legal_scalar(scalar)) return scaled(delay, scalar) / 1e3;
    if (delay != 0 && layout->revision > 0) suspect[TLRS_SUSPECT_TIME_SCALAR] = (float)scalar;
    return delay / 1e3;
}

/* A depth counts from the surface, which lies at the elevation. Modelling programs instead write
 * one z into both fields, with opposite signs. */
static double z_of(double depth, double elevation) {
    return elevation == -depth ? depth : depth - elevation;
}

static void read_depths(const tlrs_segy_layout *layout, const trace *in,
                        tlrs_trace_header *header) {
    const double scalar = field_value(in, SCALEL), elevation = field_value(in, GELEV);
    header->source[2] = layout->length_unit *
                        z_of(length_value(in, SDEPTH, scalar), length_value(in, SELEV, scalar));
    header->receiver[2] = layout->length_unit *
                          z_of(length_value(in, GDEPTH, scalar), length_value(in, GELEV, scalar));
    if (!is_legal_scalar(scalar) && (header->source[2] != 0 || header->receiver[2] != 0))
        header->suspect[TLRS_SUSPECT_SCALEL] = (float)scalar;
    if (elevation > 0 && elevation == (double)segy_signed(in->record, TRACE_GWDEP, 4))
        header->suspect[TLRS_SUSPECT_GELEV] = (float)scaled(elevation, scalar);
}

static void read_positions(const tlrs_segy_layout *layout, const tlrs_segy_options *options,
                           const trace *in, int64_t number, tlrs_trace_header *header) {
    const double metres = layout->length_unit, given = options->coordinate_scale;
    const double scalar = given ? given : field_value(in, SCALCO);
    bool placed = false;
    for (int axis = 0; axis < 2; axis++) {
        const double stored = (double)segy_signed(in->record, SEGY_CDPX + 4 * axis, 4);
        header->source[axis] = metres * length_value(in, SX + axis, scalar);
        header->receiver[axis] = metres * length_value(in, GX + axis, scalar);
        header->midpoint[axis] = layout->is_su ? 0 : metres * scaled(stored, scalar);
        placed |= header->source[axis] || header->receiver[axis] || header->midpoint[axis];
    }
    if (layout->is_su)
        header->midpoint[0] = metres * (layout->su_axes.f2 + (double)number * layout->su_axes.d2);
    header->offset = given ? 0 : metres * field_value(in, OFFSET);
    if (placed && !given && !is_legal_scalar(scalar))
        header->suspect[TLRS_SUSPECT_SCALCO] = (float)scalar;
}

/* One count of an integer sample is worth 2^-trwf. Files of floats use that field for other things.
 */
static void read_weight(const tlrs_segy_layout *layout, const trace *in,
                        tlrs_trace_header *header) {
    const double exponent = layout->samples.kind > TLRS_IBM ? field_value(in, TRWF) : 0;
    if (!(fabs(exponent) <= LARGEST_TRWF))
        header->suspect[TLRS_SUSPECT_TRWF] = (float)exponent;
    else if (exponent != 0)
        header->weight = exp2(-exponent);
}

tlrs_status tlrs_segy_header(const tlrs_segy_layout *layout, const tlrs_segy_options *options,
                             const tlrs_header_map *map, const char *bytes, int64_t number,
                             tlrs_trace_header *header, tlrs_error *err) {
    trace in = {.record = {bytes, layout->big_endian}, .map = map};
    if (layout->header_bytes > SEGY_TRACE_HEADER_BYTES &&
        is_standard_extension(bytes + SEGY_TRACE_HEADER_BYTES))
        in.extension = (segy_record){bytes + SEGY_TRACE_HEADER_BYTES, layout->big_endian};
    const tlrs_trace_header blank = {.code = (int)field_value(&in, TRID), .weight = 1};
    const bool is_seismic = tlrs_trace_kind_of(blank.code) == TLRS_TRACE_SEISMIC;
    *header = blank;
    if (!options->samples) TLRS_TRY(check_length(layout, &in, is_seismic, err));
    if (is_seismic) TLRS_TRY(check_interval_and_unit(layout, options, &in, err));
    read_positions(layout, options, &in, number, header);
    read_depths(layout, &in, header);
    read_weight(layout, &in, header);
    if (!options->ignore_delay)
        header->start_time = layout->is_su ? su_start_time(layout, &in, header->suspect)
                                           : segy_start_time(layout, &in, header->suspect);
    bool sound = isfinite(header->start_time);
    for (int axis = 0; axis < 3; axis++)
        sound &= fabs(header->source[axis]) <= TLRS_MOST_METRES &&
                 fabs(header->receiver[axis]) <= TLRS_MOST_METRES;
    if (sound) return TLRS_OK;
    *header = blank;
    if (!is_seismic) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "has an absurd coordinate or delay (scalco is %g and scalel %g); name the "
                     "right bytes with {header}, or give {coordinate-scale}",
                     field_value(&in, SCALCO), field_value(&in, SCALEL));
}
