/* Moves each recorded trace to its pair of stations, and averages those that meet. */
#ifndef TLRS_SURVEY_REGULAR_BINNING_H
#define TLRS_SURVEY_REGULAR_BINNING_H

#include "survey/regular/pair_table.h"

/* Fills a table that stores the recorded pairs. It changes the velocity that `moveout` uses. */
tlrs_status tlrs_bin_traces(const tlrs_assembly *assembly, const tlrs_trace_target *axis,
                            tlrs_moveout *moveout, const tlrs_pair_table *table,
                            tlrs_regular_summary *summary, tlrs_error *err);

#endif
