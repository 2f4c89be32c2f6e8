/* Where SEG-Y and SU keep things. Positions count from 1, as in the standard. For lib/io alone. */
#ifndef TLRS_IO_SEGY_BYTES_H
#define TLRS_IO_SEGY_BYTES_H

#include "io/number_format.h"

#include <math.h>

enum { SEGY_TEXT_BYTES = 3200, SEGY_FILE_HEADER_BYTES = 3600, SEGY_TRACE_HEADER_BYTES = 240 };

#define SEGY_FOOT 0.3048 /* metres */

enum { /* in the file's header */
       BINARY_TRACES_PER_GATHER = 3213,
       BINARY_DT = 3217,
       BINARY_NS = 3221,
       BINARY_FORMAT = 3225,
       BINARY_UNITS = 3255,
       BINARY_LONG_NS = 3269,
       BINARY_EXACT_DT = 3273,
       BINARY_BYTE_ORDER = 3297,
       BINARY_REVISION = 3501,
       BINARY_FIXED_LENGTH = 3503,
       BINARY_TEXT_COUNT = 3505,
       BINARY_EXTENSION_COUNT = 3507,
       BINARY_TRACE_COUNT = 3513,
       BINARY_FIRST_TRACE = 3521,
       BINARY_TRAILER_COUNT = 3529
};

enum { /* in a trace's header, under SU's names */
       TRACE_TRACL = 1,
       TRACE_TRACR = 5,
       TRACE_FLDR = 9,
       TRACE_TRACF = 13,
       TRACE_CDP = 21,
       TRACE_TRID = 29,
       TRACE_OFFSET = 37,
       TRACE_GELEV = 41,
       TRACE_SELEV = 45,
       TRACE_SDEPTH = 49,
       TRACE_GWDEP = 65,
       TRACE_SCALEL = 69,
       TRACE_SCALCO = 71,
       TRACE_SX = 73,
       TRACE_SY = 77,
       TRACE_GX = 81,
       TRACE_GY = 85,
       TRACE_COUNIT = 89,
       TRACE_DELRT = 109,
       TRACE_NS = 115,
       TRACE_DT = 117,
       TRACE_TRWF = 169,
       /* From here on the two formats differ. */
       SEGY_CDPX = 181,
       SEGY_CDPY = 185,
       SEGY_INLINE = 189,
       SEGY_CROSSLINE = 193,
       SEGY_TIME_SCALAR = 215,
       SU_D1 = 181,
       SU_F1 = 185,
       SU_D2 = 189,
       SU_F2 = 193
};

typedef struct {
    const char *bytes;
    bool big_endian;
} segy_record;

static inline int64_t segy_signed(segy_record record, int position, int size) {
    return tlrs_load_signed(record.bytes + position - 1, size, record.big_endian);
}

static inline int64_t segy_unsigned16(segy_record record, int position) {
    return (int64_t)tlrs_load_unsigned(record.bytes + position - 1, 2, record.big_endian);
}

static inline double segy_real(segy_record record, int position, int size) {
    double value;
    tlrs_decode_numbers((tlrs_number_format){TLRS_IEEE, size, record.big_endian},
                        record.bytes + position - 1, 1, &value);
    return value;
}

/* Reads one of SU's d1, f1, d2 and f2. SEG-Y's integers often linger in those bytes and read as
 * extreme floats, which count as unset. A value within rounding of whole millionths becomes so. */
static inline double su_axis_value(segy_record record, int position) {
    const double value = segy_real(record, position, 4), tidy = round(value * 1e6) / 1e6;
    if (!(fabs(value) > 1e-10 && fabs(value) < 1e9)) return 0;
    return fabs(tidy - value) < 1e-7 * fabs(value) ? tidy : value;
}

#endif
