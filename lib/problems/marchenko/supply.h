/* The direct arrivals of each batch in turn. Where the job overlaps, the next batch's are read or
 * made as a chore while this one is solved. Not collective. */
#ifndef TLRS_PROBLEMS_MARCHENKO_SUPPLY_H
#define TLRS_PROBLEMS_MARCHENKO_SUPPLY_H

#include "problems/marchenko/focusing.h"

/* It must not move. */
typedef struct {
    tlrs_focusing *focusing;
    tlrs_arrival *arrivals; /* of `batch`, as far as they are prepared */
    tlrs_span batch;
    int64_t prepared;
    tlrs_error failure;
} tlrs_supply;

tlrs_status tlrs_supply_make(tlrs_pool *pool, tlrs_focusing *focusing, tlrs_supply *supply,
                             tlrs_error *err);

/* Makes the focusing's arrivals those of the job's batch. */
tlrs_status tlrs_supply_take(tlrs_supply *supply, tlrs_error *err);

/* Starts on the next batch, once the focusing has loaded this one. */
void tlrs_supply_look_ahead(tlrs_supply *supply);

#endif
