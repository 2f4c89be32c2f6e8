/* Gives each end of each trace its station. */
#ifndef TLRS_SURVEY_REGULAR_PLACEMENT_H
#define TLRS_SURVEY_REGULAR_PLACEMENT_H

#include "core/neighbours.h"
#include "survey/regular/station_choice.h"

/* The stations as seen from above. */
typedef struct {
    tlrs_stations flat;
    tlrs_neighbours neighbours;
    bool is_line;
    double spacing; /* On an area, it is the side of a square as large as a station's share. */
} tlrs_station_map;

tlrs_status tlrs_station_map_make(tlrs_pool *pool, const tlrs_stations *stations,
                                  tlrs_station_map *map, tlrs_error *err);

static inline double tlrs_map_distance(const double a[2], const double b[2]) {
    const double x = a[0] - b[0], y = a[1] - b[1];
    return sqrt(x * x + y * y);
}

typedef struct {
    int64_t placed, dropped;
    double largest_move, largest_change; /* of an end on the map, and of an offset */
    double largest_rise;                 /* of an end, up or down */
} tlrs_moves;

/* An end goes to its nearest station. A trace is dropped if an end lies beyond the stations' edge,
 * or further beside a line than a cable feathers. */
tlrs_status tlrs_place_traces(tlrs_pool *pool, const tlrs_stations *stations,
                              const tlrs_station_map *map, const tlrs_positions *positions,
                              tlrs_trace_index *index, tlrs_moves *moves, tlrs_error *err);

#endif
