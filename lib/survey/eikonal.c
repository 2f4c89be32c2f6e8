/* Fast marching on the factored eikonal equation, to second order (Treister and Haber, 2016). The
 * time is the distance from the source times an unknown mean slowness, which stays smooth at the
 * source, so a constant velocity is solved exactly. */
#include "survey/eikonal.h"

#include "core/neighbours.h"

#include <math.h>
#include <stdlib.h>

enum { UNSEEN, TRIAL, SEEDED, KNOWN }; /* a seeded node is in the heap with its final value */
enum { MOST_ADDED_NODES = 256 };       /* along an axis that the model lacks */
/* A plane has nodes to spare, and a kink between them is missed in proportion to their step. */
enum { MOST_NODES_IN_PLANE = 4096 };
static const double LONGEST_STEP_IN_PLANE = 8; /* metres */

typedef struct {
    double mean_slowness;
    int64_t heap_position;
    float time;
    int8_t state;
    bool wanted; /* by a station */
} node;

typedef struct {
    float time;
    int64_t node;
} heap_entry;

typedef struct {
    const tlrs_velocity_grid *model;
    tlrs_lattice grid; /* the model's, widened where it lacks an axis that the paths need */
    int64_t stride[3], model_stride[3];
    int64_t model_first; /* the model's node at the grid's first */
    double source[3];
    node *nodes;
    heap_entry *heap;
    int64_t heap_count, wanted_count;
} march;

static void index_of(const tlrs_lattice *grid, int64_t number, int64_t index[3]) {
    for (int axis = 2; axis >= 0; number /= grid->count[axis--])
        index[axis] = number % grid->count[axis];
}

int64_t tlrs_lattice_node_before(const tlrs_lattice *grid, int axis, double coordinate,
                                 double *beyond) {
    double last = (double)(grid->count[axis] - 1);
    double position =
        last > 0 ? fmin(fmax((coordinate - grid->first[axis]) / grid->step[axis], 0), last) : 0;
    *beyond = position - floor(position);
    return (int64_t)position;
}

tlrs_stencil tlrs_lattice_cell(const tlrs_lattice *grid, const double xyz[3]) {
    tlrs_stencil cell = {.weight = {1, 1, 1, 1, 1, 1, 1, 1}};
    for (int axis = 0; axis < 3; axis++) {
        double beyond;
        int64_t before = tlrs_lattice_node_before(grid, axis, xyz[axis], &beyond);
        for (int corner = 0; corner < 8; corner++) {
            bool far = corner >> axis & 1;
            cell.node[corner] =
                cell.node[corner] * grid->count[axis] + before + (far && beyond > 0);
            cell.weight[corner] *= far ? beyond : 1 - beyond;
        }
    }
    return cell;
}

double tlrs_velocity_at(const tlrs_velocity_grid *model, const double xyz[3]) {
    const tlrs_stencil cell = tlrs_lattice_cell(&model->grid, xyz);
    double velocity = 0;
    for (int i = 0; i < 8; i++) velocity += cell.weight[i] * model->velocity[cell.node[i]];
    return velocity;
}

double tlrs_straight_mean_slowness(const tlrs_velocity_grid *model, const double from[3],
                                   const double to[3]) {
    enum { STEPS = 16 };
    double sum = 0;
    for (int step = 0; step < STEPS; step++) {
        double xyz[3];
        for (int axis = 0; axis < 3; axis++)
            xyz[axis] = from[axis] + (to[axis] - from[axis]) * (step + 0.5) / STEPS;
        sum += 1 / tlrs_velocity_at(model, xyz);
    }
    return sum / STEPS;
}

static void place(march *m, int64_t position, heap_entry entry) {
    m->heap[position] = entry;
    m->nodes[entry.node].heap_position = position;
}

static void rise(march *m, int64_t position, heap_entry entry) {
    for (; position > 0 && m->heap[(position - 1) / 2].time > entry.time;
         position = (position - 1) / 2)
        place(m, position, m->heap[(position - 1) / 2]);
    place(m, position, entry);
}

static int64_t pop_earliest(march *m) {
    int64_t earliest = m->heap[0].node, hole = 0;
    heap_entry last = m->heap[--m->heap_count];
    for (int64_t child = 1; child < m->heap_count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < m->heap_count && m->heap[child + 1].time < m->heap[child].time;
        place(m, hole, m->heap[child]);
    }
    rise(m, hole, last);
    return earliest;
}

