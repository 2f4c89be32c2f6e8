#include "seismic/job/boxes.h"

#include <stdlib.h>
#include <string.h>

/* A piece is written in about a millisecond, and a GPU that has run dry waits no longer. */
enum { PIECE_SIZE = 1 << 21 };
static const double SPARE_SHARE = 0.5; /* the rest is for windows that are longer than foreseen */

static int64_t gather_size(const tlrs_job *job) {
    const tlrs_survey *survey = &job->needs.kernel->survey;
    return job->needs.longest_trace * tlrs_max(survey->sources.count, survey->receivers.count);
}

static int64_t piece_size(const tlrs_job *job) {
    return tlrs_max(job->needs.longest_trace, tlrs_min(PIECE_SIZE, gather_size(job)));
}

static int64_t parcel_columns(int64_t width) {
    return tlrs_min(width, TLRS_PARCEL_COLUMNS);
}

static double parcel_bytes(const tlrs_job *job, int64_t width) {
    return (double)parcel_columns(width) *
           tlrs_job_bytes(job, (tlrs_job_footprint){0, gather_size(job)});
}

/* On the host, a reader holds a gather as doubles and as floats, and each box stages two pieces. */
tlrs_job_usage tlrs_boxes_least(const tlrs_job *job, int64_t width) {
    const tlrs_job_needs *needs = &job->needs;
    const double input = tlrs_job_bytes(job, needs->input);
    const int64_t gathers = needs->input.time_samples == 0 ? 0 : job->device->is_gpu ? 5 : 3;
    return (tlrs_job_usage){.device = (double)parcel_columns(width) * input +
                                      (needs->output_fields > 0 ? parcel_bytes(job, width) : 0),
                            .host = sizeof(float) * (double)(gathers * needs->input.time_samples +
                                                             3 * piece_size(job))};
}

/* The CPU has no idle time in which to do chores, so it overlaps only to be tested. */
static tlrs_status choose_overlap(const tlrs_job *job, bool *overlaps, tlrs_error *err) {
    const char *forced = getenv("TLRS_OVERLAP");
    *overlaps = job->device->is_gpu;
    if (!forced || !*forced) return TLRS_OK;
    *overlaps = strcmp(forced, "1") == 0;
    if (*overlaps || strcmp(forced, "0") == 0) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "TLRS_OVERLAP: is neither 0 nor 1; unset it");
}

tlrs_status tlrs_boxes_settle(tlrs_job *job, tlrs_error *err) {
    const tlrs_ranks *world = &job->context->ranks;
    const tlrs_job_needs *needs = &job->needs;
    TLRS_TRY(tlrs_agree(world, choose_overlap(job, &job->overlaps, err), err));
    job->overlaps = tlrs_ranks_least(world, job->overlaps) > 0;
    const int64_t least = parcel_columns(job->width),
                  more_columns = job->rounds > 1 ? job->width - least : 0,
                  more_parcels =
                      tlrs_max(0, needs->output_fields * tlrs_ceil_div(job->width, least) - 1);
    const double wanted = (double)more_columns * tlrs_job_bytes(job, needs->input) +
                          (double)more_parcels * parcel_bytes(job, job->width),
                 spare = job->spare_bytes - needs->welcome_bytes / job->group.size;
    const double share = tlrs_ranks_least(
        world, job->overlaps ? fmin(1, SPARE_SHARE * fmax(0, spare) / fmax(1, wanted)) : 0);
    job->inbox_columns = least + (int64_t)(share * (double)more_columns);
    job->outbox_parcels = 1 + (int64_t)(share * (double)more_parcels);
    job->spare_bytes -= share * wanted;
    return TLRS_OK;
}

tlrs_status tlrs_job_inbox(tlrs_pool *pool, const tlrs_job *job, int64_t column_size,
                           int64_t largest_piece, tlrs_inbox **inbox, tlrs_error *err) {
    return tlrs_inbox_make(pool, job->device,
                           tlrs_min(job->width, job->inbox_columns) * column_size, largest_piece,
                           job->overlaps, inbox, err);
}

tlrs_status tlrs_job_outbox(tlrs_pool *pool, tlrs_job *job, tlrs_gather_writer *writer,
                            int64_t traces, tlrs_error *err) {
    const tlrs_outbox_plan plan = {.context = job->context,
                                   .device = job->device,
                                   .writer = writer,
                                   .columns = parcel_columns(job->width),
                                   .traces = tlrs_job_traces(job, traces).count,
                                   .samples = job->needs.longest_trace,
                                   .piece_size = piece_size(job),
                                   .parcels = job->outbox_parcels,
                                   .overlaps = job->overlaps};
    return tlrs_outbox_make(pool, &plan, &job->outbox, err);
}
