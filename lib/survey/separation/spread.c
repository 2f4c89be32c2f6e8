#include "survey/separation/spread.h"

#include "core/fast_length.h"
#include "core/neighbours.h"
#include "reorder/line.h"
#include "reorder/weights.h"
#include "survey/lattice.h"

#include <complex.h>

enum { FEWEST_ACROSS = 8, LINE_PATCH = 9, AREA_PATCH = 21, MOST_CELLS_A_STATION = 16 };
static const double STEEPEST_SLOPE = 0.27; /* 15 degrees */
static const double MOST_RELIEF = 0.1;     /* rms, in wavelengths */

static void take_lattice(const tlrs_lattice *lattice, tlrs_spread *spread) {
    const bool line = lattice->dimensions == 2;
    const double(*step)[2] = lattice->step;
    *spread = (tlrs_spread){
        .stations = spread->stations,
        .dimensions = lattice->dimensions,
        .across = line ? lattice->count[0] : tlrs_min(lattice->count[0], lattice->count[1]),
        .holes = lattice->count[0] * lattice->count[1] - spread->stations,
        .spacing = fmax(hypot(step[0][0], step[0][1]), line ? 0 : hypot(step[1][0], step[1][1])),
        .count = {lattice->count[0], lattice->count[1]},
        .step = {{step[0][0], step[0][1]}, {step[1][0], step[1][1]}},
        .node = lattice->node};
}

/* Gives the stations as (u, v, 0) seen from above, with v = 0 along a line. */
static tlrs_status draw_flat(tlrs_pool *pool, const tlrs_stations *level, tlrs_stations *flat,
                             int *dimensions, tlrs_error *err) {
    tlrs_plan plan;
    double *along;
    TLRS_TRY(tlrs_plan_make(pool, level, &plan, err));
    TLRS_TRY(tlrs_line_find(pool, &plan, &along, err));
    *dimensions = along ? 2 : 3;
    flat->count = level->count;
    TLRS_ALLOC(pool, flat->xyz, 3 * flat->count, err);
    for (int64_t i = 0; i < flat->count; i++) {
        const double *uv = tlrs_plan_site(&plan, plan.site[i]);
        flat->xyz[3 * i] = along ? along[plan.site[i]] : uv[0];
        flat->xyz[3 * i + 1] = along ? 0 : uv[1];
    }
    return TLRS_OK;
}

/* Finds the mean spacing along u and v. Where the stations stand in rows, closer within them than
 * between them, u is first turned along the rows. */
static tlrs_status find_spacings(tlrs_pool *pool, tlrs_stations *flat, int dimensions,
                                 double spacing[2], tlrs_error *err) {
    tlrs_neighbours neighbours;
    double *sizes;
    TLRS_ALLOC(pool, sizes, flat->count, err);
    TLRS_TRY(tlrs_stations_weights(flat, dimensions, sizes, err));
    const double size = tlrs_quantile(sizes, flat->count, 0.5);
    spacing[0] = spacing[1] = dimensions == 2 ? size : sqrt(size);
    if (dimensions == 2) return TLRS_OK;
    tlrs_c64 bearing = 0; /* the angle is doubled, so that opposite directions add up */
    TLRS_TRY(tlrs_neighbours_make(pool, flat, &neighbours, err));
    for (int64_t i = 0; i < flat->count; i++) {
        int64_t near[3];
        double distance[3];
        const double *here = flat->xyz + 3 * i;
        tlrs_neighbours_closest(&neighbours, here, 3, near, distance);
        const double *next = flat->xyz + 3 * near[1];
        bearing += cexp(2 * I * atan2(next[1] - here[1], next[0] - here[0]));
        sizes[i] = (distance[1] + distance[2]) / 2;
    }
    const double within_rows = tlrs_quantile(sizes, flat->count, 0.5);
    if (cabs(bearing) < 0.6 * (double)flat->count || within_rows == 0) return TLRS_OK;
    spacing[0] = within_rows;
    spacing[1] = size / within_rows;
    for (double *at = flat->xyz; at < flat->xyz + 3 * flat->count; at += 3) {
        const tlrs_c64 turned = (at[0] + I * at[1]) * cexp(-I * carg(bearing) / 2);
        at[0] = creal(turned);
        at[1] = cimag(turned);
    }
    return TLRS_OK;
}

/* Fits a plane to the depths of the `count` stations of `patch`, and returns the first one's depth
 * below it. Along a direction in which the patch has no extent the plane is level. */
