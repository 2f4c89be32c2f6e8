#include "survey/focal_points.h"

#include "core/hilbert.h"

#include <string.h>

enum { LEAST_SEGMENTS = 512 };

/* Things in equal runs, of which the first `longer` have one more. */
typedef struct {
    int64_t length, longer;
} runs;

static int64_t start_of(runs of, int64_t run) {
    return run * of.length + tlrs_min(run, of.longer);
}

static int64_t run_with(runs of, int64_t thing) {
    return tlrs_max(thing / (of.length + 1), (thing - of.longer) / of.length);
}

static int64_t segments_a_layer(const tlrs_points *points) {
    return points->grid.count[0] * points->grid.count[1];
}

static int64_t layer_count(const tlrs_points *points) {
    const int64_t length = tlrs_min(TLRS_LONGEST_SEGMENT, points->count / LEAST_SEGMENTS);
    return tlrs_ceil_div(points->grid.count[2],
                         points->order == TLRS_IN_SEGMENTS ? tlrs_max(1, length) : 1);
}

static runs layers_of(const tlrs_points *points) {
    if (points->xyz) return (runs){1, 0};
    const int64_t depths = points->grid.count[2], layers = layer_count(points);
    return (runs){depths / layers, depths % layers};
}

static runs segments_of(const tlrs_points *points) {
    const runs layers = layers_of(points);
    return (runs){layers.length, layers.longer * segments_a_layer(points)};
}

int64_t tlrs_segment_count(const tlrs_points *points) {
    return points->xyz ? points->count : layer_count(points) * segments_a_layer(points);
}

int64_t tlrs_points_before(const tlrs_points *points, int64_t segment) {
    return start_of(segments_of(points), segment);
}

int64_t tlrs_segment_of(const tlrs_points *points, int64_t point) {
    return run_with(segments_of(points), point);
}

void tlrs_points_place(const tlrs_points *points, int64_t point, int64_t at[3]) {
    const int64_t segment = tlrs_segment_of(points, point),
                  trace = segment % segments_a_layer(points), *count = points->grid.count;
    at[0] = trace / count[1];
    at[1] = trace % count[1];
    if (points->order != TLRS_ROW_BY_ROW) tlrs_hilbert_place(count, trace, at);
    at[2] = start_of(layers_of(points), segment / segments_a_layer(points)) + point -
            tlrs_points_before(points, segment);
}

int64_t tlrs_points_number(const tlrs_points *points, const int64_t at[3]) {
    const int64_t *count = points->grid.count, layer = run_with(layers_of(points), at[2]),
                  trace = points->order == TLRS_ROW_BY_ROW ? at[0] * count[1] + at[1]
                                                           : tlrs_hilbert_number(count, at),
                  segment = layer * segments_a_layer(points) + trace;
    return tlrs_points_before(points, segment) + at[2] - start_of(layers_of(points), layer);
}

int64_t tlrs_points_index(const tlrs_points *points, int64_t point) {
    int64_t at[3];
    tlrs_points_place(points, point, at);
    return (at[0] * points->grid.count[1] + at[1]) * points->grid.count[2] + at[2];
}

void tlrs_points_at(const tlrs_points *points, int64_t point, double xyz[3]) {
    if (points->xyz)
        memcpy(xyz, points->xyz + 3 * point, 3 * sizeof *xyz);
    else
        tlrs_grid_point(&points->grid, tlrs_points_index(points, point), xyz);
}

/* The places along x of a grid's outer points. */
static int64_t outer_places(const tlrs_grid *grid) {
    return grid->line && grid->line->count > 2 ? tlrs_max(grid->count[0], 2) : 2;
}

int64_t tlrs_points_outer_count(const tlrs_points *points) {
    return points->xyz ? points->count : 4 * outer_places(&points->grid);
}

int64_t tlrs_points_outer_number(const tlrs_points *points, int64_t which) {
    if (points->xyz) return which;
    const int64_t *count = points->grid.count, places = outer_places(&points->grid),
                  corner = which / places,
                  at[] = {which % places * (count[0] - 1) / (places - 1),
                          corner % 2 * (count[1] - 1), corner / 2 * (count[2] - 1)};
    return tlrs_points_number(points, at);
}
