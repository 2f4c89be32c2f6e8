/* Reads an image a box at a time, so that it need not fit in memory. Not collective. */
#ifndef TLRS_IO_HDF5_IMAGE_READER_H
#define TLRS_IO_HDF5_IMAGE_READER_H

#include "core/context.h"
#include "io/text/grid.h"

typedef struct tlrs_image_reader tlrs_image_reader;

/* `text` is FILE or FILE:/name, and the file has /x, /y and /z. Every axis of *grid rises, though
 * not always evenly; one that falls in the file is reversed. */
tlrs_status tlrs_image_reader_open(tlrs_pool *pool, const tlrs_context *context, const char *text,
                                   tlrs_grid *grid, tlrs_image_reader **reader, tlrs_error *err);

/* Fills values[x][y][z] for a box of the grid. NaN and Inf are TLRS_EDATA. */
tlrs_status tlrs_image_reader_read(tlrs_image_reader *reader, const tlrs_span box[3], float *values,
                                   tlrs_error *err);

#endif
