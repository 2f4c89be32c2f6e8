#include "problems/marchenko/scale_scan.h"

enum { POINTS = 4 };

typedef struct {
    const tlrs_job *job;
    tlrs_focusing focusing;
    tlrs_block green;
    int64_t points[POINTS], count, loaded;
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
        status = tlrs_arrivals_prepare(f->problem.direct, (tlrs_span){work->points[first + c], 1},
                                       f->arrivals + c, err);
    TLRS_TRY(tlrs_agree(&work->job->group, status, err));
    work->loaded = first;
    return tlrs_focusing_load(f, count, err);
}

/* |G-| / scale, or infinity where the iteration has lost its meaning. */
static tlrs_status measure(void *state, double scale, double *norm, tlrs_error *err) {
    scanner *work = state;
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
    *norm = sqrt(energy) / scale;
    return TLRS_OK;
}

static tlrs_status make_workspace(tlrs_pool *pool, scanner *work,
                                  const tlrs_focusing_problem *problem, tlrs_error *err) {
    const tlrs_job *job = work->job;
    const tlrs_solver_settings settings = tlrs_scan_settings(1e-4);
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
    double reflectivity = 0;
    choose_points(work, tlrs_arrivals_points(problem->direct));
    TLRS_TRY(tlrs_agree(&work->job->group, make_workspace(pool, work, problem, err), err));
    for (int64_t first = 0; first < work->count; first += work->focusing.window.width) {
        TLRS_TRY(load(work, first, err));
        reflectivity = fmax(reflectivity, tlrs_focusing_reflectivity(&work->focusing));
    }
    TLRS_TRY(tlrs_scale_search(reflectivity, measure, work, work->scan, err));
    if (work->scan->best > 0) return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_ENUMERIC,
        "%s: |G-| / scale has no minimum, so {scale} auto cannot tell the scale; choose points "
        "below at least two strong reflectors, check R's sign and timing, or give {scale} a number",
        work->job->needs.kernel->name);
}

tlrs_status tlrs_scale_scan_run(const tlrs_job *job, const tlrs_focusing_problem *problem,
                                tlrs_scale_scan *scan, tlrs_error *err) {
    tlrs_pool pool = {0};
    scanner work = {.job = job, .loaded = -1, .scan = scan};
    *scan = (tlrs_scale_scan){0};
    return tlrs_pool_finish(&pool, run(&pool, &work, problem, err));
}
