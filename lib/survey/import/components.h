/* Counts the traces of each trid, so that an import takes one component and nothing else. */
#ifndef TLRS_SURVEY_IMPORT_COMPONENTS_H
#define TLRS_SURVEY_IMPORT_COMPONENTS_H

#include "io/segy/trace_code.h"
#include "io/segy/traces.h"

enum { TLRS_MOST_CODES = 12 };

/* A zeroed census is empty. Codes 0 and 1 count as one, and codes beyond the first few as none. */
typedef struct {
    int count;
    struct {
        int code;
        int64_t traces;
    } codes[TLRS_MOST_CODES];
} tlrs_code_census;

void tlrs_code_census_add(tlrs_code_census *census, int code);

/* Tests whether a trace is imported. `wanted` is a code, or 0 for any seismic one. */
bool tlrs_code_is_taken(int code, int64_t wanted);

/* Files of signatures or the like hold no seismic traces. If all their live traces have one code,
 * this gives it; otherwise it gives 0. */
int tlrs_code_census_fallback(const tlrs_code_census *census);

/* Says which traces are left out. It is TLRS_EDATA if none is taken, or if several components are
 * and the caller is `strict`. */
tlrs_status tlrs_code_census_report(const tlrs_code_census *census, const tlrs_context *context,
                                    const tlrs_trace_set *set, int64_t wanted, int64_t taken,
                                    bool strict, tlrs_error *err);

#endif
