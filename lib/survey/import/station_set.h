/* Numbers positions by their first appearance. */
#ifndef TLRS_SURVEY_IMPORT_STATION_SET_H
#define TLRS_SURVEY_IMPORT_STATION_SET_H

#include "core/survey.h"

/* A station has the best support that any of its traces gives. */
typedef enum {
    TLRS_STATION_UNCONFIRMED, /* Its traces are marked dead, or are blank in header and samples. */
    TLRS_STATION_SILENT,      /* Its other traces are all zero. */
    TLRS_STATION_LIVE
} tlrs_station_support;

/* A zeroed set is empty. */
typedef struct {
    tlrs_stations stations;
    int64_t capacity;
    uint8_t *support; /* [station] */
    int32_t *slots;   /* This hash table holds 2 * capacity station numbers, each plus 1. */
} tlrs_station_set;

/* Gives the number of the station at exactly xyz, which is added if it is new. */
tlrs_status tlrs_station_set_add(tlrs_pool *pool, tlrs_station_set *set, const double xyz[3],
                                 tlrs_station_support support, int32_t *number, tlrs_error *err);

/* Gives the set's stations, merged within `snap`. An unconfirmed station is left out if its
 * coordinates seem unset or wild. (*renumber)[old] is the new number, or -1. */
tlrs_status tlrs_station_set_settle(tlrs_pool *pool, const tlrs_station_set *set, double snap,
                                    tlrs_stations *stations, int64_t **renumber, tlrs_error *err);

/* Gives the least and the greatest of each coordinate. There must be a station. */
void tlrs_stations_box(const tlrs_stations *stations, double box[2][3]);

/* Merges each station into the first within `reach` of it. (*renumber)[old] is the new number. */
tlrs_status tlrs_stations_merge(tlrs_pool *pool, tlrs_stations *stations, double reach,
                                int64_t **renumber, tlrs_error *err);

/* For each station of `from`, the one of `to` that stands there, to a tenth of the spacing; or -1.
 */
tlrs_status tlrs_stations_twins(tlrs_pool *pool, const tlrs_stations *from, const tlrs_stations *to,
                                int64_t **twins, tlrs_error *err);

/* Gives the stations of `first`, and then those of `second` that have no twin among them.
 * (*renumber)[i] is the new number of second's station i. */
tlrs_status tlrs_stations_join(tlrs_pool *pool, const tlrs_stations *first,
                               const tlrs_stations *second, tlrs_stations *all, int64_t **renumber,
                               tlrs_error *err);

#endif
