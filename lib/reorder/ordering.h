/* Sorts stations so that each run of a tile's length is a compact patch of the survey. */
#ifndef TLRS_REORDER_ORDERING_H
#define TLRS_REORDER_ORDERING_H

#include "core/survey.h"
#include "core/tiling.h"

typedef enum { TLRS_ORDER_HILBERT, TLRS_ORDER_MORTON, TLRS_ORDER_NONE } tlrs_order;

/* Every tile but the last has `tile` stations. The result depends on the coordinates alone, and
 * not on the order in which the user lists them (except with TLRS_ORDER_NONE). */
tlrs_status tlrs_tiling_make(tlrs_pool *pool, const tlrs_stations *stations, tlrs_order order,
                             int64_t tile, tlrs_tiling *tiling, tlrs_error *err);

#endif
