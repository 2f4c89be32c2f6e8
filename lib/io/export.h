/* Turns gathers or an image into SEG-Y, SU or PNG, by the output's extension. Not collective. */
#ifndef TLRS_IO_EXPORT_H
#define TLRS_IO_EXPORT_H

#include "io/hdf5/gathers.h"
#include "io/segy/segy.h"

/* What is done to each gather before it is written. `prepare` is called once, and is NULL if there
 * is nothing to do. `apply` gets a gather as *scale times samples[trace][time]. */
typedef struct {
    void *state;
    tlrs_status (*prepare)(void *state, tlrs_pool *pool, const char *file,
                           const tlrs_gather_axes *axes, tlrs_error *err);
    void (*apply)(const void *state, float *samples, double *scale);
} tlrs_trace_filter;

typedef struct {
    const char *input; /* FILE or FILE:/name */
    const char *output;
    const char *gathers; /* NULL means all, or in a picture the middle one. */
    double x, y;         /* One may place a picture's section through an image. NaN is unset. */
    double percentile;
    tlrs_endian endian;
    tlrs_trace_filter filter;
} tlrs_export_job;

typedef struct {
    int64_t traces;
    double clip; /* of a picture */
} tlrs_export_summary;

tlrs_status tlrs_export(const tlrs_context *context, const tlrs_export_job *job,
                        tlrs_export_summary *summary, tlrs_error *err);

#endif
