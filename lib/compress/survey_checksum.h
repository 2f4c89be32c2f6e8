/* Tells whether the parts of a kernel were made from the same data. */
#ifndef TLRS_COMPRESS_SURVEY_CHECKSUM_H
#define TLRS_COMPRESS_SURVEY_CHECKSUM_H

#include "compress/survey_plan.h"

/* Gives a checksum, above 0, of the whole band's data, which is the same for every part and for
 * every copy of the inputs. Up to 512 MiB it covers every value. Beyond that it covers at least two
 * whole slices, which show any edited trace, and some bytes of every slice, which show an edited
 * frequency. `dense` is scratch for one slice. */
tlrs_status tlrs_survey_checksum(const tlrs_survey_plan *plan, tlrs_c32 *dense, int64_t *checksum,
                                 tlrs_error *err);

#endif
