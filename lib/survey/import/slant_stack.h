/* Sums shots, each delayed in proportion to its place, into the responses to plane waves:
 *     wave[r, t] = sum_s w[s] shot[s, r, t - delay(s)]
 * The weights w are the shots' lengths or areas, and the earliest station has no delay. */
#ifndef TLRS_SURVEY_IMPORT_SLANT_STACK_H
#define TLRS_SURVEY_IMPORT_SLANT_STACK_H

#include "io/hdf5/gathers.h"
#include "survey/import/assembly.h"

/* Writes a gather for each of the job's slownesses, with /delay. `shots` has the axes of the
 * assembly's gathers. */
tlrs_status tlrs_import_slant_stack(tlrs_pool *pool, const tlrs_assembly *assembly,
                                    const tlrs_gather_axes *shots, tlrs_import_summary *summary,
                                    tlrs_error *err);

#endif
