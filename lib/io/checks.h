/* What every reader demands of values, whatever the format. `name` is the part of the file. */
#ifndef TLRS_IO_CHECKS_H
#define TLRS_IO_CHECKS_H

#include "core/survey.h"

tlrs_status tlrs_check_finite(const double *values, int64_t count, const char *path,
                              const char *name, tlrs_error *err);

/* At least one station, and coordinates that are finite and within the limits. */
tlrs_status tlrs_check_stations(const tlrs_stations *stations, const char *path, const char *name,
                                tlrs_error *err);

/* The position of the first NaN or Inf, or -1. Threaded, and as fast as memory. */
int64_t tlrs_find_non_finite(const float *values, int64_t count);

/* Whether values rise evenly, allowing for single precision. *step is 0 for a single value. */
bool tlrs_even_step(const double *values, int64_t count, double *step);

#endif
