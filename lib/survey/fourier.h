/* Transforms of single traces, in double precision, with a buffer for each thread. */
#ifndef TLRS_SURVEY_FOURIER_H
#define TLRS_SURVEY_FOURIER_H

#include "core/numeric.h"
#include "core/pool.h"

typedef struct {
    int64_t length;
    int threads; /* the most that may use it at once */
    tlrs_c64 *buffers;
    void *forward, *backward;
} tlrs_fourier;

/* The smallest power of two that is at least `least`, and at least 16. */
int64_t tlrs_fourier_length(int64_t least);

/* Of length tlrs_fourier_length(least). Not thread-safe. */
tlrs_status tlrs_fourier_make(tlrs_pool *pool, int64_t least, tlrs_fourier *fourier,
                              tlrs_error *err);

/* The calling thread's buffer, zeroed. */
tlrs_c64 *tlrs_fourier_buffer(const tlrs_fourier *fourier);

/* The plain DFT of a real trace, padded with zeros, in the calling thread's buffer. */
tlrs_c64 *tlrs_fourier_spectrum(const tlrs_fourier *fourier, const float *trace, int64_t count);

/* Turns bins 0 to length / 2 of a buffer into the analytic signal, whose real part is the inverse
 * DFT and whose magnitude is the envelope. */
void tlrs_fourier_analytic(const tlrs_fourier *fourier, tlrs_c64 *buffer);

#endif
