/* The search for the first minimum of a norm over the scale of R. */
#ifndef TLRS_PROBLEMS_MARCHENKO_SCALE_SEARCH_H
#define TLRS_PROBLEMS_MARCHENKO_SCALE_SEARCH_H

#include "problems/marchenko/aliasing.h"

enum { TLRS_MOST_SCANNED = 64 };

/* A scan uses GMRES, whatever the solver of the job. */
static inline tlrs_solver_settings tlrs_scan_settings(double stop) {
    return (tlrs_solver_settings){.method = TLRS_GMRES, .iterations = 30, .stop = stop};
}

typedef struct {
    int64_t count;
    /* These are by rising scale, and the norms start at 1. */
    double scales[TLRS_MOST_SCANNED], norms[TLRS_MOST_SCANNED];
    double best;
    double sharpness; /* the relative rise 10 % to either side */
} tlrs_scale_scan;

/* Gives the norm at a scale, or infinity where the iteration has lost its meaning. */
typedef tlrs_status tlrs_scale_measure(void *state, double scale, double *norm, tlrs_error *err);

/* `reflectivity` is how much a pass through R weakens a field at a scale of 1. A curve without a
 * minimum leaves scan->best at 0. */
tlrs_status tlrs_scale_search(double reflectivity, tlrs_scale_measure *measure_at, void *state,
                              tlrs_scale_scan *scan, tlrs_error *err);

/* Collective. Gives every rank the scan of rank 0, and says what was found. Warns of a scale at
 * which R gains energy, and of a sharpness below `faint` that R's strength does not confirm; the
 * user may then try `remedy`. `level` is as in tlrs_aliasing. */
void tlrs_scale_scan_tell(const tlrs_context *context, tlrs_scale_scan *scan, double level,
                          const char *norm_name, double faint, const char *remedy);

static inline tlrs_curve tlrs_scale_scan_curve(const tlrs_scale_scan *scan,
                                               const char *description) {
    return (tlrs_curve){description,  "scanned_scale", scan->count,
                        scan->scales, scan->norms,     false};
}

#endif
