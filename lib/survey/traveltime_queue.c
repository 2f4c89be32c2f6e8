#include "survey/traveltime_queue.h"

tlrs_status tlrs_traveltime_queue_make(tlrs_pool *pool, int64_t capacity, int64_t stations,
                                       tlrs_traveltime_queue *queue, tlrs_error *err) {
    *queue = (tlrs_traveltime_queue){capacity, .stations = stations};
    TLRS_RESERVE(pool, queue->points, capacity, err);
    TLRS_RESERVE(pool, queue->mean_slowness, capacity * stations, err);
    TLRS_RESERVE(pool, queue->sources, capacity, err);
    return TLRS_OK;
}

static int64_t slot_of(const tlrs_traveltime_queue *queue, int64_t position) {
    return (queue->first + position) % queue->capacity;
}

/* The number of kept points before this one. */
static int64_t position_of(const tlrs_traveltime_queue *queue, int64_t point) {
    int64_t low = 0;
    for (int64_t high = queue->count; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (queue->points[slot_of(queue, middle)] < point)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

tlrs_status tlrs_traveltime_queue_fill(tlrs_traveltime_queue *queue, tlrs_eikonal_batch *solver,
                                       const tlrs_points *points, const tlrs_traveltime_tree *tree,
                                       tlrs_span batch, int64_t period, int64_t end,
                                       tlrs_error *err) {
    const int64_t first = tlrs_points_before(points, batch.first), done = position_of(queue, first);
    int64_t added = 0, point = tlrs_max(queue->end, first);
    queue->first = slot_of(queue, done);
    queue->count -= done;
    for (; point < end && queue->count + added < queue->capacity; point++) {
        if ((tlrs_segment_of(points, point) - batch.first) % period >= batch.count) continue;
        if (tree && tlrs_traveltime_tree_serves(tree, point)) continue;
        const int64_t slot = slot_of(queue, queue->count + added);
        tlrs_eikonal_source *source = queue->sources + added++;
        queue->points[slot] = point;
        tlrs_points_at(points, point, source->xyz);
        source->mean_slowness = queue->mean_slowness + slot * queue->stations;
    }
    TLRS_TRY(tlrs_eikonal_batch_solve(solver, queue->sources, added, err));
    queue->count += added;
    queue->end = point;
    return TLRS_OK;
}

const float *tlrs_traveltime_queue_find(const tlrs_traveltime_queue *queue, int64_t point) {
    const int64_t position = position_of(queue, point);
    if (position == queue->count || queue->points[slot_of(queue, position)] != point) return NULL;
    return queue->mean_slowness + slot_of(queue, position) * queue->stations;
}
