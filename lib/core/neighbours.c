#include "core/neighbours.h"

#include <math.h>
#include <stdlib.h>

static int ascending(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

double tlrs_quantile(double *values, int64_t count, double share) {
    qsort(values, (size_t)count, sizeof *values, ascending);
    return values[(int64_t)(share * (double)(count - 1))];
}

/* Over the stations listed, or over the first `count` where there is no list. */
static double extent(const double *xyz, const int64_t *list, int64_t count, int axis) {
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        double value = xyz[3 * (list ? list[i] : i) + axis];
        low = value < low ? value : low;
        high = value > high ? value : high;
    }
    return count ? high - low : 0;
}

double tlrs_stations_resolution(const tlrs_stations *stations) {
    double size = 0;
    for (int axis = 0; axis < 3; axis++)
        size = fmax(size, extent(stations->xyz, NULL, stations->count, axis));
    return 1e-6 * size;
}

/* Quickselect: leaves no greater key before the middle of the list, and no smaller one after. */
static void split_at_middle(const double *key, int64_t *list, int64_t count) {
    int64_t middle = count / 2;
    for (int64_t low = 0, high = count - 1; low < high;) {
        uint64_t draw = tlrs_random_bits((uint64_t)low, (uint64_t)high);
        double pivot = key[3 * list[low + (int64_t)(draw % (uint64_t)(high - low + 1))]];
        int64_t i = low, j = high;
        while (i <= j) {
            while (key[3 * list[i]] < pivot) i++;
            while (key[3 * list[j]] > pivot) j--;
            if (i > j) break;
            int64_t swapped = list[i];
            list[i++] = list[j];
            list[j--] = swapped;
        }
        if (j < middle) low = i;
        if (middle < i) high = j;
    }
}

static void build(tlrs_neighbours *tree, int64_t first, int64_t count) {
    if (count < 2) return;
    int64_t *list = tree->station + first, half = count / 2;
    int8_t *widest = &tree->axis[first + half];
    double width = 0;
    for (int8_t axis = 0; axis < 3; axis++) {
        double along = extent(tree->stations.xyz, list, count, axis);
        if (along > width) *widest = axis;
        width = fmax(width, along);
    }
    split_at_middle(tree->stations.xyz + *widest, list, count);
    build(tree, first, half);
    build(tree, first + half + 1, count - half - 1);
}

tlrs_status tlrs_neighbours_make(tlrs_pool *pool, const tlrs_stations *stations,
                                 tlrs_neighbours *neighbours, tlrs_error *err) {
    neighbours->stations = *stations;
    TLRS_ALLOC(pool, neighbours->station, stations->count, err);
    TLRS_ALLOC(pool, neighbours->axis, stations->count, err);
    for (int64_t i = 0; i < stations->count; i++) neighbours->station[i] = i;
    build(neighbours, 0, stations->count);
    return TLRS_OK;
}

typedef struct {
    const tlrs_neighbours *tree;
    const double *xyz;
    double reach;
    tlrs_neighbour_visitor *visitor;
    void *state;
} query;

static void descend(query *q, tlrs_span range) {
    if (range.count == 0) return;
    int64_t half = range.count / 2, middle = range.first + half;
    int64_t station = q->tree->station[middle];
    const double *xyz = q->tree->stations.xyz + 3 * station;
    double beyond = q->xyz[q->tree->axis[middle]] - xyz[q->tree->axis[middle]];
    tlrs_span sides[2] = {{range.first, half}, {middle + 1, range.count - half - 1}};
    descend(q, sides[beyond > 0]);
    if (fabs(beyond) > q->reach) return;
    double distance = tlrs_distance(xyz, q->xyz);
    if (distance <= q->reach) q->reach = q->visitor(q->state, station, distance, q->reach);
    descend(q, sides[beyond <= 0]);
}

void tlrs_neighbours_visit(const tlrs_neighbours *neighbours, const double xyz[3], double reach,
                           tlrs_neighbour_visitor *visitor, void *state) {
    query q = {neighbours, xyz, reach, visitor, state};
    descend(&q, (tlrs_span){0, neighbours->stations.count});
}

typedef struct {
    double beyond;
    int64_t station;
} nearest_beyond;

static double keep_if_beyond(void *state, int64_t station, double distance, double reach) {
    nearest_beyond *nearest = state;
    if (distance <= nearest->beyond) return reach;
    nearest->station = station;
    return distance;
}

int64_t tlrs_neighbours_nearest(const tlrs_neighbours *neighbours, const double xyz[3],
                                double beyond) {
    nearest_beyond nearest = {beyond, -1};
    tlrs_neighbours_visit(neighbours, xyz, INFINITY, keep_if_beyond, &nearest);
    return nearest.station;
}

typedef struct {
    int count, most;
    int64_t *station;
    double *distance;
} closest_few;

static double insert_in_order(void *state, int64_t station, double distance, double reach) {
    closest_few *few = state;
    int at = few->count < few->most ? few->count++ : few->most - 1;
    for (; at > 0 && few->distance[at - 1] > distance; at--) {
        few->station[at] = few->station[at - 1];
        few->distance[at] = few->distance[at - 1];
    }
    few->station[at] = station;
    few->distance[at] = distance;
    return few->count == few->most ? few->distance[few->most - 1] : reach;
}

int tlrs_neighbours_closest(const tlrs_neighbours *neighbours, const double xyz[3], int most,
                            int64_t *station, double *distance) {
    closest_few few = {.most = most};
    few.station = station;
    few.distance = distance;
    tlrs_neighbours_visit(neighbours, xyz, INFINITY, insert_in_order, &few);
    return few.count;
}
