/* SEG-Y revisions 0 to 2 and Seismic Unix: the layout of a file, and what a trace header means. */
#ifndef TLRS_IO_SEGY_SEGY_H
#define TLRS_IO_SEGY_SEGY_H

#include "io/number_format.h"
#include "io/plain_file.h"

typedef enum { TLRS_TAPE_AUTO, TLRS_TAPE_SEGY, TLRS_TAPE_SU } tlrs_tape_format;
typedef enum { TLRS_ENDIAN_AUTO, TLRS_ENDIAN_BIG, TLRS_ENDIAN_LITTLE } tlrs_endian;
typedef enum { TLRS_UNITS_AUTO, TLRS_UNITS_METRES, TLRS_UNITS_FEET } tlrs_units;
typedef enum { TLRS_FLOATS_AUTO, TLRS_FLOATS_IBM, TLRS_FLOATS_IEEE } tlrs_floats;

/* What the user says; whatever is 0 or NULL comes from the file. */
typedef struct {
    tlrs_tape_format format;
    tlrs_endian endian;
    tlrs_floats floats;
    tlrs_units units;
    const char *header_bytes; /* such as "sx=181,sy=185,gelev=233:2" */
    double coordinate_scale;  /* in place of scalco */
    double dt;
    bool ignore_delay, allow_cut;
} tlrs_segy_options;

typedef struct {
    bool is_su, in_feet, fixed_length;
    int revision;
    tlrs_number_format samples;
    int64_t first_trace, header_bytes, trace_bytes;
    int64_t trace_count, sample_count;
    int64_t cut_bytes; /* of a last trace that is not whole */
    bool doubtful_ibm; /* the samples are marked as IBM floats but look like IEEE ones */
    double dt;         /* 0 if the headers give none */
    double rival_dt;   /* the trace header's, if it contradicts the file's; or 0 */
    int64_t ns_field;  /* as the first trace has it; the others must agree */
    int64_t dt_field;
    double su_axes[4]; /* d1, f1, d2 and f2, where they are finite */
} tlrs_segy_layout;

/* Decides by the content alone, and allocates nothing. */
tlrs_status tlrs_segy_detect(const tlrs_plain_file *file, const tlrs_segy_options *options,
                             tlrs_segy_layout *layout, tlrs_error *err);

/* Metres and seconds, z down. */
typedef struct {
    double source[3], receiver[3];
    double midpoint[2]; /* cdpx and cdpy; in SU, f2 + d2 times the trace's number */
    double start_time;
    int code; /* trid */
} tlrs_trace_header;

enum { TLRS_HEADER_FIELDS = 11 };

/* Where each field of a trace header lies. */
typedef struct {
    struct {
        int position, size;
        bool is_real;
    } fields[TLRS_HEADER_FIELDS];
} tlrs_header_map;

/* The standard's places, changed by options->header_bytes. Bad text is TLRS_EUSAGE. */
tlrs_status tlrs_header_map_parse(const char *text, tlrs_header_map *map, tlrs_error *err);

/* Reads the layout->header_bytes bytes before trace `number`. The caller names the file and the
 * trace in front of the message. */
tlrs_status tlrs_segy_header(const tlrs_segy_layout *layout, const tlrs_segy_options *options,
                             const tlrs_header_map *map, const char *bytes, int64_t number,
                             tlrs_trace_header *header, tlrs_error *err);

#endif
