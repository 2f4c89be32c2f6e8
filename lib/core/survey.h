/* The plain description of a survey that every layer shares. Metres, seconds, hertz; z is down. */
#ifndef TLRS_CORE_SURVEY_H
#define TLRS_CORE_SURVEY_H

#include "core/numeric.h"
#include "core/pool.h"

#include <stdbool.h>

typedef struct {
    int64_t count;
    double *xyz; /* [count][3], in the user's order */
} tlrs_stations;

typedef struct {
    double dt;
    int64_t nfft; /* length of the circular time axis */
    int64_t nt;   /* samples recorded */
} tlrs_sampling;

typedef struct {
    tlrs_sampling sampling;
    tlrs_stations sources, receivers;
    double *receiver_weight; /* NULL where the input gives none */
    int64_t bin_count;
    int64_t *bins; /* the slices' DFT bins, ascending, within [0, nfft / 2] */
} tlrs_survey;

static inline double tlrs_bin_frequency(const tlrs_sampling *sampling, int64_t bin) {
    return (double)bin / ((double)sampling->nfft * sampling->dt);
}

/* The DC and Nyquist bins of a real signal have no imaginary part and no mirror bin. */
static inline bool tlrs_bin_is_real(const tlrs_sampling *sampling, int64_t bin) {
    return bin == 0 || 2 * bin == sampling->nfft;
}

/* The position of `bin` in survey->bins, or -1. */
int64_t tlrs_survey_find_bin(const tlrs_survey *survey, int64_t bin);

/* Equal but for the rounding of a value kept in single precision. */
bool tlrs_same_interval(double dt, double other_dt);

/* The median distance from a station to the nearest one that stands elsewhere; 0 if none does. */
tlrs_status tlrs_stations_spacing(const tlrs_stations *stations, double *spacing, tlrs_error *err);

/* Pairs two lists one to one by their coordinates, to a tenth of the spacing: (*index)[i] is the
 * station of `given` that stands where station i of `wanted` does. A mismatch is TLRS_EDATA, with
 * a message built from the file names and `what` (plural, such as "receivers"). */
tlrs_status tlrs_stations_match(tlrs_pool *pool, const tlrs_stations *wanted,
                                const char *wanted_file, const tlrs_stations *given,
                                const char *given_file, const char *what, int64_t **index,
                                tlrs_error *err);

/* How the stations of another file lie in this one's order, as tlrs_stations_match gives it. */
typedef struct {
    int64_t *sources, *receivers;
} tlrs_survey_map;

/* Checks that two files have the same dt, nfft and stations, and pairs the stations. */
tlrs_status tlrs_survey_match(tlrs_pool *pool, const tlrs_survey *wanted, const char *wanted_file,
                              const tlrs_survey *given, const char *given_file,
                              tlrs_survey_map *map, tlrs_error *err);

#endif
