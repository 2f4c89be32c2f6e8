/* Input files that last until the end of a test. Each function returns the path. */
#ifndef TESTS_INPUT_FILES_H
#define TESTS_INPUT_FILES_H

#include "io/hdf5/gathers.h"
#include "io/text/grid.h"

const char *input_text(const char *text);

/* One gather at the origin. `traveltime` may be NULL. */
const char *input_gather(const tlrs_stations *traces, double dt, double start_time,
                         int64_t sample_count, const float *samples, const float *traveltime);

const char *input_model(const tlrs_grid *grid, double (*velocity)(const double xyz[3]));

#endif
