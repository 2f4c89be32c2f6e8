/* SEG-Y revisions 0 to 2 and Seismic Unix: the layout of a file, and what a trace header means. */
#ifndef TLRS_IO_SEGY_SEGY_H
#define TLRS_IO_SEGY_SEGY_H

#include "core/context.h"
#include "io/arrays/array_layout.h"
#include "io/number_format.h"
#include "io/plain_file.h"

typedef enum { TLRS_TAPE_AUTO, TLRS_TAPE_SEGY, TLRS_TAPE_SU } tlrs_tape_format;
typedef enum { TLRS_ENDIAN_AUTO, TLRS_ENDIAN_BIG, TLRS_ENDIAN_LITTLE } tlrs_endian;
typedef enum { TLRS_UNITS_AUTO, TLRS_UNITS_METRES, TLRS_UNITS_FEET } tlrs_units;
typedef enum { TLRS_FLOATS_AUTO, TLRS_FLOATS_IBM, TLRS_FLOATS_IEEE } tlrs_floats;

/* The user's settings. Whatever is 0 or NULL comes from the file. */
typedef struct {
    tlrs_tape_format format;
    tlrs_endian endian;
    tlrs_floats floats;
    tlrs_units units;
    const char *header_bytes; /* Other places for fields, such as "sx=181,gelev=233:2". */
    double coordinate_scale;  /* It takes the place of scalco. */
    double dt;
    int64_t samples;
    bool ignore_delay, allow_cut;
    tlrs_array_layout arrays; /* Its dt is the one above. */
} tlrs_segy_options;

typedef struct {
    bool is_su, fixed_length;
    bool big_endian; /* This is the headers' byte order. The samples have their own. */
    int revision;
    double length_unit; /* Lengths in the headers are multiples of this many metres. */
    tlrs_number_format samples;
    int64_t first_trace, header_bytes, trace_bytes;
    int64_t trace_count, sample_count;
    int64_t cut_bytes;          /* These follow the last whole trace. */
    double dt;                  /* It is 0 if the headers give none. */
    double conflicting_dt;      /* It is 0 unless the traces contradict the binary header. */
    int64_t ns_field, dt_field; /* Later trace headers must agree with these. */
    struct {
        double d1, f1, d2, f2; /* Each is 0 where it is unset or holds no plausible number. */
    } su_axes;
} tlrs_segy_layout;

/* Decides by the content alone, and warns of what it had to guess. It allocates nothing. */
tlrs_status tlrs_segy_detect(const tlrs_context *context, const tlrs_plain_file *file,
                             const tlrs_segy_options *options, tlrs_segy_layout *layout,
                             tlrs_error *err);

/* Header fields whose value the standard does not allow, or that another field contradicts. */
typedef enum {
    TLRS_SUSPECT_SCALCO,
    TLRS_SUSPECT_SCALEL,
    TLRS_SUSPECT_TIME_SCALAR,
    TLRS_SUSPECT_TRWF,
    TLRS_SUSPECT_F1,
    TLRS_SUSPECT_GELEV,
    TLRS_SUSPECT_FIELDS
} tlrs_suspect_field;

/* Lengths are in metres and times in seconds, and z points down. */
typedef struct {
    double source[3], receiver[3];
    double midpoint[2]; /* These are cdpx and cdpy. In SU, x is f2 + d2 times the trace's number. */
    double offset;      /* It is 0 if it is unset, or if the user scales the coordinates. */
    double start_time;
    double weight;                      /* The trace reader multiplies the samples by this. */
    int code;                           /* This is trid. */
    bool is_zero;                       /* The trace reader sets this if every sample is 0. */
    float suspect[TLRS_SUSPECT_FIELDS]; /* Each is its field's value, or 0 if that is sound. */
} tlrs_trace_header;

#define TLRS_HOW_TO_PROJECT "project them to UTM metres with Seismic Unix's suutm, or PROJ's cs2cs"

enum { TLRS_HEADER_FIELDS = 14 };

/* The place of each field of a trace header. Position 0 leaves a field out. */
typedef struct {
    struct {
        int position, size;
        bool is_real;
    } fields[TLRS_HEADER_FIELDS];
} tlrs_header_map;

/* Gives the standard's places, changed by `text`. Bad text is TLRS_EUSAGE. */
tlrs_status tlrs_header_map_parse(const char *text, tlrs_header_map *map, tlrs_error *err);

/* Reads the layout->header_bytes bytes before trace `number`. The caller names the file and the
 * trace in front of the message. A dead or auxiliary trace is refused only for its length. */
tlrs_status tlrs_segy_header(const tlrs_segy_layout *layout, const tlrs_segy_options *options,
                             const tlrs_header_map *map, const char *bytes, int64_t number,
                             tlrs_trace_header *header, tlrs_error *err);

#endif
