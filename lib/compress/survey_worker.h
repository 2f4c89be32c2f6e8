/* Reads and compresses one rank's slices, on its cores or on a GPU. It holds at most one dense
 * slice on the host. A result depends on the slice's bin and on the kind of device, not on the
 * part, the rank or the stream that it falls to.
 *
 * Compression takes turns between the GPU and the cores. So several slices are under way at once,
 * each with a stream and threads of its own, while the caller's threads read and send the next. */
#ifndef TLRS_COMPRESS_SURVEY_WORKER_H
#define TLRS_COMPRESS_SURVEY_WORKER_H

#include "compress/survey_plan.h"
#include "core/background.h"

typedef struct {
    const tlrs_context *context;
    const tlrs_survey_plan *plan;
    const tlrs_compress_options *options;
    tlrs_c32 *dense; /* NULL on a rank that has no slice; others may use it after finishing one */
    int64_t slice_bytes;
    int stream_count; /* It is 1 where the cores do all. */
    const char *device_name;
    int64_t stepped_down; /* slices that the GPU left to the cores */
    /* The rest is the worker's own. */
    bool on_device, device_failed;
    tlrs_c32 *staging; /* two runs of rows: one is read while the other is sent */
    int64_t staging_rows;
    struct tlrs_compress_stream {
        tlrs_device *device;
        tlrs_compressor *compressor;
        tlrs_background *background;
        int threads;
        /* The slice at hand. */
        bool on_device;
        int64_t index;
        const tlrs_c32 *host_slice;
        tlrs_compression rule;
        tlrs_pool pool;
        tlrs_matrix matrix;
        tlrs_status status;
        tlrs_error error;
    } streams[TLRS_MOST_STREAMS];
} tlrs_survey_worker;

/* Collective. Chooses the device. The worker must not move afterwards. */
tlrs_status tlrs_survey_worker_open(tlrs_pool *pool, const tlrs_context *context,
                                    const tlrs_survey_plan *plan,
                                    const tlrs_compress_options *options,
                                    tlrs_survey_worker *worker, tlrs_error *err);

/* Gives slice `index` of the plan to stream `number`, and frees the one that it finished last. */
void tlrs_survey_worker_begin(tlrs_survey_worker *worker, int number, const tlrs_compression *rule,
                              int64_t index);

/* Waits for the stream's slice, or compresses it on the cores. */
tlrs_status tlrs_survey_worker_finish(tlrs_survey_worker *worker, int number, tlrs_matrix *matrix,
                                      tlrs_error *err);

#endif
