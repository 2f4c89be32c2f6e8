#include "compress/survey_worker.h"

#include "compress/survey_memory.h"
#include "core/parallel.h"

#include <omp.h>
#include <string.h>

/* Unless a GPU is asked for by name, it is left alone where it would not pay or might not fit:
 * for a band that the cores compress before it has started, and for more ranks than this. */
enum { LEAST_GPU_BAND = 8 << 20, MOST_SHARERS = 16 };
/* The dense slices' worth of host memory that one slice's compression takes at its worst. */
enum { MOST_SLICES = 3 };
enum { DRIVER_BYTES = 1 << 30 }; /* on the host, with our buffers for the GPU */
enum { USUAL_STREAMS = 4, STAGING_BYTES = 32 << 20 };
static const double GPU_SHARE = 0.5; /* of its free memory; other jobs may be starting too */

typedef struct tlrs_compress_stream compress_stream;

static bool has_slices(const tlrs_survey_worker *worker) {
    return worker->context->ranks.rank < worker->plan->header.survey.bin_count;
}

/* The streams whose slices are sure to fit in the host's memory, beside one that is being read. */
static int64_t streams_within_host(const tlrs_survey_worker *worker) {
    return (tlrs_context_free_memory(worker->context) - DRIVER_BYTES - worker->slice_bytes) /
           (MOST_SLICES * worker->slice_bytes);
}

/* Collective. */
static tlrs_device_choice choose_device(const tlrs_survey_worker *worker) {
    if (worker->options->device != TLRS_DEVICE_AUTO) return worker->options->device;
    const bool suits = worker->slice_bytes * worker->plan->band.count >= LEAST_GPU_BAND &&
                       tlrs_rule_suits_devices(&worker->options->rule) &&
                       tlrs_spare_address_space() == INT64_MAX && streams_within_host(worker) > 0;
    return tlrs_ranks_least(&worker->context->ranks, suits) > 0 ? TLRS_DEVICE_AUTO
                                                                : TLRS_DEVICE_CPU;
}

/* Collective. Only slices that the device holds whole can be under way together. */
static int count_streams(const tlrs_survey_worker *worker, int forced, int64_t memory) {
    const tlrs_kernel_header *header = &worker->plan->header;
    const tlrs_ranks *ranks = &worker->context->ranks;
    const int64_t wanted = forced ? forced : tlrs_min(USUAL_STREAMS, streams_within_host(worker)),
                  useful = tlrs_min(tlrs_ceil_div(header->survey.bin_count, ranks->size),
                                    memory / tlrs_compressor_bytes(header->tiling));
    return (int)tlrs_ranks_least(ranks, (double)tlrs_max(1, tlrs_min(wanted, useful)));
}

static tlrs_status prepare_streams(tlrs_pool *pool, tlrs_survey_worker *worker, int64_t memory,
                                   tlrs_error *err) {
    const tlrs_kernel_header *header = &worker->plan->header;
    const int64_t row = header->survey.receivers.count;
    const int count = worker->stream_count;
    if (!has_slices(worker)) return TLRS_OK;
    worker->staging_rows = tlrs_min(tlrs_ceil_div(header->survey.sources.count, 2),
                                    tlrs_ceil_div(STAGING_BYTES, row * (int64_t)sizeof(tlrs_c32)));
    TLRS_STAGING_ALLOC(pool, worker->streams->device, worker->staging,
                       2 * worker->staging_rows * row, err);
    for (compress_stream *stream = worker->streams; stream < worker->streams + count; stream++) {
        if (stream > worker->streams)
            TLRS_TRY(tlrs_device_open_beside(pool, &worker->context->ranks, worker->streams->device,
                                             &stream->device, err));
        stream->threads = (int)tlrs_ceil_div(tlrs_thread_count(), tlrs_max(1, count - 1));
        TLRS_TRY(tlrs_compressor_make(pool, stream->device, header->tiling, memory / count,
                                      &stream->compressor, err));
        TLRS_TRY(tlrs_background_make(pool, &stream->background, err));
    }
    return TLRS_OK;
}

