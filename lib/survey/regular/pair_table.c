#include "survey/regular/pair_table.h"

#include "core/parallel.h"

#include <string.h>

enum { LARGEST_BLOCK = 256 << 20 };

tlrs_status tlrs_pair_table_open(tlrs_pool *pool, const char *beside, tlrs_pair_table *table,
                                 tlrs_error *err) {
    TLRS_ALLOC(pool, table->donors, tlrs_thread_count() * table->bins, err);
    return tlrs_scratch_file_create(pool, beside, &table->file, err);
}

tlrs_status tlrs_pair_block_make(tlrs_pool *pool, const tlrs_assembly *assembly, int64_t bins,
                                 int64_t more_bytes, tlrs_pair_block *block, tlrs_error *err) {
    const int64_t stations = assembly->regular->stations.count;
    const int64_t bytes = stations * bins * (int64_t)sizeof *block->values + more_bytes;
    const int64_t budget = tlrs_context_free_memory(assembly->context) / 2;
    if (bytes > budget)
        return TLRS_FAIL(err, TLRS_ENOMEM,
                         "%s: one shot takes %.3g MB, and only %.3g MB can be spared; raise "
                         "{memory}, or narrow the band",
                         assembly->job->output, 1e-6 * (double)bytes,
                         1e-6 * (double)tlrs_max(budget, 0));
    block->count = tlrs_min(tlrs_max(tlrs_min(budget, LARGEST_BLOCK) / bytes, 1), stations);
    if (assembly->job->batch) block->count = tlrs_min(block->count, assembly->job->batch);
    TLRS_RESERVE(pool, block->values, block->count * stations * bins, err);
    return TLRS_OK;
}

static int64_t trace_bytes(const tlrs_pair_table *table) {
    return table->bins * (int64_t)sizeof(tlrs_c32);
}

static int64_t place_of(const tlrs_pair_table *table, int64_t source, int64_t receiver) {
    return (source * table->coverage->count + receiver) * trace_bytes(table);
}

static tlrs_status read_known(const tlrs_pair_table *table, int64_t source, int64_t receiver,
                              tlrs_c32 *spectrum, tlrs_error *err) {
    const bool is_stored = tlrs_origin_of(table->coverage, source, receiver) >= table->stored;
    const int64_t ends[] = {source, receiver};
    return tlrs_plain_file_read(table->file, place_of(table, ends[!is_stored], ends[is_stored]),
                                trace_bytes(table), spectrum, err);
}

static tlrs_status read_pair(const tlrs_pair_table *table, int64_t source, int64_t receiver,
                             int thread, tlrs_c32 *spectrum, tlrs_error *err) {
    const tlrs_coverage *coverage = table->coverage;
    const tlrs_pair_origin origin = tlrs_origin_of(coverage, source, receiver);
    if (origin >= table->stored || origin == TLRS_PAIR_MIRRORED)
        return read_known(table, source, receiver, spectrum, err);
    memset(spectrum, 0, (size_t)trace_bytes(table));
    if (origin == TLRS_PAIR_MISSING) return TLRS_OK;
    int64_t donors[TLRS_MOST_DONORS][2];
    const int count = tlrs_coverage_donors(coverage, source, receiver, donors);
    tlrs_c32 *donor = table->donors + thread * table->bins;
    for (int i = 0; i < count; i++) {
        const tlrs_move move = {.from = tlrs_offset_of(coverage, donors[i][0], donors[i][1]),
                                .to = tlrs_offset_of(coverage, source, receiver)};
        TLRS_TRY(read_known(table, donors[i][0], donors[i][1], donor, err));
        tlrs_moveout_apply(table->moveout, move, donor);
        for (int64_t bin = 0; bin < table->bins; bin++) spectrum[bin] += donor[bin] / (float)count;
    }
    return TLRS_OK;
}

typedef struct {
    const tlrs_pair_table *table;
    const tlrs_pair_block *block;
    bool writes;
} transfer;

/* A task takes one station in all the gathers. The file then sees runs either way round. */
static tlrs_status transfer_station(void *state, int64_t station, int thread, tlrs_error *err) {
    const transfer *work = state;
    const tlrs_pair_table *table = work->table;
    const tlrs_pair_block *block = work->block;
    for (int64_t gather = 0; gather < block->count; gather++) {
        const int64_t source = block->by_receiver ? station : block->stations[gather];
        const int64_t receiver = block->by_receiver ? block->stations[gather] : station;
        tlrs_c32 *spectrum =
            block->values + (gather * table->coverage->count + station) * table->bins;
        if (!work->writes)
            TLRS_TRY(read_pair(table, source, receiver, thread, spectrum, err));
        else if (tlrs_origin_of(table->coverage, source, receiver) >= table->stored)
            TLRS_TRY(tlrs_plain_file_write(table->file, place_of(table, source, receiver), spectrum,
                                           trace_bytes(table), err));
    }
    return tlrs_stop_check(table->context->ranks.stop, err);
}

tlrs_status tlrs_pair_table_read(const tlrs_pair_table *table, const tlrs_pair_block *block,
                                 tlrs_error *err) {
    return tlrs_parallel_for(table->coverage->count, transfer_station,
                             &(transfer){table, block, false}, err);
}

tlrs_status tlrs_pair_table_write(const tlrs_pair_table *table, const tlrs_pair_block *block,
                                  tlrs_error *err) {
    return tlrs_parallel_for(table->coverage->count, transfer_station,
                             &(transfer){table, block, true}, err);
}
