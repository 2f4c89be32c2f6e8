#include "survey/import/components.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    int count;
    char text[64 * TLRS_MOST_CODES];
} code_list;

void tlrs_code_census_add(tlrs_code_census *census, int code) {
    if (code == 0) code = 1;
    int i = 0;
    while (i < census->count && census->codes[i].code != code) i++;
    if (i == TLRS_MOST_CODES) return;
    if (i == census->count) census->codes[census->count++].code = code;
    census->codes[i].traces++;
}

bool tlrs_code_is_taken(int code, int64_t wanted) {
    return wanted ? (code ? code : 1) == wanted : tlrs_trace_kind_of(code) == TLRS_TRACE_SEISMIC;
}

int tlrs_code_census_fallback(const tlrs_code_census *census) {
    int found = 0;
    for (int i = 0; i < census->count; i++) {
        const tlrs_trace_kind kind = tlrs_trace_kind_of(census->codes[i].code);
        if (kind == TLRS_TRACE_SEISMIC || (kind == TLRS_TRACE_OTHER && found)) return 0;
        if (kind == TLRS_TRACE_OTHER) found = census->codes[i].code;
    }
    return found;
}

static void append(code_list *list, int code, int64_t traces) {
    const size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s%" PRId64 " of trid %d (%s)",
             list->count++ ? ", " : "", traces, code, tlrs_trace_code_name(code));
}

tlrs_status tlrs_code_census_report(const tlrs_code_census *census, const tlrs_context *context,
                                    const tlrs_trace_set *set, int64_t wanted, int64_t taken,
                                    bool strict, tlrs_error *err) {
    code_list all = {0}, components = {0}, left_out = {0};
    for (int i = 0; i < census->count; i++) {
        const int code = census->codes[i].code;
        const tlrs_trace_kind kind = tlrs_trace_kind_of(code);
        append(&all, code, census->codes[i].traces);
        if (tlrs_code_is_taken(code, wanted))
            append(&components, code, census->codes[i].traces);
        else if (kind != TLRS_TRACE_DEAD && kind != TLRS_TRACE_DUMMY)
            append(&left_out, code, census->codes[i].traces);
    }
    if (taken == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: none of the %" PRId64 " traces is live and %s: there are %s; pick a "
                         "code with {trace-id}, or ignore them with {header} trid=0",
                         set->name, set->trace_count, wanted ? "of the code given" : "seismic",
                         all.text);
    if (components.count > 1) {
        tlrs_error_set(err, TLRS_EDATA,
                       "%s: holds several components, which are never mixed: %s; pick one with "
                       "{trace-id}, or give {header} trid=0 if the codes mean nothing",
                       set->name, components.text);
        if (strict) return TLRS_EDATA;
        tlrs_warn(context, "%s", err->text);
    }
    if (left_out.count) tlrs_note(context, "leaving out other traces: %s", left_out.text);
    return TLRS_OK;
}
