/* The gathers that go with an earth's slices: exact answers, and the inputs that they answer. */
#ifndef TLRS_APPS_SYNTH_TRUTHS_H
#define TLRS_APPS_SYNTH_TRUTHS_H

#include "io/hdf5/gathers.h"
#include "synth/earths.h"

typedef struct {
    int count;
    tlrs_gather_writer *writers[4];
} tlrs_truth_files;

/* Writes them into the job's folder and leaves them to be committed. They hold the whole band,
 * whatever share of it the slices have, and no noise. Not collective. */
tlrs_status tlrs_truths_write(tlrs_pool *pool, const tlrs_context *context, const tlrs_scene *scene,
                              tlrs_truth_files *files, tlrs_error *err);

#endif
