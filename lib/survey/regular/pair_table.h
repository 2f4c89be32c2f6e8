/* The spectrum of each pair of stations. Those that are stored lie in a sparse scratch file, and
 * the others are made from them when they are read. */
#ifndef TLRS_SURVEY_REGULAR_PAIR_TABLE_H
#define TLRS_SURVEY_REGULAR_PAIR_TABLE_H

#include "survey/regular/regular.h"

typedef struct {
    const tlrs_context *context;
    const tlrs_coverage *coverage;
    const tlrs_moveout *moveout; /* for infill */
    int64_t bins;
    tlrs_pair_origin stored; /* Pairs of this origin, or a better one, are in the file. */
    tlrs_plain_file *file;
    tlrs_c32 *donors; /* [thread][bins] */
} tlrs_pair_table;

/* Completes a table of which the members up to `stored` are set. */
tlrs_status tlrs_pair_table_open(tlrs_pool *pool, const char *beside, tlrs_pair_table *table,
                                 tlrs_error *err);

/* Gathers that share a source, or else a receiver, as values[gather][station][bin]. */
typedef struct {
    bool by_receiver;
    int64_t count;
    const int64_t *stations; /* [gather] */
    tlrs_c32 *values;
} tlrs_pair_block;

/* Sets block->count to the most gathers that memory and the job allow, if each also takes
 * `more_bytes`, and allocates their values. */
tlrs_status tlrs_pair_block_make(tlrs_pool *pool, const tlrs_assembly *assembly, int64_t bins,
                                 int64_t more_bytes, tlrs_pair_block *block, tlrs_error *err);

/* A missing pair is zero. */
tlrs_status tlrs_pair_table_read(const tlrs_pair_table *table, const tlrs_pair_block *block,
                                 tlrs_error *err);

/* Writes those of the block's pairs that the table stores. */
tlrs_status tlrs_pair_table_write(const tlrs_pair_table *table, const tlrs_pair_block *block,
                                  tlrs_error *err);

#endif
