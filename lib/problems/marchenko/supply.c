#include "problems/marchenko/supply.h"

#include "backend/idle_tasks.h"

static void prepare(tlrs_supply *supply, int64_t most) {
    const int64_t done = supply->prepared, count = tlrs_min(most, supply->batch.count - done);
    tlrs_error err;
    if (supply->failure.status == TLRS_OK &&
        tlrs_arrivals_prepare(supply->focusing->problem.direct,
                              (tlrs_span){supply->batch.first + done, count},
                              supply->arrivals + done, &err) != TLRS_OK)
        supply->failure = err;
    supply->prepared += count;
}

static tlrs_chore_state prepare_next(void *state) {
    tlrs_supply *supply = state;
    if (supply->prepared == supply->batch.count) return TLRS_CHORE_IDLE;
    prepare(supply, tlrs_arrivals_grain(supply->focusing->problem.direct));
    if (supply->prepared == supply->batch.count && supply->failure.status == TLRS_OK)
        tlrs_focusing_expect(supply->focusing, supply->arrivals, supply->batch.count);
    return TLRS_CHORE_ADVANCED;
}

tlrs_status tlrs_supply_make(tlrs_pool *pool, tlrs_focusing *focusing, tlrs_supply *supply,
                             tlrs_error *err) {
    const tlrs_job *job = focusing->job;
    *supply = (tlrs_supply){.focusing = focusing, .arrivals = focusing->arrivals};
    if (!job->overlaps) return TLRS_OK;
    TLRS_TRY(
        tlrs_arrivals_alloc(pool, focusing->problem.direct, job->width, &supply->arrivals, err));
    return tlrs_chore_add(pool, job->device, (tlrs_chore){prepare_next, supply, false}, err);
}

static void start(tlrs_supply *supply, tlrs_span batch) {
    if (batch.first != supply->batch.first) supply->prepared = 0;
    supply->batch = batch;
}

tlrs_status tlrs_supply_take(tlrs_supply *supply, tlrs_error *err) {
    start(supply, tlrs_job_batch(supply->focusing->job));
    prepare(supply, supply->batch.count);
    tlrs_arrival *spent = supply->focusing->arrivals;
    supply->focusing->arrivals = supply->arrivals;
    supply->arrivals = spent;
    if (supply->failure.status != TLRS_OK) *err = supply->failure;
    return supply->failure.status;
}

void tlrs_supply_look_ahead(tlrs_supply *supply) {
    start(supply, tlrs_job_next_batch(supply->focusing->job));
}
