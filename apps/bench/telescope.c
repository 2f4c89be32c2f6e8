#include "bench/telescope.h"

#include "core/scratch.h"

#include <stdlib.h>

enum { SLOPE_KINDS = 2 * TLRS_STARS, KINDS = SLOPE_KINDS + TLRS_TARGETS };
static const double OUTER_SCALE = 25, FRIED_LENGTH = 0.15, SLOPE_NOISE = 0.3 /* a variance */;
static const double STAR_RING = 9.7e-5, TARGET_RING = 4.85e-5; /* 20 and 10 seconds of arc */
static const double FRAME = 1e-3,
                    MEMORY = 0.995; /* the seconds of a step, and the phase it keeps */

const tlrs_layers tlrs_true_layers = {{{0.40, {5, 2}},
                                       {0.12, {7, -3}},
                                       {0.08, {-4, 9}},
                                       {0.05, {11, 6}},
                                       {0.04, {-13, -7}},
                                       {0.06, {18, 4}},
                                       {0.09, {26, -9}},
                                       {0.08, {21, 16}},
                                       {0.05, {-8, 17}},
                                       {0.03, {6, -11}}}};

/* Von Karman's covariance, with the Bessel function K(5/6) from its integral over cosh t. */
static double karman(double distance) {
    const double x = 2 * M_PI * distance / OUTER_SCALE, step = 0.2,
                 variance = 0.0863 * pow(OUTER_SCALE / FRIED_LENGTH, 5.0 / 3);
    double bessel = exp(-x) / 2;
    for (int k = 1; k < 100; k++) bessel += exp(-x * cosh(k * step)) * cosh(k * step * 5 / 6);
    return x > 0 ? variance * pow(2, 1.0 / 6) / tgamma(5.0 / 6) * pow(x, 5.0 / 6) * bessel * step
                 : variance;
}

static int nearest_first(const void *a, const void *b) {
    const double *p = a, *q = b, gap = p[0] * p[0] + p[1] * p[1] - q[0] * q[0] - q[1] * q[1];
    const double order = gap != 0 ? gap : p[1] != q[1] ? p[1] - q[1] : p[0] - q[0];
    return (order > 0) - (order < 0);
}

/* The subapertures across a square that holds the pupil. */
static int64_t across(int64_t points) {
    return 2 * (int64_t)ceil(sqrt((double)points / M_PI) + 0.5);
}

tlrs_status tlrs_telescope_make(tlrs_pool *pool, int64_t slopes, tlrs_telescope *telescope,
                                tlrs_error *err) {
    telescope->points = tlrs_ceil_div(slopes, SLOPE_KINDS);
    const int64_t side = across(telescope->points);
    double c[TLRS_KARMAN_PIECES + 3];
    TLRS_ALLOC(pool, telescope->centre, side * side, err);
    TLRS_ALLOC(pool, telescope->karman, TLRS_KARMAN_PIECES, err);
    for (int64_t i = 0; i < side * side; i++)
        for (int k = 0; k < 2; k++)
            telescope->centre[i][k] = (double)(2 * (k ? i / side : i % side) + 1 - side) / 2;
    qsort(telescope->centre, (size_t)(side * side), sizeof *telescope->centre, nearest_first);
    for (int64_t i = 0; i < telescope->points; i++)
        for (int k = 0; k < 2; k++) telescope->centre[i][k] *= TLRS_SUBAPERTURE;
    for (int i = 0; i < TLRS_KARMAN_PIECES + 3; i++)
        c[i] = karman(pow((i - 1) * TLRS_KARMAN_STEP, 2));
    for (int i = 0; i < TLRS_KARMAN_PIECES; i++) {
        const double rise = c[i + 2] - c[i + 1], first = (c[i + 2] - c[i]) / 2,
                     last = (c[i + 3] - c[i + 1]) / 2;
        double *cubic = telescope->karman[i];
        cubic[0] = c[i + 1], cubic[1] = first;
        cubic[2] = 3 * rise - 2 * first - last, cubic[3] = first + last - 2 * rise;
    }
    for (int i = 0; i < TLRS_STARS + TLRS_TARGETS; i++) {
        const bool star = i < TLRS_STARS;
        const double angle = 2 * M_PI * i / (star ? TLRS_STARS : TLRS_TARGETS);
        telescope->direction[i][0] = (star ? STAR_RING : TARGET_RING) * cos(angle);
        telescope->direction[i][1] = (star ? STAR_RING : TARGET_RING) * sin(angle);
    }
    return TLRS_OK;
}

