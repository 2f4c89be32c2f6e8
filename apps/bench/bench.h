/* Times the batched product, beside what the machine and the published method can do. */
#ifndef TLRS_APPS_BENCH_BENCH_H
#define TLRS_APPS_BENCH_BENCH_H

#include "bench/blas_batch.h"
#include "run/job.h"

typedef struct {
    tlrs_names kernel;
    int64_t columns, repeats;
    bool baseline, dense; /* the first includes the second */
    bool in_time;
    int64_t triangular; /* the order of the matrices, for tlrs_bench_triangular */
    double direct_damp;
    tlrs_job_options job;
} tlrs_bench_options;

/* Seconds for one pass, on the slowest rank. */
typedef struct {
    double median, fastest, percentile_95, slowest;
} tlrs_timing;

/* Sizes and rates are summed over the ranks. */
typedef struct {
    tlrs_job_summary job;
    char device_name[128];
    tlrs_timing forward, adjoint, in_time;
    double bytes, flops; /* stored, and useful for one right-hand side */
    double error;        /* of the results, against the expanded slices */
    double balance;      /* the heaviest rank's bytes over the mean */
    double read_rate;
    /* With a baseline. The published method takes one right-hand side; the dense product takes all.
     */
    double baseline_seconds, baseline_bytes;
    double dense_seconds, dense_slices; /* timed on this many slices, and scaled to all */
    double gemm_rate;                   /* flops a second of a large product */
} tlrs_bench_summary;

/* Collective. A result that fails its check is TLRS_ENUMERIC. */
tlrs_status tlrs_bench(const tlrs_context *context, const tlrs_bench_options *options,
                       tlrs_bench_summary *summary, tlrs_error *err);

typedef struct {
    const char *device;
    char device_name[128];
    double seconds[TLRS_ROUTINE_COUNT][2]; /* ours, and the BLAS library's */
    double error[TLRS_ROUTINE_COUNT];      /* relative to the library's result */
} tlrs_triangular_summary;

/* Collective; every rank does the same. */
tlrs_status tlrs_bench_triangular(const tlrs_context *context, const tlrs_bench_options *options,
                                  tlrs_triangular_summary *summary, tlrs_error *err);

/* For the parts of the benchmark. */

/* Collective. Times work(state) to its end on the device, after a warm-up. */
tlrs_status tlrs_bench_time(const tlrs_job *job, int64_t repeats, void (*work)(void *), void *state,
                            tlrs_timing *timing, tlrs_error *err);

/* Collective. Times the MDC with its transforms. */
tlrs_status tlrs_bench_in_time(const tlrs_job *job, int64_t repeats, tlrs_timing *timing,
                               tlrs_error *err);

/* Random values on the device. NULL, with TLRS_ENOMEM in *err, on failure. */
float *tlrs_bench_random(tlrs_pool *pool, tlrs_device *device, int64_t count, tlrs_error *err);

/* All three are collective and fill their part of the summary. */
tlrs_status tlrs_bench_read_rate(tlrs_pool *scratch, const tlrs_job *job,
                                 tlrs_bench_summary *summary, tlrs_error *err);
tlrs_status tlrs_bench_dense(tlrs_pool *scratch, const tlrs_job *job, tlrs_bench_summary *summary,
                             tlrs_error *err);
tlrs_status tlrs_bench_published(tlrs_pool *scratch, const tlrs_job *job,
                                 tlrs_bench_summary *summary, tlrs_error *err);

#endif
