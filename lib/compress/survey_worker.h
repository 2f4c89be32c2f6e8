/* Reads and compresses one rank's slices, on its cores or on a GPU. It holds one dense slice on the
 * host. A GPU compresses one slice while the next is read and sent to it. A result depends on the
 * slice's bin and on the kind of device, not on the part or the rank that it falls to. */
#ifndef TLRS_COMPRESS_SURVEY_WORKER_H
#define TLRS_COMPRESS_SURVEY_WORKER_H

#include "compress/survey_plan.h"
#include "core/background.h"

typedef struct {
    const tlrs_context *context;
    const tlrs_survey_plan *plan;
    const tlrs_compress_options *options;
    tlrs_c32 *dense; /* NULL on a rank that has no slice; others may use it between slices */
    int64_t slice_bytes;
    const char *device_name;
    int64_t stepped_down; /* slices that the GPU left to the cores */
    /* The rest is the worker's own. */
    tlrs_compressor *compressor; /* NULL where the cores do all */
    tlrs_background *background;
    int place;
    int64_t loaded[2]; /* the slice in each place, or -1 */
    struct tlrs_slice_job {
        tlrs_compressor *compressor;
        tlrs_pool *pool;
        int place;
        int64_t index;
        tlrs_compression rule;
        tlrs_matrix *matrix;
        tlrs_status status;
        tlrs_error error;
    } job;
} tlrs_survey_worker;

/* Collective. Chooses the device. The worker must not move afterwards. */
tlrs_status tlrs_survey_worker_open(tlrs_pool *pool, const tlrs_context *context,
                                    const tlrs_survey_plan *plan,
                                    const tlrs_compress_options *options,
                                    tlrs_survey_worker *worker, tlrs_error *err);

/* Begins with slice `index` of the plan. The caller may then write files and pass messages, but
 * must finish the slice before it touches the pool or the matrix. */
void tlrs_survey_worker_begin(tlrs_pool *pool, tlrs_survey_worker *worker,
                              const tlrs_compression *rule, int64_t index, tlrs_matrix *matrix);

/* Completes the matrix, and meanwhile reads ahead, unless `next_index` is beyond the plan. */
tlrs_status tlrs_survey_worker_finish(tlrs_survey_worker *worker, int64_t next_index,
                                      tlrs_error *err);

#endif
