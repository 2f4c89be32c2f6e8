#include "seismic/marchenko/scale_scan.h"

#include <string.h>

enum { POINTS = 4, REFINEMENTS = 2 };
/* A true earth sends back less than it gets, which bounds the scan in terms of the reflectivity. */
static const double FIRST = 0.04, LAST = 2, STEP = 1.2;
static const double NOISE = 3e-5; /* a dip must be deeper than the solver's error */

typedef struct {
    const tlrs_job *job;
    tlrs_focusing focusing;
    tlrs_traces green;
    int64_t points[POINTS], count, loaded;
    double first_norm;
    tlrs_scale_scan *scan;
} scanner;

/* Spread over a list, or down the middle of a grid's deepest third, which has most multiples. */
static int64_t scanned_point(const tlrs_points *points, int64_t which) {
    if (points->xyz) return points->count * (2 * which + 1) / (2L * POINTS);
    const int64_t *count = points->grid.count;
    const int64_t from_bottom = count[2] * (2 * which + 1) / (6L * POINTS);
    double first[3], last[3];
    tlrs_points_at(points, 0, first);
    tlrs_points_at(points, points->count - 1, last);
    const int64_t level = first[2] > last[2] ? from_bottom : count[2] - 1 - from_bottom;
    return (level * count[0] + count[0] / 2) * count[1] + count[1] / 2;
}

static void choose_points(scanner *work, const tlrs_points *points) {
    for (int64_t i = 0; i < POINTS; i++) {
        const int64_t point = scanned_point(points, i);
        if (work->count == 0 || point != work->points[work->count - 1])
            work->points[work->count++] = point;
    }
}

static tlrs_status load(scanner *work, int64_t first, tlrs_error *err) {
    tlrs_focusing *f = &work->focusing;
    const int64_t count = tlrs_min(f->window.width, work->count - first);
    if (first == work->loaded) return TLRS_OK;
    tlrs_status status = TLRS_OK;
    for (int64_t c = 0; status == TLRS_OK && c < count; c++)
        status = tlrs_direct_prepare(f->problem.direct, (tlrs_span){work->points[first + c], 1},
                                     f->arrivals + c, err);
    TLRS_TRY(tlrs_agree(&work->job->group, status, err));
    work->loaded = first;
    return tlrs_focusing_load(f, count, err);
}

/* |G-| / scale, or infinity where the iteration has lost its meaning. */
static tlrs_status measure(scanner *work, double scale, double *norm, tlrs_error *err) {
    tlrs_focusing *f = &work->focusing;
    double energy = 0, energies[POINTS];
    for (int64_t first = 0; first < work->count; first += f->window.width) {
        TLRS_TRY(load(work, first, err));
        TLRS_TRY(tlrs_focusing_solve(f, scale, err));
        tlrs_focusing_green_minus(f, work->green);
        tlrs_focusing_dot(f, work->green, work->green, energies);
        for (int64_t c = 0; c < f->count; c++)
            energy += f->solver.outcomes[c].indefinite ? INFINITY : energies[c];
    }
    if (work->first_norm == 0) work->first_norm = sqrt(energy) / scale;
    *norm = sqrt(energy) / scale / work->first_norm;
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
static tlrs_status refine(scanner *work, double scale, double lowest, tlrs_error *err) {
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

static tlrs_status make_room(tlrs_pool *pool, scanner *work, const tlrs_focusing_problem *problem,
                             tlrs_error *err) {
    const tlrs_job *job = work->job;
    const tlrs_solver_settings settings = {.method = TLRS_GMRES, .iterations = 30, .stop = 1e-4};
    TLRS_TRY(tlrs_focusing_make(pool, job, problem, &settings, tlrs_min(work->count, job->width),
                                &work->focusing, err));
    work->green = tlrs_focusing_block(&work->focusing, NULL,
                                      (tlrs_span){0, job->needs.kernel->survey.sampling.nt});
    TLRS_DEVICE_ALLOC(pool, job->device, work->green.values,
                      work->green.samples.count * work->focusing.traces.count * work->green.pitch,
                      err);
    return TLRS_OK;
}

static tlrs_status run(tlrs_pool *pool, scanner *work, const tlrs_focusing_problem *problem,
                       tlrs_error *err) {
    double reflectivity = 0, lowest = 1, best = 0;
    choose_points(work, tlrs_direct_points(problem->direct));
    TLRS_TRY(tlrs_agree(&work->job->group, make_room(pool, work, problem, err), err));
    for (int64_t first = 0; first < work->count; first += work->focusing.window.width) {
        TLRS_TRY(load(work, first, err));
        reflectivity = fmax(reflectivity, tlrs_focusing_reflectivity(&work->focusing));
    }
    for (int i = 0; reflectivity > 0 && FIRST * pow(STEP, i) < LAST; i++) {
        const double scale = FIRST * pow(STEP, i) / reflectivity;
        double norm;
        TLRS_TRY(measure(work, scale, &norm, err));
        if (!isfinite(norm) || (norm > lowest + NOISE && lowest < 1 - NOISE)) {
            if (lowest < 1 - NOISE) return refine(work, best, lowest, err);
            break;
        }
        if (norm < lowest) lowest = norm, best = scale;
    }
    return TLRS_FAIL(
        err, TLRS_ENUMERIC,
        "%s: |G-| / scale has no minimum, so --scale auto cannot tell the scale; choose points "
        "below at least two strong reflectors, check R's sign and timing, or give --scale a number",
        work->job->needs.kernel->name);
}

tlrs_status tlrs_scale_scan_run(const tlrs_job *job, const tlrs_focusing_problem *problem,
                                tlrs_scale_scan *scan, tlrs_error *err) {
    tlrs_pool pool = {0};
    scanner work = {.job = job, .loaded = -1, .scan = scan};
    *scan = (tlrs_scale_scan){0};
    return tlrs_pool_finish(&pool, run(&pool, &work, problem, err));
}
