#include "problems/marchenko/scale_scan.h"

/* Spread over a list, or down the middle of a grid's deepest third, which has most multiples. */
static int64_t scanned_point(const tlrs_points *points, int64_t which) {
    if (points->xyz) return points->count * (2 * which + 1) / (2L * TLRS_SCANNED_POINTS);
    const int64_t *count = points->grid.count;
    const int64_t from_bottom = count[2] * (2 * which + 1) / (6L * TLRS_SCANNED_POINTS);
    const double *depths = points->grid.axis[2];
    const int64_t level =
        depths[0] > depths[count[2] - 1] ? from_bottom : count[2] - 1 - from_bottom;
    return tlrs_points_number(points, (int64_t[]){count[0] / 2, count[1] / 2, level});
}

tlrs_status tlrs_point_scanner_make(tlrs_pool *pool, tlrs_job *job,
                                    const tlrs_focusing_shape *shape, tlrs_point_scanner *scanner,
                                    tlrs_error *err) {
    const tlrs_solver_settings settings = tlrs_scan_settings(1e-4);
    *scanner = (tlrs_point_scanner){.loaded = -1};
    for (int64_t i = 0; i < TLRS_SCANNED_POINTS; i++) {
        const int64_t point = scanned_point(tlrs_arrivals_points(shape->direct), i);
        if (scanner->count == 0 || point != scanner->points[scanner->count - 1])
            scanner->points[scanner->count++] = point;
    }
    TLRS_TRY(tlrs_focusing_make(pool, job, shape, &settings, tlrs_min(scanner->count, job->width),
                                &scanner->focusing, err));
    return tlrs_block_make(pool, &scanner->focusing.equations.space,
                           (tlrs_span){0, job->loaded.kernel->survey.sampling.nt}, &scanner->green,
                           err);
}

static tlrs_status load(tlrs_point_scanner *work, int64_t first, tlrs_error *err) {
    tlrs_arrival_loader *direct = &work->focusing.direct;
    const int64_t count = tlrs_min(direct->space.width, work->count - first);
    if (first == work->loaded) return TLRS_OK;
    TLRS_TRY(tlrs_agree(direct->space.ranks,
                        tlrs_arrival_loader_take_points(direct, work->points + first, count, err),
                        err));
    work->loaded = first;
    return tlrs_focusing_load(&work->focusing, false, err);
}

/* Gives |G-| / scale, or infinity where the iteration has lost its meaning. */
static tlrs_status measure(void *state, double scale, double *norm, tlrs_error *err) {
    tlrs_point_scanner *work = state;
    tlrs_focusing *f = &work->focusing;
    double energy = 0, energies[TLRS_SCANNED_POINTS];
    for (int64_t first = 0; first < work->count; first += f->direct.space.width) {
        TLRS_TRY(load(work, first, err));
        TLRS_TRY(tlrs_focusing_solve(f, scale, err));
        tlrs_focusing_green_minus(f, work->green);
        tlrs_block_dot(&f->equations.space, work->green, work->green, energies);
        for (int64_t c = 0; c < f->direct.count; c++)
            energy += f->equations.solver.outcomes[c].indefinite ? INFINITY : energies[c];
    }
    *norm = sqrt(energy) / scale;
    return TLRS_OK;
}

tlrs_status tlrs_point_scanner_run(tlrs_point_scanner *scanner, tlrs_scale_scan *scan,
                                   tlrs_error *err) {
    double reflectivity = 0;
    for (int64_t first = 0; first < scanner->count; first += scanner->focusing.direct.space.width) {
        TLRS_TRY(load(scanner, first, err));
        reflectivity = fmax(reflectivity, tlrs_focusing_reflectivity(&scanner->focusing));
    }
    TLRS_TRY(tlrs_scale_search(reflectivity, measure, scanner, scan, err));
    if (scan->best > 0) return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_ENUMERIC,
        "%s: |G-| / scale has no minimum, so {scale} auto cannot tell the scale; choose points "
        "below at least two strong reflectors, check R's sign and timing, or give {scale} a number",
        scanner->focusing.job->loaded.kernel->name);
}
