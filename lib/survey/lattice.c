#include "survey/lattice.h"

#include <math.h>
#include <stdlib.h>

enum { FEWEST_NODES = 4 };

typedef struct {
    double xy[2], distance; /* from the central station */
    int64_t station;
} spot;

/* Least squares for xy = origin + i step[0] + j step[1], over the nodes placed so far. */
typedef struct {
    double normal[3][3], right[3][2];
    double basis[3][2]; /* the two steps, then the origin */
} fit;

static double cross(const double a[2], const double b[2]) {
    return a[0] * b[1] - a[1] * b[0];
}

static void fit_add(fit *so_far, const double node[2], const double xy[2], double weight) {
    const double terms[] = {node[0], node[1], 1};
    for (int row = 0; row < 3; row++) {
        for (int k = 0; k < 3; k++) so_far->normal[row][k] += weight * terms[row] * terms[k];
        for (int k = 0; k < 2; k++) so_far->right[row][k] += weight * terms[row] * xy[k];
    }
}

static void fit_solve(fit *so_far) {
    double(*m)[3] = so_far->normal, cofactor[3][3], determinant = 0;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            cofactor[i][j] = m[(i + 1) % 3][(j + 1) % 3] * m[(i + 2) % 3][(j + 2) % 3] -
                             m[(i + 1) % 3][(j + 2) % 3] * m[(i + 2) % 3][(j + 1) % 3];
    for (int j = 0; j < 3; j++) determinant += m[0][j] * cofactor[0][j];
    for (int i = 0; i < 3; i++)
        for (int k = 0; k < 2; k++) {
            so_far->basis[i][k] = 0;
            for (int j = 0; j < 3; j++)
                so_far->basis[i][k] += cofactor[j][i] * so_far->right[j][k] / determinant;
        }
}

/* A place in steps from the origin. */
static void locate(const fit *so_far, const double xy[2], double steps[2]) {
    const double(*basis)[2] = so_far->basis;
    const double offset[] = {xy[0] - basis[2][0], xy[1] - basis[2][1]};
    steps[0] = cross(offset, basis[1]) / cross(basis[0], basis[1]);
    steps[1] = cross(basis[0], offset) / cross(basis[0], basis[1]);
}

static int by_distance(const void *left, const void *right) {
    const spot *a = left, *b = right;
    return (a->distance > b->distance) - (a->distance < b->distance);
}

static void sort_from(const tlrs_stations *stations, const double centre[2], spot *spots) {
    for (int64_t i = 0; i < stations->count; i++) {
        const double x = stations->xyz[3 * i] - centre[0], y = stations->xyz[3 * i + 1] - centre[1];
        spots[i] = (spot){{x, y}, hypot(x, y), i};
    }
    qsort(spots, (size_t)stations->count, sizeof *spots, by_distance);
}

/* The first step leads to the nearest station, and the second to the nearest off that line. A line
 * gets a second step at right angles, which no station takes. */
static void start_fit(const spot *spots, int64_t count, fit *so_far) {
    const double *first = spots[1].xy, length = spots[1].distance;
    double second[] = {-first[1], first[0]};
    for (const spot *at = spots + count - 1; at > spots + 1; at--)
        if (fabs(cross(first, at->xy)) > 0.5 * length * at->distance)
            second[0] = at->xy[0], second[1] = at->xy[1];
    fit_add(so_far, (double[]){0, 0}, spots->xy, 1e-3);
    fit_add(so_far, (double[]){1, 0}, first, 1e-3);
    fit_add(so_far, (double[]){0, 1}, second, 1e-3);
    fit_solve(so_far);
}

/* Working outwards keeps a rounding error in the first steps from adding up to a whole node. */
static bool place_nodes(const tlrs_stations *stations, const spot *spots, tlrs_lattice *lattice) {
    const double most_nodes = 2 * (double)stations->count;
    fit so_far = {0};
    double steps[2];
    start_fit(spots, stations->count, &so_far);
    for (const spot *at = spots; at < spots + stations->count; at++) {
        locate(&so_far, at->xy, steps);
        const double node[] = {round(steps[0]), round(steps[1])};
        if (!(fabs(node[0]) < most_nodes && fabs(node[1]) < most_nodes)) return false;
        for (int k = 0; k < 2; k++) lattice->node[at->station][k] = (int64_t)node[k];
        fit_add(&so_far, node, at->xy, 1);
        fit_solve(&so_far);
    }
    const double level = stations->xyz[3 * spots->station + 2];
    for (const spot *at = spots; at < spots + stations->count; at++) {
        const int64_t *node = lattice->node[at->station];
        locate(&so_far, at->xy, steps);
        if (!(hypot(steps[0] - (double)node[0], steps[1] - (double)node[1]) <= 0.1) ||
            fabs(stations->xyz[3 * at->station + 2] - level) > 0.1 * spots[1].distance)
            return false;
    }
    for (int k = 0; k < 4; k++) lattice->step[k / 2][k % 2] = so_far.basis[k / 2][k % 2];
    return true;
}

static void count_from_zero(int64_t count, tlrs_lattice *lattice) {
    for (int k = 0; k < 2; k++) {
        int64_t least = 0, most = 0;
        for (int64_t i = 0; i < count; i++) {
            least = tlrs_min(least, lattice->node[i][k]);
            most = tlrs_max(most, lattice->node[i][k]);
        }
        for (int64_t i = 0; i < count; i++) lattice->node[i][k] -= least;
        lattice->count[k] = most - least + 1;
    }
}

tlrs_status tlrs_lattice_find(tlrs_pool *pool, const tlrs_stations *stations, tlrs_lattice *lattice,
                              tlrs_error *err) {
    const int64_t count = stations->count;
    double centre[2] = {0};
    spot *spots;
    bool *taken;
    *lattice = (tlrs_lattice){0};
    if (count < FEWEST_NODES) return TLRS_OK;
    TLRS_ALLOC(pool, spots, count, err);
    TLRS_ALLOC(pool, lattice->node, count, err);
    for (int64_t i = 0; i < 2 * count; i++)
        centre[i % 2] += stations->xyz[i / 2 * 3 + i % 2] / (double)count;
    sort_from(stations, centre, spots);
    sort_from(stations, stations->xyz + 3 * spots->station, spots);
    if (spots[1].distance == 0 || !place_nodes(stations, spots, lattice)) return TLRS_OK;
    count_from_zero(count, lattice);
    const int64_t nodes = lattice->count[0] * lattice->count[1];
    if (3 * nodes > 4 * count) return TLRS_OK;
    TLRS_ALLOC(pool, taken, nodes, err);
    for (int64_t i = 0; i < count; i++) {
        bool *node = &taken[lattice->node[i][0] * lattice->count[1] + lattice->node[i][1]];
        if (*node) return TLRS_OK;
        *node = true;
    }
    lattice->dimensions = lattice->count[1] == 1 ? 2 : 3;
    return TLRS_OK;
}
