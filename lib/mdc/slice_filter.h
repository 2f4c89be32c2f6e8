/* A filter in time, applied to a spectrum as one complex factor for each slice. */
#ifndef TLRS_MDC_SLICE_FILTER_H
#define TLRS_MDC_SLICE_FILTER_H

#include "backend/packed.h"

typedef struct {
    const tlrs_c32 *factors; /* on the host, for each of the packed slices */
    bool conjugate;
    float *spectrum; /* [slice][real, imaginary][trace][pitch], from the first column to filter */
    int64_t traces, width, pitch;
    float *spare; /* on the device, [trace][width] */
} tlrs_filter_pass;

/* Works in place. At a real bin only a factor's real part counts. */
void tlrs_filter_slices(const tlrs_packed *packed, tlrs_filter_pass pass);

#endif
