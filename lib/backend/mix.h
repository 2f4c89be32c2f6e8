/* Windows, time reversals and sums of blocks in time, all in one pass. GPU code may include this.
 */
#ifndef TLRS_BACKEND_MIX_H
#define TLRS_BACKEND_MIX_H

#include "backend/device.h"
#include "backend/pulse.h"

enum { TLRS_MOST_TERMS = 3 };

/* values[sample][trace][pitch], which counts as zero outside its samples. */
typedef struct {
    float *values;
    tlrs_span samples;
    int64_t pitch;
} tlrs_block;

/* (gain + window_gain W(t)) of(t), or of(-t) if reversed. A list of them ends with no values. */
typedef struct {
    tlrs_block of;
    float gain, window_gain;
    bool reversed;
} tlrs_term;

typedef struct {
    int64_t traces, width;
    const float *edge; /* [trace][column]: the window has closed this many samples off its centre */
    float steepness;   /* 1 / taper, in samples */
    const float *centre; /* [trace][column], in samples; NULL for t = 0 */
} tlrs_window;

/* A term may be the output itself, unless it is reversed. */
typedef struct {
    tlrs_window window;
    tlrs_block out;
    tlrs_term terms[TLRS_MOST_TERMS];
    const float *trace_weight; /* multiplies the sum; may be NULL */
    bool from_centre; /* gives 0 before the sample nearest the window's centre, which must be set */
} tlrs_mix;

/* sin^2(pi u / 2) between 0 and 1, by a series that vectorises and is good to 1e-7. */
TLRS_INLINE float tlrs_window_at(float edge, float steepness, float lag) {
    const float u = (edge - lag) * steepness,
                x = 3.14159265F * ((u < 0   ? 0
                                    : u > 1 ? 1
                                            : u) -
                                   0.5F),
                xx = x * x;
    const float sine =
        x * (1 + xx * (-1.0F / 6 +
                       xx * (1.0F / 120 +
                             xx * (-1.0F / 5040 + xx * (1.0F / 362880 - xx * (1.0F / 39916800))))));
    return u <= 0 ? 0 : u >= 1 ? 1 : 0.5F + 0.5F * sine;
}

TLRS_INLINE bool tlrs_precedes(float t, float centre) {
    return t + 0.5F < centre;
}

/* The term's row for sample t, or NULL. */
TLRS_INLINE const float *tlrs_term_row(const tlrs_term *term, int64_t traces, int64_t t) {
    const int64_t row = (term->reversed ? -t : t) - term->of.samples.first;
    return term->of.values && row >= 0 && row < term->of.samples.count
               ? term->of.values + row * traces * term->of.pitch
               : NULL;
}

void tlrs_mix_apply(tlrs_device *device, const tlrs_mix *mix);
void tlrs_cuda_mix(tlrs_device *device, const tlrs_mix *mix);

/* out(t)[i] = amplitude[i] * pulse(t - delay[i]), for each of a row's `signals`. All is on the GPU.
 */
void tlrs_cuda_pulses(tlrs_device *device, tlrs_pulse pulse, const float *delay,
                      const float *amplitude, int64_t signals, tlrs_block out);

#endif
