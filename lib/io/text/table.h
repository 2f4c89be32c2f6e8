/* Text tables of numbers, as people and spreadsheets save them. docs/files.md has the rules. */
#ifndef TLRS_IO_TEXT_TABLE_H
#define TLRS_IO_TEXT_TABLE_H

#include "core/survey.h"

/* One "x y z" a line, or the columns that a header gives those names. `path` may be a pipe. */
tlrs_status tlrs_points_read(tlrs_pool *pool, const char *path, tlrs_stations *points,
                             tlrs_error *err);

/* A time and a velocity a line, as (*values)[count][2]. */
tlrs_status tlrs_pairs_read(tlrs_pool *pool, const char *path, double **values, int64_t *count,
                            tlrs_error *err);

/* One number a line. */
tlrs_status tlrs_column_read(tlrs_pool *pool, const char *path, double **values, int64_t *count,
                             tlrs_error *err);

#endif
