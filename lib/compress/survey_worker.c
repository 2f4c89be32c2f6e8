#include "compress/survey_worker.h"

#include "compress/survey_memory.h"

#include <string.h>

/* Unless a GPU is asked for by name, it is left alone where it would not pay or might not fit:
 * for slices that the cores compress in less than its latency, and for more ranks than this. */
enum { LEAST_GPU_SLICE = 8 << 20, MOST_SHARERS = 16 };
/* The driver's own memory on the host, and the slices that compression takes at its worst. */
enum { DRIVER_BYTES = 1 << 30, MOST_SLICES = 4 };
static const double GPU_SHARE = 0.5; /* of its free memory; other jobs may be starting too */

/* Collective. */
static tlrs_device_choice choose_device(const tlrs_survey_worker *worker) {
    const tlrs_context *context = worker->context;
    if (worker->options->device != TLRS_DEVICE_AUTO) return worker->options->device;
    const bool suits =
        worker->slice_bytes >= LEAST_GPU_SLICE && tlrs_rule_suits_devices(&worker->options->rule) &&
        tlrs_spare_address_space() == INT64_MAX &&
        tlrs_context_free_memory(context) >= DRIVER_BYTES + MOST_SLICES * worker->slice_bytes;
    return tlrs_ranks_least(&context->ranks, suits) > 0 ? TLRS_DEVICE_AUTO : TLRS_DEVICE_CPU;
}

static tlrs_status prepare_gpu(tlrs_pool *pool, tlrs_survey_worker *worker, tlrs_device *device,
                               int64_t memory, tlrs_error *err) {
    const tlrs_context *context = worker->context;
    const int64_t count = worker->plan->header.survey.bin_count;
    if (worker->options->device == TLRS_DEVICE_AUTO && device->sharers > MOST_SHARERS)
        return TLRS_FAIL(err, TLRS_EDEVICE, "%s: would be shared by %lld ranks", device->name,
                         (long long)device->sharers);
    if (context->ranks.rank >= count) return TLRS_OK;
    if (context->memory_limit > 0) memory = tlrs_min(memory, context->memory_limit);
    TLRS_TRY(tlrs_compressor_make(pool, device, worker->plan->header.tiling, memory,
                                  count > context->ranks.size ? 2 : 1, &worker->compressor, err));
    /* Pinning a buffer costs more than sending it unpinned a few times. */
    enum { WORTH_PINNING = 4 };
    if (tlrs_compressor_places(worker->compressor) > 0 &&
        count > (int64_t)WORTH_PINNING * context->ranks.size)
        TLRS_STAGING_ALLOC(pool, device, worker->dense,
                           worker->slice_bytes / (int64_t)sizeof *worker->dense, err);
    return tlrs_background_make(pool, &worker->background, err);
}

/* Collective. Either all ranks take a GPU or none does, so that their slices are alike. */
static tlrs_status open_gpu(tlrs_pool *pool, tlrs_survey_worker *worker, tlrs_error *err) {
    const tlrs_context *context = worker->context;
    tlrs_device *device;
    TLRS_TRY(tlrs_device_open(pool, context, choose_device(worker), &device, err));
    if (!tlrs_has_own_memory(device)) return TLRS_OK;
    if (!tlrs_rule_suits_devices(&worker->options->rule)) {
        tlrs_note(context, "compressing on the CPU, which %s needs",
                  worker->options->rule.exact_svd ? "a full SVD" : "so fine a tolerance");
        return TLRS_OK;
    }
    const double memory =
        tlrs_ranks_least(&context->ranks, GPU_SHARE * (double)device->ops->free_memory(device) /
                                              (double)device->sharers);
    const tlrs_status status =
        tlrs_agree(&context->ranks, prepare_gpu(pool, worker, device, (int64_t)memory, err), err);
    if (status == TLRS_OK) {
        worker->device_name = device->ops->name;
        tlrs_note(context, "compressing on %s", device->name);
        return TLRS_OK;
    }
    if (worker->options->device != TLRS_DEVICE_AUTO ||
        (status != TLRS_EDEVICE && status != TLRS_ENOMEM))
        return status;
    tlrs_warn(context, "running on the CPU: %s", err->text);
    worker->compressor = NULL;
    return TLRS_OK;
}

static tlrs_status allocate_slice(tlrs_pool *pool, tlrs_survey_worker *worker, tlrs_error *err) {
    if (worker->dense || worker->context->ranks.rank >= worker->plan->header.survey.bin_count)
        return TLRS_OK;
    TLRS_ALLOC(pool, worker->dense, worker->slice_bytes / (int64_t)sizeof *worker->dense, err);
    /* The pages are touched now, so that they count in what is left for all later buffers. */
    if (worker->context->memory_limit > 0) memset(worker->dense, 1, (size_t)worker->slice_bytes);
    return TLRS_OK;
}

