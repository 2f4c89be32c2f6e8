#ifndef TLRS_CORE_TILING_H
#define TLRS_CORE_TILING_H

#include <stdint.h>

enum { TLRS_LARGEST_TILE = 1024 };

/* The two axes of a slice; arrays of two are indexed by this. */
typedef enum { TLRS_SOURCES, TLRS_RECEIVERS } tlrs_side;

/* One axis of a slice, sorted and cut into tiles. */
typedef struct {
    int64_t station_count, tile_count;
    int64_t *station;    /* [station_count]: the user's number of the station at each position */
    int64_t *tile_start; /* [tile_count + 1]: positions, from 0 to station_count */
} tlrs_tiling;

static inline int64_t tlrs_tile_size(const tlrs_tiling *tiling, int64_t tile) {
    return tiling->tile_start[tile + 1] - tiling->tile_start[tile];
}

#endif
