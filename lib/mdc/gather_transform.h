/* Between a host program's gathers [gather][trace][time] and a spectrum. The traces are transformed
 * where they lie, so that only the kernel's bins are turned into columns. A bin may differ from the
 * plain DFT's by a factor, which the way back undoes. */
#ifndef TLRS_MDC_GATHER_TRANSFORM_H
#define TLRS_MDC_GATHER_TRANSFORM_H

#include "backend/fft.h"
#include "backend/trace_fft.h"
#include "core/survey.h"

/* The owner sets the first eight members. Its address must not change. */
typedef struct {
    tlrs_device *device;
    const tlrs_survey *survey; /* with the spectrum's bins */
    int64_t traces, samples, width;
    bool in_reach; /* The gathers are in the device's memory, and the first is aligned. */
    /* The way back multiplies by this, and lacks 1 / nfft. It is set to 1 if that takes a pass. */
    double gain;
    double accuracy; /* the relative error that may be traded for speed */

    tlrs_fft tensor; /* If it can convert gathers, it does all of the work. */
    tlrs_trace_fft fft;
    float *tables[2]; /* of the matrix transform, there and back; NULL for the FFT */
    int64_t pitch;    /* of a trace's bins, in floats */
    float *bins;      /* [gather][trace][pitch] */
    float *staging;   /* one gather; NULL where the caller's serve as they are */
} tlrs_gather_transform;

tlrs_status tlrs_gather_transform_make(tlrs_pool *pool, tlrs_gather_transform *self,
                                       tlrs_error *err);

/* Both take `count` gathers, as the first columns of the spectrum. */
void tlrs_gathers_to_spectrum(const tlrs_gather_transform *self, int64_t count,
                              const float *gathers, float *spectrum);
void tlrs_gathers_from_spectrum(const tlrs_gather_transform *self, int64_t count, float *spectrum,
                                float *gathers);

#endif
