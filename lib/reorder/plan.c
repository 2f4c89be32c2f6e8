#include "reorder/plan.h"

#include "core/neighbours.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DIRECTIONS = 256 }; /* This bounds the cost of fitting a rectangle to a round hull. */

static const double REPEAT_SCATTER = 1; /* metres; a smaller spacing may be that between repeats */

static int by_coordinates(const void *a, const void *b, void *xyz) {
    int64_t i = *(const int64_t *)a, j = *(const int64_t *)b;
    const double *left = (const double *)xyz + 3 * i, *right = (const double *)xyz + 3 * j;
    for (int axis = 0; axis < 3; axis++)
        if (left[axis] != right[axis]) return left[axis] < right[axis] ? -1 : 1;
    return (i > j) - (i < j);
}

static tlrs_status sort_stations(tlrs_pool *pool, const tlrs_stations *stations, int64_t **sorted,
                                 tlrs_error *err) {
    TLRS_ALLOC(pool, *sorted, stations->count, err);
    for (int64_t i = 0; i < stations->count; i++) (*sorted)[i] = i;
    qsort_r(*sorted, (size_t)stations->count, sizeof **sorted, by_coordinates, stations->xyz);
    return TLRS_OK;
}

/* Positive if c lies to the left of the way from a to b. */
static double turn(const double *a, const double *b, const double *c) {
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
}

/* Andrew's monotone chain: the lower side forwards, then the upper side backwards. */
static tlrs_status find_hull(tlrs_pool *pool, tlrs_plan *plan, tlrs_error *err) {
    int64_t count = plan->sites.count, *sorted, *hull, top = 0;
    TLRS_TRY(sort_stations(pool, &plan->sites, &sorted, err));
    TLRS_ALLOC(pool, hull, 2 * count, err);
    for (int side = 0; side < 2; side++) {
        int64_t base = top;
        for (int64_t i = 0; i < count; i++) {
            int64_t site = sorted[side ? count - 1 - i : i];
            while (top >= base + 2 &&
                   turn(tlrs_plan_site(plan, hull[top - 2]), tlrs_plan_site(plan, hull[top - 1]),
                        tlrs_plan_site(plan, site)) <= 0)
                top--;
            hull[top++] = site;
        }
        top--;
    }
    plan->hull = hull;
    plan->hull_count = tlrs_max(top, 1);
    return TLRS_OK;
}

static void map_point(const tlrs_plane_map *map, const double *point, double *image) {
    double x = point[0], y = point[1];
    for (int row = 0; row < 2; row++)
        image[row] = map->linear[row][0] * x + map->linear[row][1] * y + map->shift[row];
}

static void map_plan(tlrs_plan *plan, const tlrs_plane_map *map) {
    for (int64_t i = 0; i < plan->sites.count; i++)
        map_point(map, tlrs_plan_site(plan, i), tlrs_plan_site(plan, i));
    tlrs_plane_map before = plan->from_above;
    map_point(map, before.shift, plan->from_above.shift);
    for (int row = 0; row < 2; row++)
        for (int column = 0; column < 2; column++)
            plan->from_above.linear[row][column] = map->linear[row][0] * before.linear[0][column] +
                                                   map->linear[row][1] * before.linear[1][column];
}

typedef struct {
    tlrs_plane_map map; /* to the rectangle's own axes and corner */
    double size[2];
} rectangle;

static rectangle rectangle_along(const tlrs_plan *plan, double x, double y) {
    double norm = hypot(x, y), low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    rectangle box = {.map.linear = {{x / norm, y / norm}, {-y / norm, x / norm}}};
    for (int64_t i = 0; i < plan->hull_count; i++) {
        double uv[2];
        map_point(&box.map, tlrs_plan_site(plan, plan->hull[i]), uv);
        for (int axis = 0; axis < 2; axis++) {
            low[axis] = fmin(low[axis], uv[axis]);
            high[axis] = fmax(high[axis], uv[axis]);
        }
    }
    for (int axis = 0; axis < 2; axis++) {
        box.map.shift[axis] = -low[axis];
        box.size[axis] = high[axis] - low[axis];
    }
    return box;
}

/* The smallest rectangle lies along a side of the hull. The present axes win a close contest. */
static void fit_rectangle(tlrs_plan *plan) {
    rectangle best = rectangle_along(plan, 1, 0);
    double least_area = 0.95 * best.size[0] * best.size[1];
    int64_t stride = tlrs_ceil_div(plan->hull_count, MOST_DIRECTIONS);
    for (int64_t i = 0; i < plan->hull_count && least_area > 0; i += stride) {
        const double *from = tlrs_plan_site(plan, plan->hull[i]);
        const double *to = tlrs_plan_site(plan, plan->hull[(i + 1) % plan->hull_count]);
        rectangle box = rectangle_along(plan, to[0] - from[0], to[1] - from[1]);
        if (!(box.size[0] * box.size[1] < least_area)) continue;
        least_area = box.size[0] * box.size[1];
        best = box;
    }
    const double *along = best.map.linear[best.size[1] > best.size[0]];
    double forwards = along[fabs(along[1]) > fabs(along[0])] < 0 ? -1 : 1;
    best = rectangle_along(plan, forwards * along[0], forwards * along[1]);
    map_plan(plan, &best.map);
    plan->length = best.size[0];
    plan->width = best.size[1];
}

static tlrs_status outline(tlrs_pool *pool, tlrs_plan *plan, tlrs_error *err) {
    TLRS_TRY(find_hull(pool, plan, err));
    fit_rectangle(plan);
    return TLRS_OK;
}

