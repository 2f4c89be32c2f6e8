/* What upgoing.c, which opens the field, shares with upgoing_loader.c. */
#ifndef TLRS_PROBLEMS_MDD_UPGOING_STATE_H
#define TLRS_PROBLEMS_MDD_UPGOING_STATE_H

#include "problems/mdd/upgoing.h"
#include "run/gather_source.h"

enum { INSIDE, OUTSIDE }; /* the band of the down-going field */

/* The slices of an up-going kernel, applied to unit vectors. */
typedef struct {
    tlrs_packed packed;
    tlrs_product product;
    float *row_gain; /* on the device, for each slice */
} column_picker;

struct tlrs_upgoing {
    tlrs_file_kind kind;
    const tlrs_kernel *down;
    const char *name;
    const double *source_weights;
    tlrs_virtual_sources listed, all;
    const int64_t *column; /* of the items that are loaded */
    const tlrs_job *job;
    const tlrs_space *space; /* of the spectra that are loaded */

    const tlrs_survey *survey; /* slices and kernels */
    tlrs_survey_map map;
    /* Their slice at each frequency of this rank's, or -1, and then its share of those beyond the
     * down-going field's band. */
    int64_t *indices, counts[2];
    tlrs_slice_reader *slices;
    const tlrs_c32 *values; /* in its place */
    tlrs_c32 *columns;
    tlrs_prefetch prefetch;
    float *spectrum, *waiting; /* The second holds the next batch, if there is memory for that. */
    double *energies;          /* of the batch being read, [inside, outside][width] */
    tlrs_kernel kernel;
    column_picker pickers[2];
    float *outside_blocks[2];

    tlrs_gather_source gathers;
    tlrs_gather_loader loader;
    const tlrs_op *weighting; /* NULL for none */
    tlrs_span samples;
    tlrs_transform *transform;
};

#endif
