/* What a compression job will do, settled before the first slice is compressed. */
#ifndef TLRS_COMPRESS_SURVEY_PLAN_H
#define TLRS_COMPRESS_SURVEY_PLAN_H

#include "compress/compress.h"
#include "io/hdf5/kernel_file.h"
#include "io/slices.h"
#include "reorder/ordering.h"

typedef struct {
    tlrs_compression rule;
    tlrs_order order;
    int64_t tile;       /* 0 to choose */
    int64_t dimensions; /* 0 to tell from the receivers */
    double lowest_frequency, highest_frequency;
    int64_t part_index, part_count;
} tlrs_compress_options;

typedef struct {
    tlrs_slice_reader *reader;
    tlrs_kernel_header header;
    tlrs_span band;  /* the reader's slices that all parts hold between them */
    int64_t *slices; /* the reader's index of each of the header's bins */
} tlrs_survey_plan;

/* Picks the band, the part's share of it, the weights and the tiles. Not collective. */
tlrs_status tlrs_survey_plan_make(tlrs_pool *pool, const tlrs_context *context,
                                  tlrs_slice_reader *reader, const tlrs_compress_options *options,
                                  tlrs_survey_plan *plan, tlrs_error *err);

/* Reads slice `index` of the plan into `dense` and compresses it. The result depends on the
 * slice's bin, not on the part or the rank that it falls to. */
tlrs_status tlrs_survey_plan_compress(tlrs_pool *pool, const tlrs_survey_plan *plan,
                                      const tlrs_compression *rule, int64_t index, tlrs_c32 *dense,
                                      tlrs_matrix *matrix, tlrs_error *err);

#endif