static tlrs_status host_matrix(tlrs_pool *pool, int64_t rows, int64_t columns, tlrs_doubles *matrix,
                               tlrs_error *err) {
    *matrix = (tlrs_doubles){NULL, rows, columns, rows};
    TLRS_ALLOC(pool, matrix->at, rows * columns, err);
    return TLRS_OK;
}

/* One kind's columns of the slopes' covariance with slopes and phases. A value depends only on the
 * offset of its two subapertures, so each is found once, in `table`. */
static void fill_covariance(const tlrs_telescope *telescope, int other, double *table,
                            tlrs_doubles columns) {
    const int64_t points = telescope->points, reach = across(points), side = 2 * reach + 1;
    const int seen = other < SLOPE_KINDS ? other : 2 * (other - TLRS_STARS);
#pragma omp parallel for
    for (int kind = 0; kind < SLOPE_KINDS; kind++) {
        double *middle = table + kind * side * side + reach * (side + 1);
        for (int64_t y = -reach; y <= reach; y++)
            for (int64_t x = -reach; x <= reach; x++)
                middle[y * side + x] = tlrs_slope_covariance(telescope, &tlrs_true_layers, kind,
                                                             seen, TLRS_SUBAPERTURE * (double)x,
                                                             TLRS_SUBAPERTURE * (double)y, 0);
        middle[0] += kind == other ? SLOPE_NOISE : 0;
        for (int64_t j = 0; j < points; j++)
            for (int64_t i = 0; i < points; i++) {
                const double *a = telescope->centre[i], *b = telescope->centre[j];
                columns.at[j * columns.pitch + kind * points + i] = middle[lrint(
                    ((a[1] - b[1]) * (double)side + a[0] - b[0]) * (1 / TLRS_SUBAPERTURE))];
            }
    }
}

/* Each target's mean phase does nothing to an image, and is taken out. */
static void store_target(tlrs_doubles transposed, int target, float *a) {
    const int64_t points = transposed.columns;
#pragma omp parallel for
    for (int64_t slope = 0; slope < transposed.rows; slope++) {
        const double *gains = transposed.at + slope;
        double mean = 0;
        for (int64_t i = 0; i < points; i++) mean += gains[i * transposed.pitch] / (double)points;
        for (int64_t i = 0; i < points; i++)
            a[(slope * TLRS_TARGETS + target) * points + i] =
                (float)(gains[i * transposed.pitch] - mean);
    }
}

tlrs_status tlrs_telescope_reconstructor(tlrs_pool *pool, const tlrs_telescope *telescope,
                                         tlrs_device_choice device, float **a, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int64_t points = telescope->points, slopes = SLOPE_KINDS * points,
                  side = 2 * across(points) + 1;
    tlrs_lapack lapack;
    tlrs_doubles all, some;
    double *table;
    TLRS_TRY(tlrs_lapack_open(scratch, device, (int64_t[]){slopes, slopes}, &lapack, err));
    TLRS_TRY(tlrs_doubles_make(scratch, &lapack, slopes, KINDS * points, &all, err));
    TLRS_TRY(host_matrix(scratch, slopes, points, &some, err));
    TLRS_ALLOC(scratch, table, SLOPE_KINDS * side * side, err);
    TLRS_ALLOC(pool, *a, (TLRS_TARGETS * points + 1) * (slopes + 1), err);
    for (int other = 0; other < KINDS; other++) {
        fill_covariance(telescope, other, table, some);
        tlrs_doubles_transfer(&lapack, tlrs_doubles_columns(all, other * points, points), some);
    }
    const tlrs_doubles square = tlrs_doubles_columns(all, 0, slopes);
    lapack.factor(&lapack, square);
    lapack.solve(&lapack, square, tlrs_doubles_columns(all, slopes, TLRS_TARGETS * points));
    for (int target = 0; target < TLRS_TARGETS; target++) {
        tlrs_doubles_transfer(&lapack, some,
                              tlrs_doubles_columns(all, slopes + target * points, points));
        store_target(some, target, *a);
    }
    return tlrs_lapack_check(&lapack, err);
}

