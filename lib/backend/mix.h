/* Windows, time reversals and sums of blocks in time, all in one pass. */
#ifndef TLRS_BACKEND_MIX_H
#define TLRS_BACKEND_MIX_H

#include "backend/pulse.h"

#include <stdbool.h>
#include <stddef.h>

enum { TLRS_MOST_TERMS = 3 };

/* A block of right-hand sides is values[sample][trace][pitch], and counts as zero outside its
 * samples. The samples of a spectrum are the real and imaginary parts of its slices in turn. */
typedef struct {
    float *values;
    tlrs_span samples;
    int64_t pitch;
    bool is_spectrum;
} tlrs_block;

/* (gain + window_gain W(t)) of(t), or of(-t) if reversed. A list of them ends with no values. */
typedef struct {
    tlrs_block of;
    float gain, window_gain;
    bool reversed;
} tlrs_term;

/* The tables are [trace][column], in samples. Without edges, no term may have a window_gain. */
typedef struct {
    const float *edge;   /* The window has closed this far from its centre. */
    const float *centre; /* NULL stands for t = 0. */
    float steepness;     /* 1 / taper */
} tlrs_window_tables;

/* A term may be the output itself, unless it is reversed. */
typedef struct {
    int64_t traces, width;
    tlrs_window_tables window;
    tlrs_block out;
    tlrs_term terms[TLRS_MOST_TERMS];
    const float *trace_weight; /* multiplies the sum; may be NULL */
    bool from_centre; /* gives 0 before the sample nearest the window's centre, if it has one */
} tlrs_mix;

/* sin(x) for |x| <= pi / 2, by a series that vectorises and is good to 2e-7. */
TLRS_INLINE float tlrs_small_sine(float x) {
    const float xx = x * x;
    return x * (1 + xx * (-1.0F / 6 +
                          xx * (1.0F / 120 + xx * (-1.0F / 5040 + xx * (1.0F / 362880 -
                                                                        xx * (1.0F / 39916800))))));
}

/* sin^2(pi u / 2) between 0 and 1. */
TLRS_INLINE float tlrs_window_at(float edge, float steepness, float lag) {
    const float u = (edge - lag) * steepness, sine = tlrs_small_sine(3.14159265F * ((u < 0   ? 0
                                                                                     : u > 1 ? 1
                                                                                             : u) -
                                                                                    0.5F));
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

#endif
