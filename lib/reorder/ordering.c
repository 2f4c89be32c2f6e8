/* The curves are built by cutting cells of stations in two, by count rather than by distance, so
 * they follow any outline and density. While a cell holds several tiles, each cut falls between
 * tiles and across the longer side, which keeps every tile a compact patch. */
#include "reorder/ordering.h"

#include "reorder/line.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    double uv[2];
    int64_t rank; /* in the plan's sorted list, which settles ties */
} point;

typedef struct {
    point *points;
    int64_t count;
} cell;

/* The curve enters a cell at the corner that the signs point away from, and leaves it at the next
 * corner along `axis`. */
typedef struct {
    int axis, sign[2];
} heading;

typedef struct {
    int64_t tile;
    bool turns; /* Hilbert's curve turns, and Morton's does not. */
} curve;

static heading transposed(heading way) {
    return (heading){!way.axis, {way.sign[0], way.sign[1]}};
}

static heading reversed(heading way) {
    return (heading){way.axis, {-way.sign[0], -way.sign[1]}};
}

static int by_heading(const void *a, const void *b, void *state) {
    const point *left = a, *right = b;
    const heading *way = state;
    for (int axis = way->axis, i = 0; i < 2; axis = !axis, i++)
        if (left->uv[axis] != right->uv[axis])
            return left->uv[axis] < right->uv[axis] ? -way->sign[axis] : way->sign[axis];
    return (left->rank > right->rank) - (left->rank < right->rank);
}

/* The cell's size along the axis over its size across. */
static double elongation(cell whole, int axis) {
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    for (int64_t i = 0; i < whole.count; i++)
        for (int k = 0; k < 2; k++) {
            low[k] = fmin(low[k], whole.points[i].uv[k]);
            high[k] = fmax(high[k], whole.points[i].uv[k]);
        }
    double along = high[axis] - low[axis], across = high[!axis] - low[!axis];
    if (across > 0) return along / across;
    return INFINITY;
}

/* Square tiles would stand in some number of columns; the cut falls between the middle two. */
static int64_t first_part(const curve *path, cell whole, int axis) {
    if (whole.count <= path->tile) return whole.count / 2;
    int64_t tiles = tlrs_ceil_div(whole.count, path->tile);
    if (whole.count % path->tile == 0 && (tiles & (tiles - 1)) == 0) return whole.count / 2;
    double filled = (double)whole.count / (double)path->tile;
    double columns = fmax(2, fmin((double)tiles, round(sqrt(filled * elongation(whole, axis)))));
    int64_t before = llround(filled * floor(columns / 2) / columns);
    return tlrs_min(tlrs_max(before, 1), tiles - 1) * path->tile;
}

static void cut(const curve *path, cell whole, heading way, cell parts[2]) {
    qsort_r(whole.points, (size_t)whole.count, sizeof(point), by_heading, &way);
    int64_t count = first_part(path, whole, way.axis);
    parts[0] = (cell){whole.points, count};
    parts[1] = (cell){whole.points + count, whole.count - count};
}

static void follow(const curve *path, cell whole, heading way);

/* Hilbert's curve goes out through the first half of a square, and back through the second. */
static void follow_half(const curve *path, cell half, heading way, bool second) {
    if (half.count < 2 || elongation(half, way.axis) > 1) {
        follow(path, half, way);
        return;
    }
    bool back = path->turns && second, out = path->turns && !second;
    heading across = back ? reversed(transposed(way)) : transposed(way);
    cell quarters[2];
    cut(path, half, across, quarters);
    follow(path, quarters[0], out ? across : way);
    follow(path, quarters[1], back ? across : way);
}

static void follow(const curve *path, cell whole, heading way) {
    if (whole.count < 2) return;
    /* Within a tile the shape of the parts is of no account, so the curve keeps its course. */
    if (elongation(whole, way.axis) < (whole.count > path->tile ? 0.95 : 0.5))
        way = transposed(way);
    bool long_cell = elongation(whole, way.axis) > M_SQRT2;
    cell parts[2];
    cut(path, whole, way, parts);
    for (int i = 0; i < 2; i++)
        if (long_cell)
            follow(path, parts[i], way);
        else
            follow_half(path, parts[i], way, i == 1);
}

static tlrs_status sort_along_curve(const tlrs_stations *stations, curve path, int64_t *station,
                                    tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_plan plan;
    double *along;
    cell all = {NULL, stations->count};
    TLRS_TRY(tlrs_plan_make(scratch, stations, &plan, err));
    TLRS_TRY(tlrs_line_find(scratch, &plan, &along, err));
    TLRS_ALLOC(scratch, all.points, all.count, err);
    /* Rounding keeps the rows of a turned grid level. */
    double quantum = 0x1p-13 * plan.length;
    for (int64_t i = 0; i < all.count; i++) {
        int64_t site = plan.site[plan.sorted[i]];
        const double *uv = tlrs_plan_site(&plan, site);
        all.points[i] = along ? (point){{along[site], 0}, i}
                              : (point){{round(uv[0] / quantum), round(uv[1] / quantum)}, i};
    }
    follow(&path, all, (heading){0, {1, 1}});
    for (int64_t i = 0; i < all.count; i++) station[i] = plan.sorted[all.points[i].rank];
    return TLRS_OK;
}

tlrs_status tlrs_tiling_make(tlrs_pool *pool, const tlrs_stations *stations, tlrs_order order,
                             int64_t tile, tlrs_tiling *tiling, tlrs_error *err) {
    if (tile < 1) return TLRS_FAIL(err, TLRS_EUSAGE, "a tile must hold at least one station");
    int64_t count = stations->count;
    tile = tlrs_min(tile, tlrs_max(count, 1));
    *tiling = (tlrs_tiling){.station_count = count, .tile_count = tlrs_ceil_div(count, tile)};
    TLRS_ALLOC(pool, tiling->station, count, err);
    TLRS_ALLOC(pool, tiling->tile_start, tiling->tile_count + 1, err);
    for (int64_t i = 0; i <= tiling->tile_count; i++)
        tiling->tile_start[i] = tlrs_min(i * tile, count);
    for (int64_t i = 0; i < count; i++) tiling->station[i] = i;
    if (order == TLRS_ORDER_NONE || count < 2) return TLRS_OK;
    curve path = {tile, order == TLRS_ORDER_HILBERT};
    return sort_along_curve(stations, path, tiling->station, err);
}
