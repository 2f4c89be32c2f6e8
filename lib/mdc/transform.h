/* Between time and frequency, across the ranks.
 *
 * In time a rank holds its share of the traces, [sample][trace][column]; in frequency it holds
 * its slices of all traces. The transform is orthonormal on the stored bins, so norms carry over
 * and each direction is the other's transpose. */
#ifndef TLRS_MDC_TRANSFORM_H
#define TLRS_MDC_TRANSFORM_H

#include "backend/fft.h"
#include "mdc/zigzag.h"

typedef enum {
    TLRS_TRANSFORM_CHEAPEST,
    TLRS_TRANSFORM_FFT,
    TLRS_TRANSFORM_MATRIX
} tlrs_transform_method;

typedef struct {
    tlrs_device *device;
    const tlrs_ranks *ranks;
    const tlrs_survey *survey;
    const tlrs_assignment *assignment;
    int64_t traces, width;
    int64_t most_samples, usual_samples; /* of a span */
    double accuracy;                     /* relative error that may be traded for speed */
    tlrs_transform_method method;
} tlrs_transform_shape;

typedef struct tlrs_transform tlrs_transform;

/* What multiplies a bin of the plain DFT. */
double tlrs_transform_gain(const tlrs_sampling *sampling, int64_t bin);
tlrs_fft_bin tlrs_transform_bin(const tlrs_sampling *sampling, int64_t bin);

/* Not collective. */
tlrs_status tlrs_transform_make(tlrs_pool *pool, const tlrs_transform_shape *shape,
                                tlrs_transform **transform, tlrs_error *err);

/* Both are collective. Sample 0 is t = 0, on a circular axis. */
void tlrs_transform_to_spectrum(const tlrs_transform *transform, tlrs_span samples,
                                const float *time, float *spectrum);
void tlrs_transform_to_time(const tlrs_transform *transform, tlrs_span samples,
                            const float *spectrum, float *time);

/* Prepares for the next function, where the device has such a pass and the rank is alone. */
tlrs_status tlrs_transform_add_window(tlrs_pool *pool, tlrs_transform *transform, tlrs_error *err);

/* False, with nothing done, if the pass cannot be made at once. */
bool tlrs_transform_window(const tlrs_transform *transform, const tlrs_window_pass *pass);

#endif
