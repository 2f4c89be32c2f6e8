#include "survey/import/header_audit.h"

#include "core/neighbours.h"

#include <inttypes.h>

static const double LEAST_WRONG_FACTOR = 2.5; /* Some writers store half the offset. */

static void compare_offset(tlrs_header_audit *audit, int64_t trace,
                           const tlrs_trace_header *header) {
    const double *source = header->source, *receiver = header->receiver;
    const double distance = hypot(source[0] - receiver[0], source[1] - receiver[1]);
    const double offset = fabs(header->offset);
    audit->largest_offset = fmax(audit->largest_offset, distance);
    for (int k = 0; k < 2; k++) audit->largest_xy[k] = fmax(audit->largest_xy[k], fabs(source[k]));
    if (distance == 0 || !(offset > 2)) return;
    audit->compared++;
    /* In a well or on the seabed, the offset may include the difference in depth. */
    if (distance < LEAST_WRONG_FACTOR * offset && LEAST_WRONG_FACTOR * distance > offset) return;
    if (fabs(tlrs_distance(source, receiver) - offset) < 1) return;
    if (audit->differing++ == 0) audit->first_differing = trace;
    const double log_ratio = log(distance / offset);
    audit->log_ratio_sum += log_ratio;
    audit->log_ratio_square_sum += log_ratio * log_ratio;
}

void tlrs_header_audit_add(tlrs_header_audit *audit, int64_t trace,
                           const tlrs_trace_header *header) {
    for (int field = 0; field < TLRS_SUSPECT_FIELDS; field++) {
        if (header->suspect[field] == 0 || audit->suspects[field].count++) continue;
        audit->suspects[field].first_trace = trace;
        audit->suspects[field].value = header->suspect[field];
    }
    audit->weighted += header->weight != 1;
    compare_offset(audit, trace, header);
}

/* A wrong scalar or unit makes the distances one multiple of the offsets. Offsets with another
 * meaning, such as inline ones, differ by factors that vary. Gives 1 if there is no such multiple.
 */
static double distance_over_offset(const tlrs_header_audit *audit) {
    if (audit->differing == 0 || 10 * audit->differing < audit->compared) return 1;
    const double mean = audit->log_ratio_sum / (double)audit->differing;
    const double variance = audit->log_ratio_square_sum / (double)audit->differing - mean * mean;
    return variance < 0.1 * 0.1 ? exp(mean) : 1;
}

tlrs_status tlrs_header_audit_report(const tlrs_header_audit *audit, const tlrs_context *context,
                                     const tlrs_trace_reader *reader, bool strict,
                                     tlrs_error *err) {
    static const struct {
        const char *field, *consequence;
    } doubts[TLRS_SUSPECT_FIELDS] = {
        [TLRS_SUSPECT_SCALCO] = {"scalco", "SEG-Y allows only powers of ten there; it is applied, "
                                           "unless {coordinate-scale} is given"},
        [TLRS_SUSPECT_SCALEL] = {"scalel", "SEG-Y allows only powers of ten there; it is applied, "
                                           "unless {header} scalel=0 is given"},
        [TLRS_SUSPECT_TIME_SCALAR] = {"the time scalar", "SEG-Y allows only powers of ten there; "
                                                         "delrt is taken as it stands"},
        [TLRS_SUSPECT_TRWF] = {"trwf", "no recorder has such a weighting factor, so it is ignored; "
                                       "{header} trwf=0 ignores them all"},
        [TLRS_SUSPECT_F1] = {"f1", "delrt gives another start, and is used; {ignore-delay} and "
                                   "{shift} set the true one"},
        [TLRS_SUSPECT_GELEV] = {"gelev", "that is also the water depth, yet it puts the receiver "
                                         "above the datum; give {header} gdepth=41 for a depth"}};
    const double ratio = distance_over_offset(audit);
    if (ratio != 1) {
        int64_t trace = audit->first_differing;
        const char *path = tlrs_trace_reader_locate(reader, &trace);
        const bool illegal = audit->suspects[TLRS_SUSPECT_SCALCO].count > 0;
        tlrs_error_set(err, TLRS_EDATA,
                       "%s: the coordinates of trace %" PRId64 ", and of %" PRId64
                       " more, give distances %.3g times their offset field%s; give the true "
                       "{coordinate-scale} or {units}, or {header} offset=0 if that is wrong",
                       path, trace, audit->differing - 1, ratio,
                       illegal ? ", and scalco is no power of ten" : "");
        if (strict && illegal) return TLRS_EDATA;
        tlrs_warn(context, "%s", err->text);
    }
    for (int field = 0; field < TLRS_SUSPECT_FIELDS; field++) {
        if (audit->suspects[field].count == 0) continue;
        int64_t trace = audit->suspects[field].first_trace;
        const char *path = tlrs_trace_reader_locate(reader, &trace);
        tlrs_warn(context, "%s: %s is %g in trace %" PRId64 ", the first of %" PRId64 " such: %s",
                  path, doubts[field].field, audit->suspects[field].value, trace,
                  audit->suspects[field].count, tlrs_spell(doubts[field].consequence).text);
    }
    if (audit->weighted)
        tlrs_note(context, "multiplying %" PRId64 " traces of integers by 2^-trwf",
                  audit->weighted);
    return TLRS_OK;
}

/* A model in a laboratory is as small, but is sampled far more finely. */
tlrs_status tlrs_header_audit_check_degrees(const tlrs_header_audit *audit,
                                            const tlrs_context *context, const tlrs_trace_set *set,
                                            bool strict, tlrs_error *err) {
    const double *largest = audit->largest_xy, offset = audit->largest_offset;
    if (!(offset > 0 && offset < 0.5 && largest[0] <= 360 && largest[1] <= 90 &&
          fmin(largest[0], largest[1]) > 0 && set->dt >= 2.5e-4))
        return TLRS_OK;
    tlrs_error_set(err, TLRS_EDATA,
                   "%s: its largest offset is %.3g, so its coordinates seem to be "
                   "degrees; " TLRS_HOW_TO_PROJECT ", or give the true {coordinate-scale}",
                   set->name, offset);
    if (strict) return TLRS_EDATA;
    tlrs_warn(context, "%s", err->text);
    return TLRS_OK;
}