/* Collective. The first stream has its device already. */
static tlrs_status open_streams(tlrs_pool *pool, tlrs_survey_worker *worker, int forced,
                                tlrs_error *err) {
    const tlrs_context *context = worker->context;
    tlrs_device *first = worker->streams->device;
    const bool is_gpu = tlrs_has_own_memory(first);
    if (worker->options->device == TLRS_DEVICE_AUTO &&
        tlrs_ranks_least(&context->ranks, first->sharers <= MOST_SHARERS) == 0)
        return TLRS_FAIL(err, TLRS_EDEVICE, "%s: would be shared by more than %d ranks",
                         first->name, MOST_SHARERS);
    int64_t memory = (int64_t)tlrs_ranks_least(
        &context->ranks,
        GPU_SHARE * (is_gpu ? (double)first->ops->free_memory(first) / (double)first->sharers
                            : (double)tlrs_context_free_memory(context)));
    if (context->memory_limit > 0) memory = tlrs_min(memory, context->memory_limit);
    worker->stream_count = count_streams(worker, forced, memory);
    return tlrs_agree(&context->ranks, prepare_streams(pool, worker, memory, err), err);
}

/* Collective. Either all ranks take a GPU or none does, so that their slices are alike. */
static tlrs_status open_device(tlrs_pool *pool, tlrs_survey_worker *worker, tlrs_error *err) {
    const tlrs_context *context = worker->context;
    int forced;
    TLRS_TRY(tlrs_agree(&context->ranks, tlrs_forced_streams(&forced, err), err));
    forced = (int)tlrs_ranks_least(&context->ranks, forced);
    TLRS_TRY(tlrs_device_open(pool, context, choose_device(worker), &worker->streams->device, err));
    const tlrs_device *device = worker->streams->device;
    if (!tlrs_has_own_memory(device) && !forced) return TLRS_OK;
    if (!tlrs_rule_suits_devices(&worker->options->rule)) {
        tlrs_note(context, "compressing on the CPU, which %s needs",
                  worker->options->rule.exact_svd ? "a full SVD" : "so fine a tolerance");
        return TLRS_OK;
    }
    const tlrs_status status = open_streams(pool, worker, forced, err);
    if (status == TLRS_OK) {
        worker->on_device = true;
        worker->device_name = device->ops->name;
        const bool is_streamed =
            has_slices(worker) && !tlrs_compressor_slice(worker->streams->compressor);
        tlrs_note(context, "compressing on %s, %s", device->name,
                  is_streamed                 ? "which takes each slice in pieces"
                  : worker->stream_count == 1 ? "a slice at a time"
                                              : "several slices at once");
        return TLRS_OK;
    }
    if (worker->options->device != TLRS_DEVICE_AUTO ||
        (status != TLRS_EDEVICE && status != TLRS_ENOMEM))
        return status;
    tlrs_warn(context, "running on the CPU: %s", err->text);
    worker->stream_count = 1;
    return TLRS_OK;
}

static tlrs_status allocate_slice(tlrs_pool *pool, tlrs_survey_worker *worker, tlrs_error *err) {
    for (int i = 0; i < TLRS_MOST_STREAMS; i++)
        TLRS_TRY(tlrs_pool_adopt(pool, &worker->streams[i].pool, err));
    if (!has_slices(worker)) return TLRS_OK;
    TLRS_TRY(tlrs_survey_limit_memory(pool, worker->context, worker->plan, err));
    TLRS_ALLOC(pool, worker->dense, worker->slice_bytes / (int64_t)sizeof *worker->dense, err);
    return TLRS_OK;
}

tlrs_status tlrs_survey_worker_open(tlrs_pool *pool, const tlrs_context *context,
                                    const tlrs_survey_plan *plan,
                                    const tlrs_compress_options *options,
                                    tlrs_survey_worker *worker, tlrs_error *err) {
    const tlrs_survey *survey = &plan->header.survey;
    *worker = (tlrs_survey_worker){.context = context,
                                   .plan = plan,
                                   .options = options,
                                   .slice_bytes = survey->sources.count * survey->receivers.count *
                                                  (int64_t)sizeof(tlrs_c32),
                                   .stream_count = 1,
                                   .device_name = "cpu"};
    /* What the streams' threads use comes first, so that it is released after them. */
    TLRS_TRY(tlrs_agree(&context->ranks, allocate_slice(pool, worker, err), err));
    TLRS_TRY(open_device(pool, worker, err));
    /* The pages are touched now, so that they count in what is left for all later buffers. */
    if (worker->dense && context->memory_limit > 0)
        memset(worker->dense, 1, (size_t)worker->slice_bytes);
    return TLRS_OK;
}

static tlrs_status read_whole(const tlrs_survey_worker *worker, int64_t index, tlrs_error *err) {
    return tlrs_slice_reader_read(worker->plan->reader, worker->plan->slices[index], worker->dense,
                                  err);
}

