#include "survey/traveltime_cell.h"

#include "core/neighbours.h"

#include <math.h>
#include <string.h>

/* In seconds. Together these keep interpolated times within 0.5 ms of a solve. */
static const double MOST_MISS = 1e-3, MOST_HIDDEN = 2e-4;
static const double KINK_WEIGHT = 5;

static int32_t middle(int32_t low, int32_t high) {
    return low + (high - low) / 2;
}

tlrs_cell tlrs_cell_of(const tlrs_box *box) {
    tlrs_cell cell;
    for (int axis = 0; axis < 3; axis++) {
        const int32_t low = box->low[axis], high = box->high[axis], half = middle(low, high),
                      spread[] = {low, middle(low, half), half, middle(half, high), high};
        cell.count[axis] = (int)tlrs_min(high - low + 1, TLRS_CELL_SIDE);
        for (int i = 0; i < TLRS_CELL_SIDE; i++)
            cell.at[axis][i] = high - low < TLRS_CELL_SIDE ? low + i : spread[i];
    }
    return cell;
}

void tlrs_cell_node(const tlrs_cell *cell, int number, int32_t at[3]) {
    for (int axis = 0; axis < 3; number /= cell->count[axis++])
        at[axis] = cell->at[axis][number % cell->count[axis]];
}

static int32_t last_of(const tlrs_cell *cell, int axis) {
    return cell->at[axis][cell->count[axis] - 1];
}

static bool has_every_point(const tlrs_cell *cell, int axis) {
    return last_of(cell, axis) - cell->at[axis][0] < TLRS_CELL_SIDE;
}

/* Of node i in the parabola through three nodes that are `apart` in the list. */
static double lagrange_weight(const int32_t *nodes, int apart, int i, int32_t at) {
    double weight = 1;
    for (int other = 0; other < 3 * apart; other += apart)
        if (other != i) weight *= (double)(at - nodes[other]) / (nodes[i] - nodes[other]);
    return weight;
}

/* Along the line of nodes that starts at `first`, the second and the fourth are compared with the
 * parabola through the others. Of a smooth time they miss by one cubic, and the parabolas of the
 * halves do eight times better. The rest of the miss is a kink's, which may be larger between the
 * nodes, and so counts several times. */
TLRS_VECTORISED static double line_miss(const tlrs_cell *cell, const tlrs_traveltime_nodes *nodes,
                                        int axis, const int32_t first[3]) {
    const int32_t *along = cell->at[axis];
    const float *values[TLRS_CELL_SIDE];
    double weight[2][3], cubic[2] = {1, 1}, xyz[2][3], worst = 0;
    int32_t at[] = {first[0], first[1], first[2]};
    for (int node = 0; node < TLRS_CELL_SIDE; node++) {
        at[axis] = along[node];
        values[node] = tlrs_traveltime_nodes_find(nodes, at);
        if (node % 2 == 0) continue;
        tlrs_point_lattice_place(&nodes->lattice, at, xyz[node / 2]);
        for (int coarse = 0; coarse < TLRS_CELL_SIDE; coarse += 2) {
            weight[node / 2][coarse / 2] = lagrange_weight(along, 2, coarse, at[axis]);
            cubic[node / 2] *= at[axis] - along[coarse];
        }
    }
    const double size = fmax(fabs(cubic[0]), fabs(cubic[1])),
                 gain[] = {size / cubic[0], size / cubic[1]}, *stations = nodes->stations->xyz;
    const int64_t count = nodes->stations->count;
#pragma omp simd reduction(max : worst)
    for (int64_t i = 0; i < count; i++) {
        const double low = gain[0] * (weight[0][0] * values[0][i] + weight[0][1] * values[2][i] +
                                      weight[0][2] * values[4][i] - values[1][i]),
                     high = gain[1] * (weight[1][0] * values[0][i] + weight[1][1] * values[2][i] +
                                       weight[1][2] * values[4][i] - values[3][i]),
                     miss = fabs(low + high) / 2 + KINK_WEIGHT * fabs(low - high),
                     to_low = tlrs_distance(xyz[0], stations + 3 * i),
                     to_high = tlrs_distance(xyz[1], stations + 3 * i),
                     seconds = miss * (to_low > to_high ? to_low : to_high);
        worst = seconds > worst ? seconds : worst;
    }
    return worst;
}

