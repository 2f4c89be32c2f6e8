/* Numbers positions by their first appearance. */
#ifndef TLRS_SURVEY_IMPORT_STATION_SET_H
#define TLRS_SURVEY_IMPORT_STATION_SET_H

#include "core/survey.h"

/* Zeroed, it is empty. */
typedef struct {
    tlrs_stations stations;
    int64_t capacity;
    int32_t *slots; /* a hash table of 2 * capacity station numbers, each plus 1 */
} tlrs_station_set;

/* Gives the number of the station at exactly xyz, which is added if it is new. */
tlrs_status tlrs_station_set_add(tlrs_pool *pool, tlrs_station_set *set, const double xyz[3],
                                 int32_t *number, tlrs_error *err);

/* Merges each station into the first within `reach` of it. (*renumber)[old] is the new number. */
tlrs_status tlrs_stations_merge(tlrs_pool *pool, tlrs_stations *stations, double reach,
                                int64_t **renumber, tlrs_error *err);

/* For each station of `from`, the one of `to` that stands there, to a tenth of the spacing; or -1.
 */
tlrs_status tlrs_stations_twins(tlrs_pool *pool, const tlrs_stations *from, const tlrs_stations *to,
                                int64_t **twins, tlrs_error *err);

#endif
