/* The pressure from a volume-injection-rate source with a given wavelet. A plane is the point
 * source of one dimension. */
#ifndef TLRS_SURVEY_POINT_SOURCE_H
#define TLRS_SURVEY_POINT_SOURCE_H

#include "survey/direct_arrival.h"
#include "survey/fourier.h"

typedef struct {
    const tlrs_wavelet *wavelet;
    int dimensions;
    tlrs_pulse pulse; /* the waveform far from the source: in 2-D, only for its reach */
    double pulse_scale;
    tlrs_fourier fourier; /* 2-D only; as long as the pulse */
} tlrs_point_source;

tlrs_status tlrs_point_source_make(tlrs_pool *pool, const tlrs_wavelet *wavelet, int dimensions,
                                   tlrs_point_source *source, tlrs_error *err);

/* Completes an arrival that has its position, its traveltimes, and the taper in `amplitude`. A
 * station at the point itself, where the pressure is infinite, gets none. A plane's arrival is
 * the wavelet itself. Thread-safe. */
void tlrs_point_source_describe(const tlrs_point_source *source, const tlrs_stations *stations,
                                tlrs_arrival *arrival);

/* The last part of that: sets the scale and the samples. */
void tlrs_point_source_bound(const tlrs_point_source *source, tlrs_time_summary times,
                             tlrs_arrival *arrival);

/* As tlrs_arrivals_samples, into zeroed memory. */
void tlrs_point_source_samples(const tlrs_point_source *source, const tlrs_arrival *arrival,
                               tlrs_span stations, tlrs_span samples, float *out);

#endif