static double solved_miss(const tlrs_cell *cell, const tlrs_traveltime_nodes *nodes, int axis) {
    double worst = 0;
    for (int number = 0; number < tlrs_cell_node_count(cell); number++) {
        int32_t at[3];
        tlrs_cell_node(cell, number, at);
        if (at[axis] == cell->at[axis][0]) worst = fmax(worst, line_miss(cell, nodes, axis, at));
    }
    return worst;
}

static double slowness_at(const tlrs_traveltime_nodes *nodes, const int32_t at[3], double xyz[3]) {
    tlrs_point_lattice_place(&nodes->lattice, at, xyz);
    return 1 / tlrs_velocity_at(nodes->model, xyz);
}

/* The largest delay, on the way from `from` to the coordinate `end`, that a slowness linear between
 * the two would not give. */
static double delay_between(const tlrs_traveltime_nodes *nodes, const int32_t from[3], int axis,
                            int32_t end) {
    const int32_t stride = nodes->lattice.stride[axis];
    int32_t at[] = {from[0], from[1], from[2]};
    double before[3], xyz[3], delay = 0, worst = 0;
    at[axis] = end;
    const double last = slowness_at(nodes, at, xyz), first = slowness_at(nodes, from, before);
    for (at[axis] = from[axis] + stride; at[axis] < end; at[axis] += stride) {
        const double share = (double)(at[axis] - from[axis]) / (end - from[axis]),
                     excess = slowness_at(nodes, at, xyz) - first - share * (last - first);
        delay += excess * tlrs_distance(before, xyz);
        worst = fmax(worst, fabs(delay));
        memcpy(before, xyz, sizeof xyz);
    }
    return worst;
}

/* Waves go round a small slow body between the nodes, so only the model itself shows it. */
static double hidden_miss(const tlrs_cell *cell, const tlrs_traveltime_nodes *nodes, int axis) {
    const int u = (axis + 1) % 3, v = (axis + 2) % 3;
    const int32_t *stride = nodes->lattice.stride;
    double worst = 0;
    int32_t at[3];
    for (at[u] = cell->at[u][0]; at[u] <= last_of(cell, u); at[u] += stride[u])
        for (at[v] = cell->at[v][0]; at[v] <= last_of(cell, v); at[v] += stride[v])
            for (int i = 0; i + 1 < TLRS_CELL_SIDE; i++) {
                at[axis] = cell->at[axis][i];
                worst = fmax(worst, delay_between(nodes, at, axis, cell->at[axis][i + 1]));
            }
    return worst;
}

int tlrs_cell_rough_axis(const tlrs_cell *cell, const tlrs_traveltime_nodes *nodes) {
    double miss[3] = {0}, hidden[3] = {0};
    int roughest = 0, most_hidden = 0;
    for (int axis = 0; axis < 3; axis++) {
        if (!has_every_point(cell, axis)) miss[axis] = solved_miss(cell, nodes, axis);
        if (miss[axis] > miss[roughest]) roughest = axis;
    }
    if (miss[0] + miss[1] + miss[2] > MOST_MISS) return roughest;
    for (int axis = 0; axis < 3; axis++) {
        if (!has_every_point(cell, axis)) hidden[axis] = hidden_miss(cell, nodes, axis);
        if (hidden[axis] > hidden[most_hidden]) most_hidden = axis;
    }
    return hidden[most_hidden] > MOST_HIDDEN ? most_hidden : -1;
}

bool tlrs_cell_weights(const tlrs_cell *cell, const tlrs_traveltime_nodes *nodes,
                       const int32_t at[3], tlrs_node_weights *sum) {
    sum->count = 0;
    for (int number = 0; number < TLRS_STENCIL_NODES; number++) {
        int32_t node[3];
        double weight = 1;
        for (int axis = 0, rest = number; axis < 3; axis++, rest /= 3) {
            const int32_t *half = cell->at[axis] + (at[axis] > cell->at[axis][2] ? 2 : 0);
            const bool exact = has_every_point(cell, axis);
            node[axis] = exact ? at[axis] : half[rest % 3];
            weight *= exact ? rest % 3 == 0 : lagrange_weight(half, 1, rest % 3, at[axis]);
        }
        if (weight == 0) continue;
        sum->nodes[sum->count] = tlrs_traveltime_nodes_find(nodes, node);
        if (!sum->nodes[sum->count]) return false;
        sum->weights[sum->count++] = weight;
    }
    return true;
}
