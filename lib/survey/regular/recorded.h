/* Reads recorded traces as conditioned spectra. With ghosts, these have had the first of the two
 * steps in deghost.h. */
#ifndef TLRS_SURVEY_REGULAR_RECORDED_H
#define TLRS_SURVEY_REGULAR_RECORDED_H

#include "survey/regular/regular.h"

typedef struct {
    const tlrs_assembly *assembly;
    tlrs_trace_target axis;
    tlrs_conditioner *conditioner;
    int64_t capacity;
    tlrs_trace_header *headers; /* [capacity] */
    tlrs_c32 *spectra;          /* [capacity][bin] */
    double *samples;
    double *damping; /* [bin], where ghosts and a wavelet are both divided out; else NULL */
    int64_t faded;   /* So many samples at the end of a trace are tapered. */
} tlrs_recorded_traces;

tlrs_status tlrs_recorded_traces_make(tlrs_pool *pool, const tlrs_assembly *assembly,
                                      const tlrs_trace_target *axis, tlrs_recorded_traces *recorded,
                                      tlrs_error *err);

/* Fills the headers and the spectra with the listed traces, which ascend. */
tlrs_status tlrs_recorded_traces_read(const tlrs_recorded_traces *recorded, const int64_t *traces,
                                      int64_t count, tlrs_error *err);

#endif