static void offer(march *m, int64_t number, double mean_slowness, double distance, int8_t state) {
    node *target = &m->nodes[number];
    if (target->state != UNSEEN && mean_slowness >= target->mean_slowness) return;
    if (target->state == UNSEEN) target->heap_position = m->heap_count++;
    target->state = state;
    target->mean_slowness = mean_slowness;
    target->time = (float)(mean_slowness * distance);
    rise(m, target->heap_position, (heap_entry){target->time, number});
}

/* Along one axis, the time's slope away from the earlier neighbour is gain * unknown - offset. */
typedef struct {
    double gain, offset;
    float neighbour_time; /* negative where no neighbour is used */
} slope;

static const node *known_node(const march *m, int64_t number, int axis, int64_t index,
                              int64_t steps) {
    if (index + steps < 0 || index + steps >= m->grid.count[axis]) return NULL;
    const node *other = &m->nodes[number + steps * m->stride[axis]];
    return other->state == KNOWN ? other : NULL;
}

/* A node that is being solved for. */
typedef struct {
    int64_t number;
    const int64_t *index;
    double offset[3], distance; /* from the source */
    float earliest;             /* the time of its earliest neighbour */
    int64_t behind;             /* the known node two steps that way, or else that neighbour */
} site;

/* The gentler of the mean slowness's changes from a known node to its known neighbours. */
static double change_beside(const march *m, int64_t number, int axis, int64_t index) {
    const node *below = known_node(m, number, axis, index, -1),
               *above = known_node(m, number, axis, index, 1);
    const double own = m->nodes[number].mean_slowness,
                 behind = below ? own - below->mean_slowness : 0,
                 ahead = above ? above->mean_slowness - own : 0;
    if (!below || !above) return behind + ahead;
    return behind * ahead <= 0 ? 0 : fabs(behind) < fabs(ahead) ? behind : ahead;
}

/* Where no neighbour along an axis is earlier, the time still has a slope. It is that of the
 * distance, and of the mean slowness a little further back along the ray. Without it, times would
 * jitter as the source moves through a cell. One too steep for the floor of a valley is a kink's.
 */
static slope level_slope(const march *m, const site *at, int axis) {
    const double step = m->grid.step[axis],
                 change = change_beside(m, at->behind, axis, at->index[axis]),
                 gain = at->offset[axis] / at->distance +
                        at->distance * change / (step * m->nodes[at->behind].mean_slowness);
    return (slope){fabs(gain) * at->distance < step ? fabs(gain) : 0, 0, -1};
}

static slope upwind_slope(const march *m, site *at, int axis) {
    const int64_t index = at->index[axis];
    const node *below = known_node(m, at->number, axis, index, -1);
    const node *above = known_node(m, at->number, axis, index, 1);
    if (!below && !above) return (slope){0, 0, -1};
    int64_t back = below && (!above || below->time <= above->time) ? -1 : 1;
    const node *near = back < 0 ? below : above,
               *far = known_node(m, at->number, axis, index, 2 * back);
    if (near->time < at->earliest) {
        at->earliest = near->time;
        at->behind = (far ? far : near) - m->nodes;
    }
    double ratio = at->distance / m->grid.step[axis],
           cosine = -(double)back * at->offset[axis] / at->distance;
    if (far && far->time <= near->time)
        return (slope){cosine + 1.5 * ratio,
                       ratio * (2 * near->mean_slowness - far->mean_slowness / 2), near->time};
    return (slope){cosine + ratio, ratio * near->mean_slowness, near->time};
}

/* The mean slowness at which the slopes' squares add up to the slowness's; NaN if there is none
 * at which the wave comes from every neighbour used. */
static double solve(const slope slopes[3], double slowness) {
    double a = 0, b = 0, c = -slowness * slowness;
    for (int axis = 0; axis < 3; axis++) {
        a += slopes[axis].gain * slopes[axis].gain;
        b += slopes[axis].gain * slopes[axis].offset;
        c += slopes[axis].offset * slopes[axis].offset;
    }
    double root = (b + sqrt(b * b - a * c)) / a;
    for (int axis = 0; axis < 3; axis++)
        if (slopes[axis].gain * root < slopes[axis].offset) return NAN;
    return root;
}