static double fit_patch(const tlrs_stations *stations, const tlrs_stations *flat,
                        const int64_t *patch, int count, double slope[2]) {
    double mean[3] = {0}, moment[2][3] = {{0}}, first[3] = {0};
    for (int i = 0; i < count; i++)
        for (int k = 0; k < 3; k++)
            mean[k] += (k < 2 ? flat : stations)->xyz[3 * patch[i] + k] / count;
    for (int i = count - 1; i >= 0; i--) {
        for (int k = 0; k < 3; k++)
            first[k] = (k < 2 ? flat : stations)->xyz[3 * patch[i] + k] - mean[k];
        for (int k = 0; k < 6; k++) moment[k / 3][k % 3] += first[k / 3] * first[k % 3];
    }
    const double damping = 1e-3 * (moment[0][0] + moment[1][1]) + 1e-6;
    const double uu = moment[0][0] + damping, vv = moment[1][1] + damping, uv = moment[0][1];
    slope[0] = (vv * moment[0][2] - uv * moment[1][2]) / (uu * vv - uv * uv);
    slope[1] = (uu * moment[1][2] - uv * moment[0][2]) / (uu * vv - uv * uv);
    return first[2] - slope[0] * first[0] - slope[1] * first[1];
}

/* `flat` is in mean spacings, so that a patch is as many stations wide as it is long. */
static tlrs_status fit_surface(tlrs_pool *pool, const tlrs_spread_request *request,
                               const tlrs_stations *flat, double spacing[2], tlrs_spread *spread,
                               tlrs_error *err) {
    const double count = (double)flat->count;
    double mean_slope[2] = {0}, steepness = 0, roughness = 0;
    tlrs_neighbours neighbours;
    TLRS_TRY(tlrs_neighbours_make(pool, flat, &neighbours, err));
    TLRS_ALLOC(pool, spread->slope, flat->count, err);
    TLRS_ALLOC(pool, spread->relief, flat->count, err);
    for (int64_t i = 0; i < flat->count; i++) {
        int64_t patch[AREA_PATCH + 1] = {i};
        double distance[AREA_PATCH], *slope = spread->slope[i];
        const int found = tlrs_neighbours_closest(&neighbours, flat->xyz + 3 * i,
                                                  spread->dimensions == 2 ? LINE_PATCH : AREA_PATCH,
                                                  patch + 1, distance);
        spread->relief[i] = fit_patch(request->stations, flat, patch, found + 1, slope);
        roughness += spread->relief[i] * spread->relief[i] / count;
        for (int k = 0; k < 2; k++) {
            slope[k] /= spacing[k];
            mean_slope[k] += slope[k] * slope[k] / count;
            steepness += slope[k] * slope[k] / count;
        }
    }
    for (int k = 0; k < 2; k++) spacing[k] *= sqrt(1 + mean_slope[k]);
    if (sqrt(steepness) > STEEPEST_SLOPE)
        spread->obstacle = "lie on a slope of more than 15 degrees";
    else if (sqrt(roughness) > MOST_RELIEF * request->shortest_wavelength)
        spread->obstacle = "depart from a smooth surface by more than a tenth of a wavelength";
    return TLRS_OK;
}

/* Turns `flat` into mean spacings from its corner, and sizes the grid around it. */
static void size_grid(tlrs_stations *flat, const double spacing[2], tlrs_spread *spread) {
    double across = INFINITY, cells = 1, extents[2] = {0};
    for (int k = 0; k < spread->dimensions - 1; k++) {
        double least = INFINITY;
        for (int64_t i = 0; i < flat->count; i++) least = fmin(least, flat->xyz[3 * i + k]);
        for (int64_t i = 0; i < flat->count; i++) {
            flat->xyz[3 * i + k] = (flat->xyz[3 * i + k] - least) / spacing[k];
            extents[k] = fmax(extents[k], flat->xyz[3 * i + k]);
        }
        across = fmin(across, round(extents[k]) + 1);
        cells *= extents[k] + 1;
    }
    if (!(across >= FEWEST_ACROSS))
        spread->obstacle = "are uneven and fewer than 8 across";
    else if (!(cells <= MOST_CELLS_A_STATION * (double)flat->count))
        spread->obstacle = "leave most of their extent empty";
    if (spread->obstacle) return;
    spread->across = (int64_t)across;
    spread->count[1] = 1;
    for (int k = 0; k < spread->dimensions - 1; k++)
        spread->count[k] =
            (int64_t)(extents[k] / TLRS_SPREAD_REFINEMENT) + 2 * (int64_t)TLRS_SPREAD_MARGIN + 1;
}

