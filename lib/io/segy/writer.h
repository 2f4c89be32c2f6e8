/* Writes SEG-Y or SU, with IEEE floats. */
#ifndef TLRS_IO_SEGY_WRITER_H
#define TLRS_IO_SEGY_WRITER_H

#include "core/context.h"
#include "io/segy/segy.h"

typedef struct {
    bool is_su;
    tlrs_endian endian; /* By default SEG-Y is big-endian, and SU has this machine's order. */
    bool in_depth;      /* The samples are metres apart, not seconds. */
    int64_t sample_count, traces_per_gather;
    double start, step;
    double trace_start, trace_step; /* These are SU's f2 and d2, and may be 0. */
    double largest_xy, largest_z;   /* The scalars are chosen so that these fit. */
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