static void update(march *m, int64_t number, const int64_t index[3]) {
    site at = {number, index, .earliest = INFINITY};
    int64_t in_model = m->model_first;
    for (int axis = 0; axis < 3; axis++) {
        at.offset[axis] =
            m->grid.first[axis] + (double)index[axis] * m->grid.step[axis] - m->source[axis];
        in_model += index[axis] * m->model_stride[axis];
    }
    const double distance = at.distance = tlrs_distance(at.offset, (double[3]){0}),
                 slowness = 1.0 / m->model->velocity[in_model];
    slope slopes[3];
    for (int axis = 0; axis < 3; axis++) slopes[axis] = upwind_slope(m, &at, axis);
    for (int axis = 0; axis < 3; axis++)
        if (slopes[axis].neighbour_time < 0) slopes[axis] = level_slope(m, &at, axis);
    double mean = solve(slopes, slowness);
    while (!(mean > 0)) {
        int latest = 0, used = 0;
        for (int axis = 0; axis < 3; axis++) {
            used += slopes[axis].neighbour_time >= 0;
            if (slopes[axis].neighbour_time > slopes[latest].neighbour_time) latest = axis;
        }
        if (used == 1) { /* only at a violent contrast; a plain step always exists */
            mean = (slopes[latest].neighbour_time + slowness * m->grid.step[latest]) / distance;
            break;
        }
        slopes[latest] = level_slope(m, &at, latest);
        mean = solve(slopes, slowness);
    }
    offer(m, number, mean, distance, TRIAL);
}

/* The corners of the source's cell take the straight path. */
static void seed(march *m) {
    tlrs_stencil cell = tlrs_lattice_cell(&m->grid, m->source);
    for (int corner = 0; corner < 8; corner++) {
        double xyz[3];
        int64_t index[3];
        index_of(&m->grid, cell.node[corner], index);
        for (int axis = 0; axis < 3; axis++)
            xyz[axis] = m->grid.first[axis] + (double)index[axis] * m->grid.step[axis];
        offer(m, cell.node[corner], tlrs_straight_mean_slowness(m->model, m->source, xyz),
              tlrs_distance(m->source, xyz), SEEDED);
    }
}

static void advance(march *m) {
    int64_t number = pop_earliest(m), index[3];
    m->nodes[number].state = KNOWN;
    m->wanted_count -= m->nodes[number].wanted;
    index_of(&m->grid, number, index);
    for (int axis = 0; axis < 3; axis++)
        for (int64_t side = -1; side <= 1; side += 2) {
            int64_t next = number + side * m->stride[axis];
            index[axis] += side;
            if (index[axis] >= 0 && index[axis] < m->grid.count[axis] &&
                m->nodes[next].state <= TRIAL)
                update(m, next, index);
            index[axis] -= side;
        }
}

double tlrs_eikonal_added_step(const tlrs_lattice *model, double length) {
    double step = fmax(1, length / MOST_ADDED_NODES);
    if (model->count[0] == 1 && model->count[1] == 1)
        step = fmax(fmin(step, LONGEST_STEP_IN_PLANE), length / MOST_NODES_IN_PLANE);
    for (int axis = 0; axis < 3; axis++)
        if (model->count[axis] > 1) step = fmax(step, model->step[axis]);
    return step;
}

/* Gives an axis that the model lacks the nodes to reach from the source to every station. */
static void widen(march *m, const tlrs_stations *stations, int axis) {
    double low = 0, high = 0;
    for (int64_t i = 0; i < stations->count; i++) {
        low = fmin(low, stations->xyz[3 * i + axis] - m->source[axis]);
        high = fmax(high, stations->xyz[3 * i + axis] - m->source[axis]);
    }
    double step = tlrs_eikonal_added_step(&m->model->grid, high - low);
    /* Stations that only scatter about a section stay in it. Along x they are far, and the time
     * changes too much within half a step. */
    const double slack = axis == 0 ? 1e-6 : 0.5;
    double before = ceil(-low / step - slack), after = ceil(high / step - slack);
    m->grid.first[axis] = m->source[axis] - before * step;
    m->grid.step[axis] = step;
    m->grid.count[axis] = (int64_t)(before + after) + 1;
}

static void lay_grid(march *m, const tlrs_stations *stations) {
    const tlrs_lattice *given = &m->model->grid;
    m->grid = *given;
    for (int64_t axis = 2, stride = 1, model_stride = 1; axis >= 0; axis--) {
        if (given->count[axis] == 1) widen(m, stations, (int)axis);
        m->stride[axis] = stride;
        m->model_stride[axis] = given->count[axis] > 1 ? model_stride : 0;
        stride *= m->grid.count[axis];
        model_stride *= given->count[axis];
    }
}