static bool is_level(const tlrs_stations *stations) {
    for (int64_t i = 1; i < stations->count; i++)
        if (stations->xyz[3 * i + 2] != stations->xyz[2]) return false;
    return true;
}

static tlrs_status lay_finer_grid(tlrs_pool *pool, const tlrs_spread_request *request,
                                  const tlrs_stations *level, tlrs_spread *spread,
                                  tlrs_error *err) {
    tlrs_stations flat;
    double spacing[2];
    if (level->count < FEWEST_ACROSS) {
        spread->obstacle = "are too few to give angles";
        return TLRS_OK;
    }
    TLRS_TRY(draw_flat(pool, level, &flat, &spread->dimensions, err));
    TLRS_TRY(find_spacings(pool, &flat, spread->dimensions, spacing, err));
    size_grid(&flat, spacing, spread);
    if (!spread->obstacle && !request->ignore_depths && !is_level(request->stations))
        TLRS_TRY(fit_surface(pool, request, &flat, spacing, spread, err));
    spread->omitted = request->omitted;
    TLRS_ALLOC(pool, spread->place, flat.count, err);
    for (int k = 0; k < spread->dimensions - 1; k++) {
        spread->spacing = fmax(spread->spacing, spacing[k]);
        spread->step[k][k] = TLRS_SPREAD_REFINEMENT * spacing[k];
        for (int64_t i = 0; i < flat.count; i++)
            spread->place[i][k] = flat.xyz[3 * i + k] / TLRS_SPREAD_REFINEMENT + TLRS_SPREAD_MARGIN;
    }
    return TLRS_OK;
}

tlrs_status tlrs_spread_find(tlrs_pool *pool, const tlrs_spread_request *request,
                             tlrs_spread *spread, tlrs_error *err) {
    const tlrs_stations *stations = request->stations;
    tlrs_stations level = {.count = stations->count};
    tlrs_lattice lattice;
    bool complete = true;
    TLRS_ALLOC(pool, level.xyz, 3 * level.count, err);
    for (int64_t i = 0; i < level.count; i++) {
        level.xyz[3 * i] = stations->xyz[3 * i];
        level.xyz[3 * i + 1] = stations->xyz[3 * i + 1];
        if (request->omitted && request->omitted[i]) complete = false;
    }
    *spread = (tlrs_spread){.stations = stations->count};
    TLRS_TRY(tlrs_lattice_find(pool, request->ignore_depths ? &level : stations, &lattice, err));
    if (!lattice.dimensions || !complete || lattice.count[0] * lattice.count[1] > level.count) {
        TLRS_TRY(lay_finer_grid(pool, request, &level, spread, err));
        if (!spread->obstacle) return TLRS_OK;
    }
    if (lattice.dimensions)
        take_lattice(&lattice, spread);
    else
        *spread = (tlrs_spread){.stations = stations->count, .obstacle = spread->obstacle};
    return TLRS_OK;
}

void tlrs_spread_pad(const tlrs_spread *spread, int64_t padded[2]) {
    const bool line = spread->dimensions == 2;
    padded[0] = tlrs_fast_length((line ? 3 : 2) * spread->count[0]);
    padded[1] = line ? 1 : tlrs_fast_length(2 * spread->count[1]);
}

void tlrs_spread_cycles(const tlrs_spread *spread, const int64_t padded[2], int64_t index,
                        double per_metre[2]) {
    const double(*step)[2] = spread->step;
    const int64_t place[] = {index / padded[1], index % padded[1]};
    double cycles[2];
    for (int k = 0; k < 2; k++) cycles[k] = remainder((double)place[k] / (double)padded[k], 1);
    if (spread->dimensions == 2) {
        per_metre[0] = cycles[0] / hypot(step[0][0], step[0][1]);
        per_metre[1] = 0;
        return;
    }
    const double area = step[0][0] * step[1][1] - step[0][1] * step[1][0];
    per_metre[0] = (cycles[0] * step[1][1] - cycles[1] * step[0][1]) / area;
    per_metre[1] = (cycles[1] * step[0][0] - cycles[0] * step[1][0]) / area;
}
