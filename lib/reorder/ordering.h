/* Sorts stations so that each run of a tile's length is a compact patch of the survey. */
#ifndef TLRS_REORDER_ORDERING_H
#define TLRS_REORDER_ORDERING_H

#include "core/survey.h"

typedef enum { TLRS_ORDER_HILBERT, TLRS_ORDER_MORTON, TLRS_ORDER_NONE } tlrs_order;

/* One axis of a slice, sorted and cut into tiles. */
typedef struct {
    int64_t station_count, tile_count;
    int64_t *station;    /* [station_count]: the user's number of the station at each position */
    int64_t *tile_start; /* [tile_count + 1]: positions, from 0 to station_count */
} tlrs_tiling;

static inline int64_t tlrs_tile_size(const tlrs_tiling *tiling, int64_t tile) {
    return tiling->tile_start[tile + 1] - tiling->tile_start[tile];
}

/* Every tile but the last has `tile` stations. The result depends on the coordinates alone, and
 * not on the order in which the user lists them (except with TLRS_ORDER_NONE). */
tlrs_status tlrs_tiling_make(tlrs_pool *pool, const tlrs_stations *stations, tlrs_order order,
                             int64_t tile, tlrs_tiling *tiling, tlrs_error *err);

#endif
