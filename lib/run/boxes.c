#include "run/boxes.h"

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
    if (job->needs.output_fields == 0) return 0;
    return (double)parcel_columns(width) *
           tlrs_job_bytes(job, (tlrs_job_footprint){0, gather_size(job)});
}

/* Gathers come a parcel's worth at a time, and spectra by the slice. */
static int64_t least_inbox_columns(const tlrs_job *job, int64_t width) {
    return job->needs.input.time_samples > 0 ? parcel_columns(width) : 0;
}

static double least_inbox_bytes(const tlrs_job *job, int64_t width) {
    return (double)least_inbox_columns(job, width) * tlrs_job_bytes(job, job->needs.input) +
           sizeof(float) * (double)(2 * job->needs.input.spectrum_traces * width);
}

static double shared_bytes(const tlrs_job *job, int64_t width) {
    return fmax(least_inbox_bytes(job, width), parcel_bytes(job, width));
}

/* The host holds a whole gather from a file, and two pieces for each box that stages them. */
tlrs_job_usage tlrs_boxes_least(const tlrs_job *job, int64_t width) {
    const int64_t gather = tlrs_max(job->needs.input.time_samples, gather_size(job));
    return (tlrs_job_usage){.device = shared_bytes(job, width),
                            .host =
                                sizeof(float) * (double)gather +
                                (1 + job->device->is_gpu) * shared_bytes(job, tlrs_min(width, 2))};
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

static void spend_spare_memory(tlrs_job *job) {
    const tlrs_ranks *world = &job->context->ranks;
    const tlrs_job_needs *needs = &job->needs;
    const int64_t width = job->width, least = least_inbox_columns(job, width),
                  more_columns = job->rounds > 1 ? width - least : 0,
                  more_parcels = tlrs_max(
                      0, needs->output_fields * tlrs_ceil_div(width, TLRS_PARCEL_COLUMNS) - 1);
    const double spare = fmax(0, job->spare_bytes - needs->welcome_bytes / job->group.size),
                 apart = fmin(least_inbox_bytes(job, width), parcel_bytes(job, width)),
                 wanted = (double)more_columns * tlrs_job_bytes(job, needs->input) +
                          (double)more_parcels * parcel_bytes(job, width);
    const double share = tlrs_ranks_least(
        world, job->overlaps ? fmin(1, (SPARE_SHARE * spare - apart) / fmax(1, wanted)) : -1);
    job->overlaps = share >= 0;
    job->inbox_columns = least + (int64_t)(fmax(0, share) * (double)more_columns);
    job->outbox_parcels = 1 + (int64_t)(fmax(0, share) * (double)more_parcels);
    if (job->overlaps) job->spare_bytes -= apart + share * wanted;
}

tlrs_status tlrs_boxes_settle(tlrs_pool *pool, tlrs_job *job, tlrs_error *err) {
    TLRS_TRY(tlrs_job_agree(job, choose_overlap(job, &job->overlaps, err), err));
    spend_spare_memory(job);
    if (job->overlaps || job->needs.output_fields == 0) return TLRS_OK;
    const int64_t whole_traces = parcel_columns(job->width) * job->needs.longest_trace;
    job->shared_size = (int64_t)(shared_bytes(job, job->width) / sizeof(float)) + whole_traces;
    job->shared_room = job->device->ops->allocate(
        job->device, pool, job->shared_size * (int64_t)sizeof(float), false, err);
    return tlrs_job_agree(job, job->shared_room ? TLRS_OK : TLRS_ENOMEM, err);
}

/* The shared room, if there is one of at least `least` floats; *size may then shrink. */
static tlrs_status find_room(tlrs_pool *pool, const tlrs_job *job, int64_t least, int64_t *size,
                             float **room, tlrs_error *err) {
    *room = job->shared_room;
    if (*room && job->shared_size >= least)
        *size = tlrs_min(*size, job->shared_size);
    else
        TLRS_DEVICE_ALLOC(pool, job->device, *room, *size, err);
    return TLRS_OK;
}

tlrs_status tlrs_job_inbox(tlrs_pool *pool, const tlrs_job *job, int64_t column_size,
                           int64_t largest_piece, tlrs_inbox **inbox, tlrs_error *err) {
    tlrs_inbox_plan plan = {
        .device = job->device,
        .capacity = tlrs_max(largest_piece, tlrs_min(job->width, job->inbox_columns) * column_size),
        .largest_piece = largest_piece,
        .overlaps = job->overlaps};
    TLRS_TRY(find_room(pool, job, largest_piece, &plan.capacity, &plan.room, err));
    return tlrs_inbox_make(pool, &plan, inbox, err);
}

tlrs_status tlrs_job_outbox(tlrs_pool *pool, tlrs_job *job, tlrs_gather_writer *writer,
                            int64_t traces, tlrs_error *err) {
    tlrs_outbox_plan plan = {.context = job->context,
                             .device = job->device,
                             .writer = writer,
                             .parcel_size = parcel_columns(job->width) *
                                            tlrs_job_traces(job, traces).count *
                                            job->needs.longest_trace,
                             .piece_size = piece_size(job),
                             .parcels = job->outbox_parcels,
                             .overlaps = job->overlaps};
    int64_t size = plan.parcels * plan.parcel_size;
    TLRS_TRY(find_room(pool, job, size, &size, &plan.room, err));
    return tlrs_outbox_make(pool, &plan, &job->outbox, err);
}