tlrs_status tlrs_survey_worker_open(tlrs_pool *pool, const tlrs_context *context,
                                    const tlrs_survey_plan *plan,
                                    const tlrs_compress_options *options,
                                    tlrs_survey_worker *worker, tlrs_error *err) {
    const tlrs_survey *survey = &plan->header.survey;
    const tlrs_ranks *ranks = &context->ranks;
    *worker = (tlrs_survey_worker){.context = context,
                                   .plan = plan,
                                   .options = options,
                                   .slice_bytes = survey->sources.count * survey->receivers.count *
                                                  (int64_t)sizeof(tlrs_c32),
                                   .device_name = "cpu",
                                   .loaded = {-1, -1}};
    TLRS_TRY(tlrs_agree(ranks,
                        ranks->rank < survey->bin_count
                            ? tlrs_survey_limit_memory(pool, context, plan, err)
                            : TLRS_OK,
                        err));
    TLRS_TRY(open_gpu(pool, worker, err));
    return tlrs_agree(ranks, allocate_slice(pool, worker, err), err);
}

static tlrs_status read_slice(const tlrs_survey_worker *worker, int64_t index, tlrs_error *err) {
    return tlrs_slice_reader_read(worker->plan->reader, worker->plan->slices[index], worker->dense,
                                  err);
}

static tlrs_status load(tlrs_survey_worker *worker, int place, int64_t index, tlrs_error *err) {
    if (worker->loaded[place] == index) return TLRS_OK;
    TLRS_TRY(read_slice(worker, index, err));
    tlrs_compressor_load(worker->compressor, place, worker->dense);
    worker->loaded[place] = index;
    return TLRS_OK;
}

static void compress_on_gpu(void *state) {
    struct tlrs_slice_job *job = state;
    job->status = tlrs_compressor_try(job->pool, job->compressor, job->place, &job->rule,
                                      job->matrix, &job->error);
}

void tlrs_survey_worker_begin(tlrs_pool *pool, tlrs_survey_worker *worker,
                              const tlrs_compression *rule, int64_t index, tlrs_matrix *matrix) {
    struct tlrs_slice_job *job = &worker->job;
    if (worker->loaded[!worker->place] == index) worker->place = !worker->place;
    *job = (struct tlrs_slice_job){.compressor = worker->compressor,
                                   .pool = pool,
                                   .place = worker->place,
                                   .index = index,
                                   .rule = *rule,
                                   .matrix = matrix};
    job->rule.seed =
        tlrs_random_bits(rule->seed, (uint64_t)worker->plan->header.survey.bins[index]);
    if (!worker->compressor) return;
    job->status = load(worker, job->place, index, &job->error);
    if (job->status == TLRS_OK) tlrs_background_start(worker->background, compress_on_gpu, job);
}

/* A GPU that was not asked for by name may fail without harm, as when other jobs fill it. */
static tlrs_status finish_on_gpu(tlrs_survey_worker *worker, int64_t next_index, tlrs_error *err) {
    const struct tlrs_slice_job *job = &worker->job;
    const tlrs_survey_plan *plan = worker->plan;
    tlrs_status status = TLRS_OK;
    if (next_index < plan->header.survey.bin_count && worker->loaded[job->place] == job->index &&
        tlrs_compressor_places(worker->compressor) > 1)
        status = load(worker, !job->place, next_index, err);
    tlrs_background_wait(worker->background);
    worker->loaded[job->place] = -1;
    if (job->status == TLRS_OK) return status;
    if (job->status != TLRS_EDEVICE || worker->options->device != TLRS_DEVICE_AUTO) {
        *err = job->error;
        return job->status;
    }
    tlrs_warn(worker->context, "going on with the CPU: %s", job->error.text);
    worker->compressor = NULL;
    return status;
}

tlrs_status tlrs_survey_worker_finish(tlrs_survey_worker *worker, int64_t next_index,
                                      tlrs_error *err) {
    const struct tlrs_slice_job *job = &worker->job;
    if (worker->compressor) {
        TLRS_TRY(finish_on_gpu(worker, next_index, err));
        if (job->status == TLRS_OK && job->matrix->loss <= job->rule.tolerance) return TLRS_OK;
        worker->stepped_down++;
    }
    /* The result does not depend on the threads, so a slice that lacks memory is tried with fewer.
     */
    tlrs_status status;
    do {
        tlrs_pool_release(job->pool);
        status = read_slice(worker, job->index, err);
        if (status == TLRS_OK)
            status = tlrs_matrix_compress(job->pool, worker->plan->header.tiling, &job->rule,
                                          worker->dense, job->matrix, err);
    } while (status == TLRS_ENOMEM && tlrs_survey_shed_threads(worker->context, worker->plan));
    return status;
}