/* True if the survey is taller than it is wide, and many stations have their nearest neighbour
 * more above than beside them. Topography is never that steep. */
static tlrs_status is_steep(tlrs_pool *pool, const tlrs_stations *stations, double width,
                            bool *steep, tlrs_error *err) {
    double top = INFINITY, bottom = -INFINITY, resolution = tlrs_stations_resolution(stations);
    for (int64_t i = 0; i < stations->count; i++) {
        top = fmin(top, stations->xyz[3 * i + 2]);
        bottom = fmax(bottom, stations->xyz[3 * i + 2]);
    }
    *steep = false;
    if (bottom - top <= fmax(width, resolution)) return TLRS_OK;
    tlrs_neighbours neighbours;
    TLRS_TRY(tlrs_neighbours_make(pool, stations, &neighbours, err));
    int64_t steep_count = 0;
    for (int64_t i = 0; i < stations->count; i++) {
        const double *here = stations->xyz + 3 * i;
        const double *next =
            stations->xyz + 3 * tlrs_neighbours_nearest(&neighbours, here, resolution);
        steep_count += fabs(next[2] - here[2]) > hypot(next[0] - here[0], next[1] - here[1]);
    }
    *steep = 10 * steep_count > stations->count;
    return TLRS_OK;
}

typedef struct {
    int64_t *site, number;
} site_labels;

static double label_station(void *state, int64_t station, double distance, double reach) {
    (void)distance;
    site_labels *labels = state;
    if (labels->site[station] < 0) labels->site[station] = labels->number;
    return reach;
}

/* Stations far closer together than even a line would put them count as one place. */
static tlrs_status merge_repeats(tlrs_pool *pool, tlrs_plan *plan, tlrs_error *err) {
    tlrs_stations all = plan->sites;
    tlrs_neighbours neighbours;
    site_labels next = {0};
    TLRS_TRY(tlrs_neighbours_make(pool, &all, &neighbours, err));
    TLRS_ALLOC(pool, plan->sites.xyz, 3 * all.count, err);
    TLRS_ALLOC(pool, plan->site, all.count, err);
    TLRS_ALLOC(pool, next.site, all.count, err);
    double spacing;
    TLRS_TRY(tlrs_stations_spacing(&all, &spacing, err));
    /* One stray station can make the survey long, so the spacing limits the reach too. */
    double even_step = plan->length / (double)all.count;
    double reach = fmax(tlrs_stations_resolution(&all), 0.1 * even_step);
    if (spacing > REPEAT_SCATTER) reach = fmin(reach, spacing / 2);
    for (int64_t i = 0; i < all.count; i++) next.site[i] = -1;
    for (int64_t i = 0; i < all.count; i++) {
        if (next.site[i] < 0) {
            tlrs_neighbours_visit(&neighbours, all.xyz + 3 * i, reach, label_station, &next);
            memcpy(tlrs_plan_site(plan, next.number++), all.xyz + 3 * i, 3 * sizeof *all.xyz);
        }
        plan->site[plan->sorted[i]] = next.site[i];
    }
    plan->sites.count = next.number;
    return next.number < all.count ? outline(pool, plan, err) : TLRS_OK;
}

tlrs_status tlrs_plan_make(tlrs_pool *pool, const tlrs_stations *stations, tlrs_plan *plan,
                           tlrs_error *err) {
    int64_t count = stations->count;
    *plan = (tlrs_plan){.sites.count = count, .from_above.linear = {{1, 0}, {0, 1}}};
    tlrs_stations in_order = {count, NULL};
    TLRS_TRY(sort_stations(pool, stations, &plan->sorted, err));
    TLRS_ALLOC(pool, in_order.xyz, 3 * count, err);
    TLRS_ALLOC(pool, plan->sites.xyz, 3 * count, err);
    for (int64_t i = 0; i < count; i++) {
        memcpy(in_order.xyz + 3 * i, stations->xyz + 3 * plan->sorted[i], 3 * sizeof(double));
        memcpy(tlrs_plan_site(plan, i), in_order.xyz + 3 * i, 2 * sizeof(double));
    }
    /* Map coordinates would swamp the digits of what follows. */
    map_plan(plan, &(tlrs_plane_map){{{1, 0}, {0, 1}}, {-in_order.xyz[0], -in_order.xyz[1]}});
    TLRS_TRY(outline(pool, plan, err));
    TLRS_TRY(is_steep(pool, &in_order, plan->width, &plan->from_side, err));
    if (plan->from_side) {
        for (int64_t i = 0; i < count; i++) tlrs_plan_site(plan, i)[1] = in_order.xyz[3 * i + 2];
        TLRS_TRY(outline(pool, plan, err));
    }
    return merge_repeats(pool, plan, err);
}

void tlrs_plan_stretch(tlrs_plan *plan, const tlrs_plane_map *map) {
    map_plan(plan, map);
    fit_rectangle(plan);
}

void tlrs_plan_locate(const tlrs_plan *plan, const double xyz[3], double uv[3]) {
    map_point(&plan->from_above, xyz, uv);
    uv[2] = 0;
}

double tlrs_plan_inset(const tlrs_plan *plan, const double uv[2]) {
    double inset = INFINITY;
    const double *from = tlrs_plan_site(plan, plan->hull[plan->hull_count - 1]);
    for (int64_t i = 0; i < plan->hull_count; i++) {
        const double *to = tlrs_plan_site(plan, plan->hull[i]);
        double inside = turn(from, to, uv) / tlrs_distance(from, to);
        inset = inside < inset ? inside : inset;
        from = to;
    }
    return inset;
}
