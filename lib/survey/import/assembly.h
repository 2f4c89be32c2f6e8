/* Builds the output's rows a block at a time, reading only the traces that each block needs. */
#ifndef TLRS_SURVEY_IMPORT_ASSEMBLY_H
#define TLRS_SURVEY_IMPORT_ASSEMBLY_H

#include "survey/import/conditioner.h"
#include "survey/import/trace_index.h"

/* This follows "FILE: trace N" in a refusal. */
#define TLRS_TOO_LARGE                                                                             \
    "has values too large for 4-byte floats; repair it or mark it dead, scale the data with "      \
    "{gain}, or check {floats}"

/* Takes rows as floats [row][column][sample], or as complex values [bin][row][column]. */
typedef tlrs_status tlrs_block_sink(void *state, tlrs_span rows, const float *block,
                                    tlrs_error *err);

typedef struct {
    const tlrs_context *context;
    const tlrs_import_job *job;
    tlrs_trace_reader *reader;
    const tlrs_trace_index *index;
    const int64_t *place;               /* [row]: its position in the output, or -1 */
    int64_t row_count;                  /* of the output */
    const struct tlrs_regular *regular; /* NULL unless the job is regularised */
} tlrs_assembly;

/* Counts the missing and repeated traces from the index alone. Repeats are refused, unless the job
 * stacks them or only inspects. */
tlrs_status tlrs_assembly_count(const tlrs_assembly *assembly, tlrs_import_summary *summary,
                                tlrs_error *err);

/* Counts the traces that reciprocity fills. A trace too large for 4-byte floats is TLRS_EDATA. */
tlrs_status tlrs_assembly_run(const tlrs_assembly *assembly, const tlrs_trace_target *target,
                              tlrs_block_sink *sink, void *state, tlrs_import_summary *summary,
                              tlrs_error *err);

#endif
