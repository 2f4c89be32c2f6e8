/* Collects the doubts about trace headers during a pass over them, and reports each once. */
#ifndef TLRS_SURVEY_IMPORT_HEADER_AUDIT_H
#define TLRS_SURVEY_IMPORT_HEADER_AUDIT_H

#include "io/segy/traces.h"

/* A zeroed audit is empty. */
typedef struct {
    struct {
        int64_t count, first_trace;
        double value;
    } suspects[TLRS_SUSPECT_FIELDS];
    int64_t weighted;  /* These traces have a weighting factor. */
    int64_t compared;  /* These have both an offset and a distance between their stations. */
    int64_t differing; /* In these the two disagree, and the sums below run over them. */
    int64_t first_differing;
    double log_ratio_sum, log_ratio_square_sum;
    double largest_offset, largest_xy[2];
} tlrs_header_audit;

void tlrs_header_audit_add(tlrs_header_audit *audit, int64_t trace,
                           const tlrs_trace_header *header);

/* Warns of each doubt. If `strict`, an illegal scalco that the offsets contradict is TLRS_EDATA. */
tlrs_status tlrs_header_audit_report(const tlrs_header_audit *audit, const tlrs_context *context,
                                     const tlrs_trace_reader *reader, bool strict, tlrs_error *err);

/* Warns of coordinates that seem to be degrees, though no header says so. If `strict`, they are
 * TLRS_EDATA. */
tlrs_status tlrs_header_audit_check_degrees(const tlrs_header_audit *audit,
                                            const tlrs_context *context, const tlrs_trace_set *set,
                                            bool strict, tlrs_error *err);

#endif
