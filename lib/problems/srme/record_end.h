/* Deconvolving a late wavelet moves the traces earlier, and leaves the end of the record empty.
 * Multiples are still predicted there, and subtracting them would put them into the result. */
#ifndef TLRS_PROBLEMS_SRME_RECORD_END_H
#define TLRS_PROBLEMS_SRME_RECORD_END_H

#include "operator/window.h"
#include "problems/srme/matching.h"

/* The samples at the end, at most a quarter, in which the data lack the predicted multiples. */
int64_t tlrs_empty_samples(const tlrs_matching *matching, const tlrs_short_filter *filter);

/* Sets a window, on the recorded times, that closes where those samples begin. It takes as long to
 * close as they last, since the record was fading before it was empty. */
void tlrs_fade_before_end(tlrs_window *window, int64_t empty);

#endif
