/* The units that files name, and their sizes in metres, seconds, hertz and degrees. */
#ifndef TLRS_IO_UNITS_H
#define TLRS_IO_UNITS_H

typedef enum {
    TLRS_AMPLITUDE, /* It may have any unit, which is never converted. */
    TLRS_LENGTH,
    TLRS_DEPTH, /* A length along an axis that points down. */
    TLRS_LENGTH_OR_AREA,
    TLRS_TIME,
    TLRS_FREQUENCY,
    TLRS_VELOCITY,
    TLRS_SLOWNESS,
    TLRS_ANGLE
} tlrs_quantity;

/* Returns the size of a unit such as "ftUS", "km s-1" or "feet per second" in our own unit of that
 * quantity, or 0 if it is no such unit. The text need not be terminated. */
double tlrs_unit_size(tlrs_quantity quantity, const char *text, int length);

/* Returns our own unit's name, for messages. */
const char *tlrs_unit_name(tlrs_quantity quantity);

#endif
