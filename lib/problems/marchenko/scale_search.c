#include "problems/marchenko/scale_search.h"

#include <math.h>

enum { REFINEMENTS = 2 };
/* A true earth sends back less than it gets, which bounds the scan in terms of the reflectivity. */
static const double FIRST = 0.04, LAST = 2, STEP = 1.2;
static const double NOISE = 3e-5; /* a dip must be deeper than the solver's error */
/* No true R exceeds 1, so a scale that brings it this far is at most a fifth too small. */
static const double CONFIRMING_SINGULAR_VALUE = 0.8;

typedef struct {
    tlrs_scale_measure *measure;
    void *state;
    double first_norm;
    tlrs_scale_scan *scan;
} searcher;

/* The norm relative to the first one, which also joins the curve. */
static tlrs_status measure(searcher *work, double scale, double *norm, tlrs_error *err) {
    TLRS_TRY(work->measure(work->state, scale, norm, err));
    if (work->first_norm == 0) work->first_norm = *norm;
    *norm /= work->first_norm;
    tlrs_scale_scan *scan = work->scan;
    if (!isfinite(*norm) || scan->count == TLRS_MOST_SCANNED) return TLRS_OK;
    int64_t at = scan->count++;
    for (; at > 0 && scan->scales[at - 1] > scale; at--)
        scan->scales[at] = scan->scales[at - 1], scan->norms[at] = scan->norms[at - 1];
    scan->scales[at] = scale;
    scan->norms[at] = *norm;
    return TLRS_OK;
}

/* From the lowest of the coarse steps, closes in by halving the step, and ends on a parabola. */
static tlrs_status refine(searcher *work, double scale, double lowest, tlrs_error *err) {
    double step = STEP, below = lowest, above = lowest;
    for (int i = 0; i <= REFINEMENTS; i++) {
        step = sqrt(step);
        TLRS_TRY(measure(work, scale / step, &below, err));
        TLRS_TRY(measure(work, scale * step, &above, err));
        if (i == REFINEMENTS || lowest <= fmin(below, above)) continue;
        scale *= below < above ? 1 / step : step;
        lowest = fmin(below, above);
    }
    const double curvature = below + above - 2 * lowest;
    if (curvature > 0 && isfinite(curvature))
        scale *= pow(step, fmax(-1, fmin(1, (below - above) / (2 * curvature))));
    TLRS_TRY(measure(work, scale * 0.9, &below, err));
    TLRS_TRY(measure(work, scale * 1.1, &above, err));
    work->scan->best = scale;
    work->scan->sharpness = fmax(0, (isfinite(above) ? (below + above) / 2 : below) / lowest - 1);
    return TLRS_OK;
}

tlrs_status tlrs_scale_search(double reflectivity, tlrs_scale_measure *measure_at, void *state,
                              tlrs_scale_scan *scan, tlrs_error *err) {
    searcher work = {.measure = measure_at, .state = state, .scan = scan};
    double lowest = 1, best = 0;
    *scan = (tlrs_scale_scan){0};
    for (int i = 0; reflectivity > 0 && FIRST * pow(STEP, i) < LAST; i++) {
        const double scale = FIRST * pow(STEP, i) / reflectivity;
        double norm;
        TLRS_TRY(measure(&work, scale, &norm, err));
        if (!isfinite(norm) || (norm > lowest + NOISE && lowest < 1 - NOISE))
            return lowest < 1 - NOISE ? refine(&work, best, lowest, err) : TLRS_OK;
        if (norm < lowest) lowest = norm, best = scale;
    }
    return TLRS_OK;
}

/* The sharpness alone says little: flat minima were seen 3 % from the truth, and sharp ones 25 %.
 */
void tlrs_scale_scan_tell(const tlrs_context *context, tlrs_scale_scan *scan, double level,
                          const char *norm_name, double faint, const char *remedy) {
    tlrs_ranks_broadcast(&context->ranks, 0, scan, sizeof *scan);
    level *= scan->best;
    tlrs_note(context,
              "scale %.4g, the first minimum of %s; the curve is %.2g %% higher 10 %% to either "
              "side, and R's largest singular value is %.2f",
              scan->best, norm_name, 100 * scan->sharpness, level);
    if (level > TLRS_MOST_SINGULAR_VALUE)
        tlrs_warn(context,
                  "at scale %.4g R returns more than it gets, so the scale is too large or R has "
                  "another fault; give {scale} %.3g or less, or try %s",
                  scan->best, scan->best / level, remedy);
    else if (scan->sharpness < faint && level < CONFIRMING_SINGULAR_VALUE)
        tlrs_warn(context,
                  "the minimum at scale %.4g is too flat to trust, and R would allow up to %.3g; "
                  "look at /scale_scan, and try %s",
                  scan->best, scan->best / level, remedy);
}
