/* What the tests of a reflection response have measured, and what follows from it. */
#ifndef TLRS_PROBLEMS_CHECK_FINDINGS_H
#define TLRS_PROBLEMS_CHECK_FINDINGS_H

#include "core/error.h"

#include <stdbool.h>

/* In the order in which they are best mended. */
typedef enum {
    TLRS_ONE_SIDED,
    TLRS_GAP,
    TLRS_WAVELET,
    TLRS_SURFACE_MULTIPLES,
    TLRS_NOISE,
    TLRS_ALIASING,
    TLRS_SCALE,
    TLRS_FAULT_COUNT
} tlrs_fault;

typedef enum { TLRS_UNTESTED, TLRS_ABSENT, TLRS_FOUND } tlrs_verdict;

typedef struct {
    tlrs_verdict verdicts[TLRS_FAULT_COUNT];
    const char *reasons[TLRS_FAULT_COUNT]; /* for which a test was not made */
    double asymmetry;      /* the share of the energy that the reciprocal traces do not match */
    double gap;            /* metres to the nearest live trace; 0 if the zero offset is live */
    double holes;          /* the share of dead traces within the recorded offsets */
    double spectrum_range; /* in decibels, inside the band */
    double surface_drop;   /* the share of the L1 norm that predicted surface multiples remove */
    double noise;          /* its rms over that of the data */
    double aliased_from;   /* in hertz */
    double singular_value; /* the usual largest one of a slice, at the given scale */
    double scale;          /* that was given */
    double best_scale;     /* at which internal multiples cancel; 0 if that cannot be told */
} tlrs_findings;

static inline void tlrs_judge(tlrs_findings *findings, tlrs_fault fault, bool found) {
    findings->verdicts[fault] = found ? TLRS_FOUND : TLRS_ABSENT;
}

static inline bool tlrs_is_found(const tlrs_findings *findings, tlrs_fault fault) {
    return findings->verdicts[fault] == TLRS_FOUND;
}

const char *tlrs_fault_name(tlrs_fault fault);

/* What was measured, with the remedy if the fault was found; or why it was not tested. */
tlrs_spelled tlrs_findings_describe(const tlrs_findings *findings, tlrs_fault fault);

#endif
