/* What users are told about noise. */
#ifndef TLRS_COMPRESS_NOISE_REPORT_H
#define TLRS_COMPRESS_NOISE_REPORT_H

#include "compress/survey_worker.h"

typedef struct {
    double level; /* |noise| / |data| over the denoised slices; NaN if there are none */
    int64_t kept; /* those of them that are not zero and were kept whole */
    /* By side: a phrase that names the stations that are far noisier than the rest, or NULL. */
    const char *stations[2];
    int64_t station_count[2];
} tlrs_noise_report;

/* For files of one survey that number their stations alike. */
tlrs_status tlrs_noise_report_make(tlrs_pool *pool, const tlrs_kernel_file *files, int64_t count,
                                   tlrs_noise_report *report, tlrs_error *err);

/* Watches a job without denoising for slices that are large because of noise. Zero it to start. */
typedef struct {
    int looks;
    int64_t next_index;
} tlrs_noise_watch;

/* Call it with each slice that the worker has finished and the caller no longer needs; it may use
 * that stream again. If noise takes most of the job's bytes, it warns once, with the size that
 * denoising would give. This is only advice, so it cannot fail. */
void tlrs_noise_watch_slice(tlrs_noise_watch *watch, tlrs_survey_worker *worker, int stream,
                            int64_t index, const tlrs_matrix *matrix);

#endif
