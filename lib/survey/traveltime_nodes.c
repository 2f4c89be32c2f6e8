#include "survey/traveltime_nodes.h"

#include "core/scratch.h"

#include <string.h>

enum { TURNS_BETWEEN_STOPS = 8 }; /* of all threads, or of a whole device */

static int64_t bucket_count(const tlrs_traveltime_nodes *nodes) {
    return 2 * nodes->capacity + 1;
}

tlrs_status tlrs_traveltime_nodes_make(tlrs_pool *pool, int64_t capacity,
                                       tlrs_traveltime_nodes *nodes, tlrs_error *err) {
    nodes->capacity = capacity;
    TLRS_RESERVE(pool, nodes->at, capacity, err);
    TLRS_RESERVE(pool, nodes->mean_slowness, capacity * nodes->stations->count, err);
    TLRS_ALLOC(pool, nodes->buckets, bucket_count(nodes), err);
    return TLRS_OK;
}

/* The bucket that has the node, or the empty one that would get it. */
static int64_t *bucket_of(const tlrs_traveltime_nodes *nodes, const int32_t at[3]) {
    uint64_t key = 0;
    for (int axis = 0; axis < 3; axis++) key = key << TLRS_LATTICE_BITS | (uint64_t)at[axis];
    int64_t bucket = (int64_t)(tlrs_random_bits(0, key) % (uint64_t)bucket_count(nodes));
    while (nodes->buckets[bucket] &&
           memcmp(nodes->at[nodes->buckets[bucket] - 1], at, sizeof *nodes->at) != 0)
        bucket = (bucket + 1) % bucket_count(nodes);
    return nodes->buckets + bucket;
}

static float *row(const tlrs_traveltime_nodes *nodes, int64_t slot) {
    return nodes->mean_slowness + slot * nodes->stations->count;
}

static size_t row_bytes(const tlrs_traveltime_nodes *nodes) {
    return (size_t)nodes->stations->count * sizeof *nodes->mean_slowness;
}

const float *tlrs_traveltime_nodes_find(const tlrs_traveltime_nodes *nodes, const int32_t at[3]) {
    const int64_t slot = *bucket_of(nodes, at) - 1;
    return slot < 0 ? NULL : row(nodes, slot);
}

void tlrs_traveltime_nodes_ask(tlrs_traveltime_nodes *nodes, const int32_t at[3]) {
    int64_t *bucket = bucket_of(nodes, at);
    if (*bucket) return;
    memmove(nodes->at[nodes->count], at, sizeof *nodes->at);
    *bucket = ++nodes->count;
}

static tlrs_status solve_slots(tlrs_traveltime_nodes *nodes, tlrs_span slots, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_eikonal_source *sources;
    TLRS_ALLOC(scratch, sources, slots.count, err);
    for (int64_t i = 0; i < slots.count; i++) {
        tlrs_point_lattice_place(&nodes->lattice, nodes->at[slots.first + i], sources[i].xyz);
        sources[i].mean_slowness = row(nodes, slots.first + i);
    }
    return tlrs_eikonal_batch_solve(nodes->solver, sources, slots.count, err);
}

tlrs_status tlrs_traveltime_nodes_solve(tlrs_traveltime_nodes *nodes, const tlrs_ranks *ranks,
                                        tlrs_error *err) {
    const tlrs_eikonal_batch *solver = nodes->solver;
    const int64_t turn = solver->device ? tlrs_eikonal_batch_width(solver->sweeps.workers)
                                        : solver->threads,
                  most = (int64_t)tlrs_ranks_least(ranks, (double)turn) * ranks->size *
                         TURNS_BETWEEN_STOPS;
    while (nodes->solved < nodes->count) {
        const int64_t count = tlrs_min(most, nodes->count - nodes->solved);
        tlrs_span share = tlrs_share(count, ranks->rank, ranks->size);
        share.first += nodes->solved;
        TLRS_TRY(tlrs_agree(ranks, solve_slots(nodes, share, err), err));
        for (int rank = 0; rank < ranks->size; rank++) {
            share = tlrs_share(count, rank, ranks->size);
            if (share.count == 0) continue;
            tlrs_ranks_broadcast(ranks, rank, row(nodes, nodes->solved + share.first),
                                 share.count * (int64_t)row_bytes(nodes));
        }
        nodes->solved += count;
    }
    return TLRS_OK;
}

void tlrs_traveltime_nodes_forget(tlrs_traveltime_nodes *nodes, int32_t level) {
    const int64_t before = nodes->count;
    memset(nodes->buckets, 0, (size_t)bucket_count(nodes) * sizeof *nodes->buckets);
    nodes->count = 0;
    for (int64_t slot = 0; slot < before; slot++) {
        if (nodes->at[slot][2] < level) continue;
        if (slot > nodes->count)
            memcpy(row(nodes, nodes->count), row(nodes, slot), row_bytes(nodes));
        tlrs_traveltime_nodes_ask(nodes, nodes->at[slot]);
    }
    nodes->solved = nodes->count;
}
