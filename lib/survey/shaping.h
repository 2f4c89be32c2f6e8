/* A zero-phase band-pass and wavelet, for traces on their way out. */
#ifndef TLRS_SURVEY_SHAPING_H
#define TLRS_SURVEY_SHAPING_H

#include "io/export.h"

/* `band` is "F1,F2,F3,F4" in hertz: the gain rises from F1 to F2 and falls from F3 to F4, as a
 * squared sine. `wavelet` is ricker:HZ or a file, and a spike of unit area becomes it. Either may
 * be NULL; if both are, so is filter->prepare. The texts must outlive the filter. */
tlrs_status tlrs_shaping_make(tlrs_pool *pool, const char *band, const char *wavelet,
                              tlrs_trace_filter *filter, tlrs_error *err);

#endif
