#include "survey/traveltime_tree.h"

/* A grid's nodes are among its points, so none is wasted. A list's are, if the cell is given up. */
enum { GRID_POINTS_A_NODE = 2, LIST_POINTS_A_NODE = 4 };

typedef enum { UNSEEN, REACHED, HALVED, SMOOTH, OUTRIGHT } branch_state;

typedef struct tlrs_branch {
    tlrs_box box;
    branch_state state;
    int axis;         /* along which it is halved */
    int64_t halves;   /* the number of the lower one; the upper one follows */
    tlrs_span listed; /* its part of tree->listed */
} branch;

static const tlrs_points *points_of(const tlrs_traveltime_tree *tree) {
    return tree->nodes.lattice.points;
}

static bool repays_solves(const tlrs_traveltime_tree *tree, const branch *part) {
    const tlrs_cell cell = tlrs_cell_of(&part->box);
    const int64_t nodes = tlrs_cell_node_count(&cell);
    int64_t points = 1;
    if (points_of(tree)->xyz) return part->listed.count >= LIST_POINTS_A_NODE * nodes;
    for (int axis = 0; axis < 3; axis++) points *= part->box.high[axis] - part->box.low[axis] + 1;
    return points >= GRID_POINTS_A_NODE * nodes;
}

static void add_branch(tlrs_traveltime_tree *tree, branch part) {
    part.state = repays_solves(tree, &part) ? UNSEEN : OUTRIGHT;
    tree->branches[tree->count++] = part;
}

/* The tables beside the solves take less than one more branch. */
double tlrs_traveltime_tree_node_bytes(const tlrs_stations *stations) {
    return (double)stations->count * sizeof(float) + 2.0 * sizeof(branch);
}

tlrs_status tlrs_traveltime_tree_make(tlrs_pool *pool, double bytes, tlrs_traveltime_tree *tree,
                                      tlrs_error *err) {
    const tlrs_points *points = points_of(tree);
    const branch root = {.box = tree->nodes.lattice.whole, .listed = {0, points->count}};
    const int64_t nodes = (int64_t)(bytes / tlrs_traveltime_tree_node_bytes(tree->nodes.stations));
    TLRS_TRY(tlrs_traveltime_nodes_make(pool, nodes, &tree->nodes, err));
    TLRS_RESERVE(pool, tree->branches, nodes + 1, err);
    TLRS_RESERVE(pool, tree->reached, nodes + 1, err);
    TLRS_RESERVE(pool, tree->listed, points->xyz ? points->count : 0, err);
    for (int64_t i = 0; points->xyz && i < points->count; i++) tree->listed[i] = i;
    add_branch(tree, root);
    return TLRS_OK;
}

/* The halves share their middle, whose points are the lower one's. */
static branch *leaf_at(const tlrs_traveltime_tree *tree, const int32_t at[3]) {
    branch *part = tree->branches;
    while (part->state == HALVED) {
        branch *lower = tree->branches + part->halves;
        part = lower + (at[part->axis] > lower->box.high[part->axis]);
    }
    return part;
}

static void halve(tlrs_traveltime_tree *tree, branch *whole) {
    const int axis = whole->axis;
    branch lower = *whole, upper = *whole;
    lower.box.high[axis] = upper.box.low[axis] = tlrs_cell_of(&whole->box).at[axis][2];
    lower.listed.count = 0;
    for (int64_t i = 0; points_of(tree)->xyz && i < whole->listed.count; i++) {
        int64_t *listed = tree->listed + whole->listed.first;
        const int64_t point = listed[i];
        int32_t at[3];
        tlrs_point_lattice_find(&tree->nodes.lattice, point, at);
        if (at[axis] > lower.box.high[axis]) continue;
        listed[i] = listed[lower.listed.count];
        listed[lower.listed.count++] = point;
    }
    upper.listed.first += lower.listed.count;
    upper.listed.count -= lower.listed.count;
    whole->state = HALVED;
    whole->halves = tree->count;
    add_branch(tree, lower);
    add_branch(tree, upper);
}