static tlrs_status run(tlrs_pool *scratch, march *m, const tlrs_stations *stations,
                       double *traveltime, tlrs_error *err) {
    lay_grid(m, stations);
    TLRS_ALLOC(scratch, m->nodes, m->stride[0] * m->grid.count[0], err);
    TLRS_RESERVE(scratch, m->heap, m->stride[0] * m->grid.count[0], err);
    if (scratch->count) return TLRS_OK;
    for (int64_t i = 0; i < stations->count; i++) {
        tlrs_stencil cell = tlrs_lattice_cell(&m->grid, stations->xyz + 3 * i);
        for (int corner = 0; corner < 8; corner++) {
            m->wanted_count += !m->nodes[cell.node[corner]].wanted;
            m->nodes[cell.node[corner]].wanted = true;
        }
    }
    seed(m);
    while (m->wanted_count > 0) advance(m);
    for (int64_t i = 0; i < stations->count; i++) {
        tlrs_stencil cell = tlrs_lattice_cell(&m->grid, stations->xyz + 3 * i);
        double mean = 0;
        for (int corner = 0; corner < 8; corner++)
            mean += cell.weight[corner] * m->nodes[cell.node[corner]].mean_slowness;
        traveltime[i] = mean * tlrs_distance(m->source, stations->xyz + 3 * i);
    }
    return TLRS_OK;
}

static int list_node(const march *m, int64_t number, const int64_t shift[3],
                     tlrs_eikonal_seed *seeds, int count) {
    int64_t index[3];
    index_of(&m->grid, number, index);
    for (int axis = 0; axis < 3; axis++)
        seeds[count].at[axis] = (int8_t)(index[axis] - shift[axis]);
    seeds[count].mean_slowness = (float)m->nodes[number].mean_slowness;
    return count + 1;
}

/* It marches in a box about the source, which is exact until the wave reaches a face of it. */
int tlrs_eikonal_seeds(const tlrs_velocity_grid *model, const double source[3],
                       const int32_t nearest[3], tlrs_eikonal_seed seeds[TLRS_EIKONAL_SEEDS]) {
    enum { REACH = 6, SIDE = 2 * REACH + 1, CORNERS = 8 };
    node nodes[SIDE * SIDE * SIDE] = {0};
    heap_entry heap[SIDE * SIDE * SIDE];
    march m = {model, model->grid, .source = {source[0], source[1], source[2]}, .nodes = nodes,
               .heap = heap};
    int64_t shift[3];
    for (int64_t axis = 2, stride = 1, model_stride = 1; axis >= 0; axis--) {
        const int64_t first = tlrs_max(0, nearest[axis] - REACH);
        shift[axis] = nearest[axis] - first;
        m.grid.first[axis] += (double)first * m.grid.step[axis];
        m.grid.count[axis] = tlrs_min(m.grid.count[axis], nearest[axis] + REACH + 1) - first;
        m.stride[axis] = stride;
        m.model_stride[axis] = model_stride;
        m.model_first += first * model_stride;
        stride *= m.grid.count[axis];
        model_stride *= model->grid.count[axis];
    }
    seed(&m);
    int count = 0;
    for (bool inside = true; inside && m.heap_count > 0 && count < TLRS_EIKONAL_SEEDS - CORNERS;) {
        count = list_node(&m, heap[0].node, shift, seeds, count);
        for (int axis = 0; axis < 3; axis++) inside &= abs(seeds[count - 1].at[axis]) < REACH;
        advance(&m);
    }
    for (int64_t i = 0; i < m.heap_count; i++)
        if (nodes[heap[i].node].state == SEEDED)
            count = list_node(&m, heap[i].node, shift, seeds, count);
    return count;
}

/* Where the velocity depends on depth alone, every station can be turned into one vertical plane.
 */
tlrs_status tlrs_eikonal_traveltimes(tlrs_pool *scratch, const tlrs_velocity_grid *model,
                                     const double source[3], const tlrs_stations *stations,
                                     double *traveltime, tlrs_error *err) {
    march m = {.model = model, .source = {source[0], source[1], source[2]}};
    tlrs_stations turned = {.count = stations->count};
    if (model->grid.count[0] > 1 || model->grid.count[1] > 1)
        return run(scratch, &m, stations, traveltime, err);
    TLRS_ALLOC(scratch, turned.xyz, 3 * turned.count, err);
    for (int64_t i = 0; i < turned.count; i++) {
        const double *xyz = stations->xyz + 3 * i;
        turned.xyz[3 * i] = source[0] + hypot(xyz[0] - source[0], xyz[1] - source[1]);
        turned.xyz[3 * i + 1] = source[1];
        turned.xyz[3 * i + 2] = xyz[2];
    }
    return run(scratch, &m, &turned, traveltime, err);
}
