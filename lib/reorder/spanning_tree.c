/* Prim's method. Each site of the tree offers a link to its nearest site outside, which a k-d tree
 * finds. An offer whose far end has joined meanwhile is renewed only once it is the shortest. */
#include "reorder/spanning_tree.h"

#include "core/neighbours.h"

#include <math.h>

/* The sites of a range of the k-d tree that are still outside. It is empty if low > high. */
typedef struct {
    double low[2], high[2];
} box;

typedef struct {
    double square; /* of its length */
    int64_t from, to;
} offer;

typedef struct {
    const tlrs_plan *plan;
    const int64_t *order; /* of the k-d tree, in which the middle of each range splits it */
    int64_t *position;    /* [site]: in that order */
    box *boxes;           /* [position]: of the range that has its middle there */
    bool *inside;         /* [site] */
    offer *heap;          /* The shortest offer comes first. */
    int64_t offer_count;
} growth;

static const box EMPTY = {{INFINITY, INFINITY}, {-INFINITY, -INFINITY}};

static int64_t middle_of(tlrs_span range) {
    return range.first + range.count / 2;
}

static tlrs_span side_of(tlrs_span range, bool upper) {
    const int64_t half = range.count / 2;
    return upper ? (tlrs_span){middle_of(range) + 1, range.count - half - 1}
                 : (tlrs_span){range.first, half};
}

static const box *box_of(const growth *work, tlrs_span range) {
    return range.count > 0 ? &work->boxes[middle_of(range)] : &EMPTY;
}

/* Fits the boxes of all ranges that hold the position, or of every range if it is negative. */
static void fit_boxes(growth *work, tlrs_span range, int64_t position) {
    if (range.count == 0) return;
    const int64_t middle = middle_of(range), site = work->order[middle];
    if (position < middle) fit_boxes(work, side_of(range, false), position);
    if (position < 0 || position > middle) fit_boxes(work, side_of(range, true), position);
    const double *uv = tlrs_plan_site(work->plan, site);
    box fitted = work->inside[site] ? EMPTY : (box){{uv[0], uv[1]}, {uv[0], uv[1]}};
    for (int upper = 0; upper < 2; upper++) {
        const box *side = box_of(work, side_of(range, upper));
        for (int axis = 0; axis < 2; axis++) {
            if (side->low[axis] < fitted.low[axis]) fitted.low[axis] = side->low[axis];
            if (side->high[axis] > fitted.high[axis]) fitted.high[axis] = side->high[axis];
        }
    }
    work->boxes[middle] = fitted;
}

static double square_to_box(const box *bounds, const double *uv) {
    double square = 0;
    for (int axis = 0; axis < 2; axis++) {
        const double below = bounds->low[axis] - uv[axis], above = uv[axis] - bounds->high[axis];
        const double gap = below > 0 ? below : above > 0 ? above : 0;
        square += gap * gap;
    }
    return square;
}

static void find_nearest(const growth *work, tlrs_span range, offer *best) {
    const int64_t site = work->order[middle_of(range)];
    const double *from = tlrs_plan_site(work->plan, best->from),
                 *to = tlrs_plan_site(work->plan, site);
    const double u = to[0] - from[0], v = to[1] - from[1], square = u * u + v * v;
    if (!work->inside[site] && square < best->square) *best = (offer){square, best->from, site};
    const tlrs_span sides[] = {side_of(range, false), side_of(range, true)};
    const double squares[] = {square_to_box(box_of(work, sides[0]), from),
                              square_to_box(box_of(work, sides[1]), from)};
    const int nearer = squares[1] < squares[0];
    if (squares[nearer] < best->square) find_nearest(work, sides[nearer], best);
    if (squares[!nearer] < best->square) find_nearest(work, sides[!nearer], best);
}

static void make_offer(growth *work, int64_t site) {
    offer made = {INFINITY, site, -1};
    find_nearest(work, (tlrs_span){0, work->plan->sites.count}, &made);
    int64_t at = work->offer_count++;
    for (; at > 0 && work->heap[(at - 1) / 2].square > made.square; at = (at - 1) / 2)
        work->heap[at] = work->heap[(at - 1) / 2];
    work->heap[at] = made;
}

static offer take_shortest(growth *work) {
    offer *heap = work->heap;
    const offer shortest = heap[0], last = heap[--work->offer_count];
    int64_t at = 0;
    for (int64_t child = 1; child < work->offer_count; at = child, child = 2 * at + 1) {
        child += child + 1 < work->offer_count && heap[child + 1].square < heap[child].square;
        if (heap[child].square >= last.square) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return shortest;
}

static tlrs_status start(tlrs_pool *pool, growth *work, tlrs_error *err) {
    const int64_t count = work->plan->sites.count;
    tlrs_neighbours neighbours;
    TLRS_TRY(tlrs_neighbours_make(pool, &work->plan->sites, &neighbours, err));
    TLRS_ALLOC(pool, work->position, count, err);
    TLRS_ALLOC(pool, work->boxes, count, err);
    TLRS_ALLOC(pool, work->inside, count, err);
    TLRS_ALLOC(pool, work->heap, count, err);
    work->order = neighbours.station;
    for (int64_t i = 0; i < count; i++) work->position[work->order[i]] = i;
    fit_boxes(work, (tlrs_span){0, count}, -1);
    return TLRS_OK;
}

static tlrs_status grow(tlrs_pool *scratch, const tlrs_plan *plan, const tlrs_spanning_tree *tree,
                        tlrs_error *err) {
    const int64_t count = plan->sites.count;
    growth work = {.plan = plan};
    offer next = {.from = -1, .to = 0};
    TLRS_TRY(start(scratch, &work, err));
    for (int64_t size = 0;; next = take_shortest(&work)) {
        if (!work.inside[next.to]) {
            tree->joined[size++] = next.to;
            tree->parent[next.to] = next.from;
            if (size == count) return TLRS_OK;
            work.inside[next.to] = true;
            fit_boxes(&work, (tlrs_span){0, count}, work.position[next.to]);
            make_offer(&work, next.to);
        }
        if (next.from >= 0) make_offer(&work, next.from);
    }
}

tlrs_status tlrs_spanning_tree_make(tlrs_pool *pool, const tlrs_plan *plan,
                                    tlrs_spanning_tree *tree, tlrs_error *err) {
    tlrs_pool scratch = {0};
    TLRS_ALLOC(pool, tree->joined, plan->sites.count, err);
    TLRS_ALLOC(pool, tree->parent, plan->sites.count, err);
    return tlrs_pool_finish(&scratch, grow(&scratch, plan, tree, err));
}