/* A grid is taken layer by layer, so the nodes above every unfinished cell are done with. */
static void forget_finished(tlrs_traveltime_tree *tree, int64_t first_point) {
    int32_t at[3];
    tlrs_point_lattice_find(&tree->nodes.lattice, first_point, at);
    if (points_of(tree)->xyz || at[2] <= tree->forgotten) return;
    int32_t level = at[2];
    for (const branch *part = tree->branches; part < tree->branches + tree->count; part++)
        if ((part->state == UNSEEN || part->state == SMOOTH) && part->box.high[2] >= at[2])
            level = (int32_t)tlrs_min(level, part->box.low[2]);
    if (level > tree->forgotten) tlrs_traveltime_nodes_forget(&tree->nodes, level);
    tree->forgotten = level;
}

/* Asks for the nodes of the unseen cells that hold these points, and counts those cells. */
static int64_t reach(tlrs_traveltime_tree *tree, tlrs_span points) {
    tlrs_traveltime_nodes *nodes = &tree->nodes;
    int64_t count = 0;
    for (int64_t point = points.first; point < points.first + points.count; point++) {
        int32_t at[3];
        tlrs_point_lattice_find(&nodes->lattice, point, at);
        branch *part = leaf_at(tree, at);
        if (part->state != UNSEEN) continue;
        const tlrs_cell cell = tlrs_cell_of(&part->box);
        const bool fits = nodes->count + tlrs_cell_node_count(&cell) <= nodes->capacity;
        part->state = fits ? REACHED : OUTRIGHT;
        if (!fits) continue;
        tree->reached[count++] = part - tree->branches;
        for (int number = 0; number < tlrs_cell_node_count(&cell); number++) {
            tlrs_cell_node(&cell, number, at);
            tlrs_traveltime_nodes_ask(nodes, at);
        }
    }
    return count;
}

/* Rank 0 has the last word, since processors of different kinds may round differently. */
static void judge(tlrs_traveltime_tree *tree, const tlrs_ranks *ranks, int64_t count) {
    const int64_t own = ranks->rank == 0 ? count : 0;
#pragma omp parallel for schedule(dynamic)
    for (int64_t i = 0; i < own; i++) {
        branch *part = tree->branches + tree->reached[i];
        const tlrs_cell cell = tlrs_cell_of(&part->box);
        part->axis = tlrs_cell_rough_axis(&cell, &tree->nodes);
    }
    for (int64_t i = 0; i < count; i++) {
        branch *part = tree->branches + tree->reached[i];
        tlrs_ranks_broadcast(ranks, 0, &part->axis, sizeof part->axis);
        if (part->axis < 0)
            part->state = SMOOTH;
        else if (tree->count + 1 > tree->nodes.capacity)
            part->state = OUTRIGHT;
        else
            halve(tree, part);
    }
}

tlrs_status tlrs_traveltime_tree_grow(tlrs_traveltime_tree *tree, const tlrs_ranks *ranks,
                                      tlrs_span points, tlrs_error *err) {
    if (tree->nodes.count == 0)
        tree->nodes.capacity = (int64_t)tlrs_ranks_least(ranks, (double)tree->nodes.capacity);
    forget_finished(tree, points.first);
    for (int64_t count = reach(tree, points); count > 0; count = reach(tree, points)) {
        TLRS_TRY(tlrs_traveltime_nodes_solve(&tree->nodes, ranks, err));
        judge(tree, ranks, count);
    }
    return TLRS_OK;
}

/* A grid's point may be a node of another cell. */
static bool serves_at(const tlrs_traveltime_tree *tree, const int32_t at[3]) {
    return leaf_at(tree, at)->state == SMOOTH ||
           (!points_of(tree)->xyz && tlrs_traveltime_nodes_find(&tree->nodes, at));
}

bool tlrs_traveltime_tree_serves(const tlrs_traveltime_tree *tree, int64_t point) {
    int32_t at[3];
    tlrs_point_lattice_find(&tree->nodes.lattice, point, at);
    return serves_at(tree, at);
}

bool tlrs_traveltime_tree_look_up(const tlrs_traveltime_tree *tree, int64_t point,
                                  tlrs_node_weights *sum) {
    int32_t at[3];
    tlrs_point_lattice_find(&tree->nodes.lattice, point, at);
    if (!serves_at(tree, at)) return false;
    const branch *part = leaf_at(tree, at);
    const tlrs_box own = {{at[0], at[1], at[2]}, {at[0], at[1], at[2]}};
    const tlrs_cell cell = tlrs_cell_of(part->state == SMOOTH ? &part->box : &own);
    return tlrs_cell_weights(&cell, &tree->nodes, at, sum);
}
