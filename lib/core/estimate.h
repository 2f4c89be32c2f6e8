/* What a dry run finds out. A job whose context has one checks its inputs, fills it in and writes
 * nothing. It runs on one rank, whatever the number that it is asked about. */
#ifndef TLRS_CORE_ESTIMATE_H
#define TLRS_CORE_ESTIMATE_H

#include <stdint.h>

typedef struct {
    int64_t ranks;         /* the question; the rest is the answer */
    double memory, output; /* bytes: at the busiest rank's peak, and of the file */
    double seconds;        /* of computing, on ranks like this process */
    int64_t batch, groups; /* 0 for a job that has none */
    char basis[256];       /* what was sampled and assumed, as a phrase */
} tlrs_estimate;

/* Of `count` evenly spread samples of `all` things, the thing that is sample `index`. */
static inline int64_t tlrs_estimate_pick(int64_t index, int64_t count, int64_t all) {
    return (2 * index + 1) * all / (2 * count);
}

/* About what a file takes beside its values, for this many stations. */
static inline double tlrs_estimate_header(int64_t stations) {
    return 12288 + 36 * (double)stations;
}

#endif
