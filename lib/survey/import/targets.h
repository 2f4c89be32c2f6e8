/* The three kinds of output of an import. */
#ifndef TLRS_SURVEY_IMPORT_TARGETS_H
#define TLRS_SURVEY_IMPORT_TARGETS_H

#include "survey/import/assembly.h"

/* `rows` are the stations of the output's rows. */
tlrs_status tlrs_import_slices(tlrs_pool *pool, const tlrs_assembly *assembly,
                               const tlrs_stations *rows, tlrs_import_summary *summary,
                               tlrs_error *err);
tlrs_status tlrs_import_gathers(tlrs_pool *pool, const tlrs_assembly *assembly,
                                const tlrs_stations *rows, tlrs_import_summary *summary,
                                tlrs_error *err);

/* Each trace is the column of depths under one point. The model's grid runs along x and y. */
tlrs_status tlrs_import_model(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_import_job *job, tlrs_trace_reader *reader,
                              tlrs_error *err);

#endif
