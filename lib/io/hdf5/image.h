/* Images and velocity models: real [x][y][z] fields on a grid. Not collective. */
#ifndef TLRS_IO_HDF5_IMAGE_H
#define TLRS_IO_HDF5_IMAGE_H

#include "core/context.h"
#include "io/parameters.h"
#include "io/text/grid.h"

typedef struct {
    tlrs_grid grid; /* every axis rises, not always evenly */
    float *values;  /* by linear index; finite */
} tlrs_image;

/* `text` is FILE or FILE:/name. An axis that falls in the file is turned round. */
tlrs_status tlrs_image_read(tlrs_pool *pool, const char *text, tlrs_image *image, tlrs_error *err);

/* The same, and refuses a velocity that is not above 0 or that seems to be in km/s. */
tlrs_status tlrs_velocity_model_read(tlrs_pool *pool, const char *text, tlrs_image *model,
                                     tlrs_error *err);

/* Whether a file is HDF5 with /x, /y and /z. */
bool tlrs_is_image(const char *text);

typedef struct tlrs_image_writer tlrs_image_writer;

/* Writes the axes. Unless committed, the file vanishes with the pool. */
tlrs_status tlrs_image_writer_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                                     const tlrs_grid *grid, tlrs_image_writer **writer,
                                     tlrs_error *err);

/* Adds a field of floats, zero until written. `name` has no slash and must outlive the writer;
 * `units` may be NULL. */
tlrs_status tlrs_image_writer_add(tlrs_image_writer *writer, const char *name,
                                  const char *description, const char *units, tlrs_error *err);

/* Sets `count` points, given by linear index in any order. A value that is not finite as stored
 * is TLRS_ENUMERIC. */
tlrs_status tlrs_image_writer_write(tlrs_image_writer *writer, const char *name,
                                    const int64_t *points, const double *values, int64_t count,
                                    tlrs_error *err);

/* Sets every depth at one x and y, which `column` gives as i * count[1] + j. */
tlrs_status tlrs_image_writer_column(tlrs_image_writer *writer, const char *name, int64_t column,
                                     const float *values, tlrs_error *err);

tlrs_status tlrs_image_writer_record(tlrs_image_writer *writer, const tlrs_parameter *parameters,
                                     tlrs_error *err);

tlrs_status tlrs_image_writer_commit(tlrs_image_writer *writer, tlrs_error *err);

#endif
