/* What an output records about the run that made it. */
#ifndef TLRS_IO_PARAMETERS_H
#define TLRS_IO_PARAMETERS_H

#include <stdbool.h>
#include <stdint.h>

/* The dataset `name`, on an axis of its own or, if `axis` is NULL, on one that the file has. */
typedef struct {
    const char *description, *axis_name;
    int64_t count;
    const double *axis, *values;
    bool is_spectrum; /* The values are complex pairs, on an axis in hertz that may exist. */
} tlrs_curve;

/* A curve, or else an attribute: a text, or else a number. A list of them ends with {0}. */
typedef struct {
    const char *name, *text;
    double number;
    const tlrs_curve *curve;
} tlrs_parameter;

#endif