/* A layer's nodes fill a square about the axis, row by row. */
typedef struct {
    tlrs_span nodes;
    int64_t side;
    double spacing;
} screen;

static double node_place(const screen *layer, int64_t node, int axis) {
    const int64_t along = axis ? node / layer->side : node % layer->side;
    return layer->spacing * (double)(2 * along + 1 - layer->side) / 2;
}

/* Adds the weights that interpolate the layer at (x, y) to a column. It is 0 beyond its nodes. */
static void interpolate(const screen *layer, double x, double y, double gain, double *column) {
    const double middle = (double)(layer->side - 1) / 2, u = x / layer->spacing + middle,
                 v = y / layer->spacing + middle;
    for (int64_t j = (int64_t)floor(v); j <= (int64_t)floor(v) + 1; j++)
        for (int64_t i = (int64_t)floor(u); i <= (int64_t)floor(u) + 1; i++)
            if (i >= 0 && j >= 0 && i < layer->side && j * layer->side + i < layer->nodes.count)
                column[layer->nodes.first + j * layer->side + i] +=
                    gain * (1 - fabs(u - (double)i)) * (1 - fabs(v - (double)j));
}

/* The filter's equation has the transposes of the transition and of the sensors for A and B. */
static void add_layer(const tlrs_telescope *telescope, int l, const tlrs_riccati *equation) {
    const tlrs_layer truth = tlrs_true_layers.at[l];
    const double height = l * TLRS_LAYER_SPACING;
    const int64_t n = equation->q.rows;
    screen layer = {.nodes = tlrs_share(n, l, TLRS_LAYERS)};
    layer.side = (int64_t)ceil(sqrt((double)layer.nodes.count));
    layer.spacing =
        (TLRS_SUBAPERTURE * (double)across(telescope->points) + 2 * height * STAR_RING) /
        (double)layer.side;
#pragma omp parallel for
    for (int64_t j = 0; j < layer.nodes.count; j++) {
        const double x = node_place(&layer, j, 0), y = node_place(&layer, j, 1);
        const int64_t column = (layer.nodes.first + j) * n;
        interpolate(&layer, x - FRAME * truth.wind[0], y - FRAME * truth.wind[1], MEMORY,
                    equation->a.at + column);
        for (int64_t i = 0; i < layer.nodes.count; i++)
            equation->q.at[column + layer.nodes.first + i] =
                (1 - MEMORY * MEMORY) * truth.strength *
                tlrs_phase_covariance(telescope, node_place(&layer, i, 0) - x,
                                      node_place(&layer, i, 1) - y);
    }
#pragma omp parallel for
    for (int64_t slope = 0; slope < equation->r.rows; slope++) {
        const int64_t kind = slope / telescope->points;
        const double *centre = telescope->centre[slope % telescope->points],
                     *star = telescope->direction[kind / 2];
        for (int sign = -1; sign <= 1; sign += 2) {
            const double half = sign * TLRS_SUBAPERTURE / 2;
            interpolate(&layer, centre[0] + height * star[0] + (kind % 2 ? 0 : half),
                        centre[1] + height * star[1] + (kind % 2 ? half : 0), sign,
                        equation->b.at + slope * n);
        }
    }
}

tlrs_status tlrs_telescope_filter(tlrs_pool *pool, int64_t states, int64_t slopes,
                                  tlrs_riccati *equation, tlrs_error *err) {
    tlrs_telescope telescope;
    *equation = (tlrs_riccati){.tolerance = TLRS_RICCATI_TOLERANCE};
    TLRS_TRY(tlrs_telescope_make(pool, slopes, &telescope, err));
    TLRS_TRY(host_matrix(pool, states, states, &equation->a, err));
    TLRS_TRY(host_matrix(pool, states, slopes, &equation->b, err));
    TLRS_TRY(host_matrix(pool, states, states, &equation->q, err));
    TLRS_TRY(host_matrix(pool, slopes, slopes, &equation->r, err));
    TLRS_TRY(host_matrix(pool, states, states, &equation->p, err));
    for (int l = 0; l < TLRS_LAYERS; l++) add_layer(&telescope, l, equation);
    for (int64_t i = 0; i < slopes; i++) equation->r.at[i * (slopes + 1)] = SLOPE_NOISE;
    return TLRS_OK;
}