/* A slice that is stored source by source is never whole on the host. */
static tlrs_status send_slice(const tlrs_survey_worker *worker, const compress_stream *stream,
                              tlrs_error *err) {
    const tlrs_survey_plan *plan = worker->plan;
    const int64_t sources = plan->header.survey.sources.count,
                  row = plan->header.survey.receivers.count, step = worker->staging_rows,
                  bytes = row * (int64_t)sizeof(tlrs_c32), slice = plan->slices[stream->index];
    tlrs_c32 *there = tlrs_compressor_slice(stream->compressor);
    const bool by_runs = there && tlrs_slice_reader_has_runs(plan->reader, slice);
    if (!by_runs) TLRS_TRY(read_whole(worker, stream->index, err));
    for (int64_t first = 0; there && first < sources; first += step) {
        const tlrs_span run = {first, tlrs_min(step, sources - first)};
        tlrs_c32 *here = worker->staging + first / step % 2 * step * row;
        if (by_runs) {
            TLRS_TRY(tlrs_slice_reader_read_run(plan->reader, slice, run, here, err));
        } else {
#pragma omp parallel for
            for (int64_t s = 0; s < run.count; s++)
                memcpy(here + s * row, worker->dense + (first + s) * row, (size_t)bytes);
        }
        stream->device->ops->wait(stream->device);
        tlrs_device_copy(stream->device, there + first * row, here, run.count * bytes);
    }
    return TLRS_OK;
}

static void compress_on_device(void *state) {
    compress_stream *stream = state;
    const int threads = tlrs_thread_count();
    omp_set_num_threads(stream->threads);
    stream->status = tlrs_compressor_try(&stream->pool, stream->compressor, &stream->rule,
                                         stream->host_slice, &stream->matrix, &stream->error);
    omp_set_num_threads(threads);
}

void tlrs_survey_worker_begin(tlrs_survey_worker *worker, int number, const tlrs_compression *rule,
                              int64_t index) {
    compress_stream *stream = &worker->streams[number];
    tlrs_pool_release(&stream->pool);
    stream->index = index;
    stream->host_slice = worker->dense;
    stream->rule = *rule;
    stream->rule.seed =
        tlrs_random_bits(rule->seed, (uint64_t)worker->plan->header.survey.bins[index]);
    stream->on_device = worker->on_device && !worker->device_failed;
    if (!stream->on_device) return;
    stream->status = send_slice(worker, stream, &stream->error);
    stream->device->ops->wait(stream->device);
    if (stream->status == TLRS_OK)
        tlrs_background_start(stream->background, compress_on_device, stream);
}

/* A GPU that was not asked for by name may fail without harm, as when other jobs fill it. */
static tlrs_status finish_on_device(tlrs_survey_worker *worker, const compress_stream *stream,
                                    tlrs_error *err) {
    tlrs_background_wait(stream->background);
    if (stream->status == TLRS_OK) return TLRS_OK;
    if (stream->device->failure.status == TLRS_OK || worker->options->device != TLRS_DEVICE_AUTO) {
        *err = stream->error;
        return stream->status;
    }
    if (!worker->device_failed)
        tlrs_warn(worker->context, "going on with the CPU: %s", stream->device->failure.text);
    worker->device_failed = true;
    return TLRS_OK;
}

/* The result does not depend on the threads, so a slice that lacks memory is tried with fewer. */
static tlrs_status compress_on_host(const tlrs_survey_worker *worker, compress_stream *stream,
                                    tlrs_error *err) {
    tlrs_status status;
    do {
        tlrs_pool_release(&stream->pool);
        status = read_whole(worker, stream->index, err);
        if (status == TLRS_OK)
            status = tlrs_matrix_compress(&stream->pool, worker->plan->header.tiling, &stream->rule,
                                          worker->dense, &stream->matrix, err);
    } while (status == TLRS_ENOMEM && tlrs_survey_shed_threads(worker->context, worker->plan));
    return status;
}

tlrs_status tlrs_survey_worker_finish(tlrs_survey_worker *worker, int number, tlrs_matrix *matrix,
                                      tlrs_error *err) {
    compress_stream *stream = &worker->streams[number];
    if (stream->on_device) TLRS_TRY(finish_on_device(worker, stream, err));
    if (!stream->on_device || stream->status != TLRS_OK ||
        stream->matrix.loss > stream->rule.tolerance) {
        worker->stepped_down += worker->on_device;
        TLRS_TRY(compress_on_host(worker, stream, err));
    }
    *matrix = stream->matrix;
    return TLRS_OK;
}
