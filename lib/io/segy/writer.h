/* Writes big-endian SEG-Y with IEEE floats, or SU in this machine's byte order. */
#ifndef TLRS_IO_SEGY_WRITER_H
#define TLRS_IO_SEGY_WRITER_H

#include "core/context.h"
#include "io/segy/segy.h"

typedef struct {
    bool is_su;
    bool in_depth; /* samples are metres apart, not seconds */
    int64_t sample_count, traces_per_gather;
    double start, step;
    double trace_start, trace_step; /* x of an image's columns, for SU; may be 0 */
    double largest_xy, largest_z;   /* in size, so that the scalars can be chosen */
} tlrs_segy_plan;

typedef struct tlrs_segy_writer tlrs_segy_writer;

/* Unless committed, the file vanishes with the pool. */
tlrs_status tlrs_segy_writer_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                                    const tlrs_segy_plan *plan, tlrs_segy_writer **created,
                                    tlrs_error *err);

/* Appends scale * samples as trace `trace` of gather `gather`, both counted from 0. */
tlrs_status tlrs_segy_writer_append(tlrs_segy_writer *writer, int64_t gather, int64_t trace,
                                    const double source[3], const double receiver[3],
                                    const float *samples, double scale, tlrs_error *err);

tlrs_status tlrs_segy_writer_commit(tlrs_segy_writer *writer, tlrs_error *err);

#endif
