/* How a job uses its ranks and its memory: the groups, the kernels and the width of a batch. */
#include "core/background.h"
#include "core/outliers.h"
#include "core/scratch.h"
#include "run/driver.h"
#include "run/kept_kernel.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { STREAMED_BATCH = 1024 };         /* It takes this many to hide a streamed kernel's copies. */
static const double KERNEL_SHARE = 0.7; /* of the memory, beyond which batches get too narrow */
static const double CORE_SHARE = 0.4;   /* of what the kernels leave, for dense cores */
static const double USABLE = 0.9; /* of what is free; the rest is for the file's write queue */
static const double AMPLE = 1e15; /* bytes, for a dry run without a limit */

static int64_t items_left(const tlrs_job *job) {
    return job->problem->total - job->resumed;
}

static int64_t solves_each(const tlrs_job *job) {
    return tlrs_max(1, job->problem->solves_each);
}

/* The context's limit applies to the memory that the device works in. */
double tlrs_job_free_memory(const tlrs_job *job, tlrs_memory_kind kind) {
    tlrs_context context = *job->context;
    tlrs_device *device = job->device;
    if (kind != device->ops->memory) context.memory_limit = 0;
    const double limit = context.memory_limit > 0 ? (double)context.memory_limit : AMPLE;
    if (context.estimate) return USABLE * fmax(0, limit - context.estimate->memory);
    if (kind == TLRS_HOST_MEMORY) return USABLE * (double)tlrs_context_free_memory(&context);
    return USABLE * fmin(limit - job->resident_bytes,
                         (double)device->ops->free_memory(device) / (double)device->sharers);
}

bool tlrs_job_grant(tlrs_job *job, double bytes) {
    const bool granted = job->spare_bytes > 0 && bytes <= job->spare_bytes;
    if (granted) job->spare_bytes -= bytes;
    return granted;
}

/* Beside a GPU the host's memory is not planned to the byte, so most of it is left alone. */
double tlrs_job_grant_on_host(tlrs_job *job, double most) {
    if (job->spare_bytes <= 0) return 0;
    if (tlrs_has_own_memory(job->device))
        return fmin(most, tlrs_job_free_memory(job, TLRS_HOST_MEMORY) / 4);
    const double bytes = fmin(most, job->spare_bytes / 2);
    job->spare_bytes -= bytes;
    return bytes;
}

bool tlrs_job_grant_prefetch(tlrs_job *job, int64_t floats) {
    const double bytes = sizeof(float) * (double)floats;
    return job->overlaps && job->rounds > 1 && bytes <= TLRS_OVERLAP_SHARE * job->spare_bytes &&
           tlrs_job_grant(job, bytes);
}

/* Groups need no messages between them, so there are as many as memory and the work allow. */
static int64_t choose_groups(const tlrs_job *job, double free_bytes) {
    const tlrs_kernel *kernel = job->problem->kernel;
    const int64_t ranks = job->rank_count, slices = kernel->survey.bin_count,
                  total = items_left(job);
    double bytes = job->problem->other_kernel_bytes;
    for (int64_t i = 0; i < slices; i++) bytes += (double)tlrs_pack_estimate(kernel, i);
    const int64_t least_size =
        (int64_t)fmin((double)ranks, ceil(bytes / fmax(1, KERNEL_SHARE * free_bytes)));
    const int64_t busy = tlrs_min(
        total, tlrs_max(total * solves_each(job) / job->device->ops->least_batch, ranks / slices));
    int64_t groups = tlrs_max(1, tlrs_min(ranks / tlrs_max(1, least_size), busy));
    while (groups > 1 && ranks % groups > ranks / 8)
        groups--; /* A round takes as long as its smallest group. */
    return groups;
}

static tlrs_status load(tlrs_pool *pool, tlrs_job *job, const tlrs_pack_request *request,
                        tlrs_packed *packed, int64_t *sampled, tlrs_error *err) {
    tlrs_estimate *estimate = job->context->estimate;
    tlrs_kept_kernel *kept = packed == &job->loaded.packed ? tlrs_job_kept(job) : NULL;
    TLRS_TRY(estimate ? tlrs_pack_sample(pool, job->device, request, packed, sampled, err)
             : kept   ? tlrs_kept_pack(kept, request, packed, err)
                      : tlrs_pack(pool, job->device, request, packed, err));
    if (tlrs_has_own_memory(job->device)) job->resident_bytes += (double)packed->unused_bytes;
    for (int64_t i = 0; i < request->count; i++) {
        if (!packed->slices[i].on_host) job->resident_bytes += (double)packed->slices[i].bytes;
        if (estimate && request->slices[i] >= 0)
            estimate->memory += (double)tlrs_pack_estimate(request->kernel, request->slices[i]);
    }
    return TLRS_OK;
}

tlrs_status tlrs_job_load(tlrs_pool *pool, tlrs_job *job, tlrs_pack_request request,
                          tlrs_packed *packed, tlrs_error *err) {
    int64_t sampled;
    request.device_budget = job->streams ? 0 : INT64_MAX;
    return load(pool, job, &request, packed, &sampled, err);
}

static void warm_up(void *state) {
    tlrs_device *device = state;
    device->ops->warm_up(device);
}

static tlrs_status load_and_warm_up(tlrs_pool *pool, tlrs_job *job,
                                    const tlrs_pack_request *request, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_background *beside;
    TLRS_TRY(tlrs_background_make(scratch, &beside, err));
    if (job->device->ops->warm_up) tlrs_background_start(beside, warm_up, job->device);
    return load(pool, job, request, &job->loaded.packed, &job->sampled, err);
}

static tlrs_status load_kernels(tlrs_pool *pool, tlrs_job *job, double free_bytes,
                                tlrs_error *err) {
    const tlrs_problem *problem = job->problem;
    const tlrs_kernel *kernel = problem->kernel;
    tlrs_loaded_kernel *loaded = &job->loaded;
    TLRS_TRY(tlrs_zigzag_assign(pool, kernel, loaded->group.size, &loaded->assignment, err));
    const tlrs_span slices = tlrs_assigned_slices(&loaded->assignment, loaded->group.rank);
    const double own = (double)loaded->assignment.bytes[loaded->group.rank],
                 all = own + problem->other_kernel_bytes / loaded->group.size;
    job->streams = tlrs_has_own_memory(job->device) && all > KERNEL_SHARE * free_bytes;
    const double resident = fmin(own, 0.3 * free_bytes),
                 capacity = job->streams ? tlrs_job_free_memory(job, TLRS_HOST_MEMORY) + resident
                                         : free_bytes;
    if (all > capacity)
        return TLRS_FAIL(
            err, TLRS_ENOMEM,
            "%s: a rank's share takes %.3g GB but it has %.3g GB to spare; give it more memory, "
            "use more ranks or fewer {groups}, or compress with a larger {tol}",
            kernel->name, 1e-9 * all, 1e-9 * capacity);
    if (job->streams)
        tlrs_note(job->context,
                  "the kernel does not fit in the GPU's memory, so %.3g GB a rank are streamed "
                  "through it",
                  1e-9 * (all - resident));
    loaded->kernel = kernel;
    loaded->slices = loaded->assignment.slices + slices.first;
    loaded->unit = kernel->survey.sampling.dt * tlrs_pack_unit(kernel, true);
    const bool exact = job->options->exact || problem->needs_fp32_accuracy;
    const tlrs_pack_request request = {
        .kernel = kernel,
        .count = slices.count,
        .slices = loaded->slices,
        .trace = {problem->source_trace, NULL},
        .weighted = true,
        .source_weights = problem->source_weights,
        .spare_accuracy = fmin(tlrs_spare_accuracy(kernel), exact ? TLRS_NEARLY_EXACT : 1),
        .device_budget = job->streams ? (int64_t)resident : INT64_MAX};
    TLRS_TRY(load_and_warm_up(pool, job, &request, err));
    return problem->steps.load ? problem->steps.load(pool, problem->state, job, err) : TLRS_OK;
}

static void set_width(tlrs_job *job, int64_t width) {
    const bool by_rank = job->problem->item_columns > 0;
    job->width = width;
    job->items = by_rank ? 1 : width;
    job->takers = by_rank ? job->rank_count : job->group_count;
    job->taker = by_rank ? job->context->ranks.rank : job->group_index;
    job->rounds = tlrs_ceil_div(items_left(job), job->takers * job->items);
}

static tlrs_status set_up(tlrs_pool *pool, tlrs_job *job, tlrs_error *err) {
    const tlrs_problem *problem = job->problem;
    const double spare = job->spare_bytes;
    job->spare_bytes = 0;
    if (problem->steps.make_review)
        TLRS_TRY(
            tlrs_pool_finish(pool, problem->steps.make_review(pool, problem->state, job, err)));
    if (problem->steps.make_preliminary)
        TLRS_TRY(tlrs_pool_finish(pool,
                                  problem->steps.make_preliminary(pool, problem->state, job, err)));
    job->spare_bytes = spare;
    TLRS_TRY(problem->steps.make(pool, problem->state, job, err));
    return tlrs_output_queue_make(pool, job, err);
}

tlrs_status tlrs_job_count(tlrs_job *job, tlrs_usage *usage, tlrs_error *err) {
    tlrs_pool counting = {.count = usage};
    *usage = (tlrs_usage){0};
    return tlrs_pool_finish(&counting, set_up(&counting, job, err));
}

typedef struct {
    double free_bytes[2];
    tlrs_usage usage; /* of the last width that was tried */
} budget;

/* Leaves the job at that width. One that does not fit is TLRS_ENOMEM, worded for a width of 1. */
static tlrs_status try_width(tlrs_job *job, budget *memory, int64_t width, tlrs_error *err) {
    set_width(job, width);
    TLRS_TRY(tlrs_job_count(job, &memory->usage, err));
    for (int kind = TLRS_DEVICE_MEMORY; kind >= TLRS_HOST_MEMORY; kind--)
        if (memory->usage.peak[kind] > memory->free_bytes[kind])
            return TLRS_FAIL(
                err, TLRS_ENOMEM,
                "%s: a batch of one needs %.3g GB of %s memory beside the kernel but a rank has "
                "%.3g GB to spare; give it more memory, %sor use more ranks",
                job->problem->kernel->name, 1e-9 * memory->usage.peak[kind],
                kind == TLRS_DEVICE_MEMORY ? "GPU" : "host",
                1e-9 * fmax(0, memory->free_bytes[kind]),
                tlrs_spell(solves_each(job) > 1 ? "lower {times}, " : "").text);
    return TLRS_OK;
}

/* Lowers *width to the widest that fits, by bisection. */
static tlrs_status fit_width(tlrs_job *job, budget *memory, int64_t *width, tlrs_error *err) {
    int64_t fits = 0, too_wide = *width + 1;
    for (int64_t trial = *width; trial > fits; trial = (fits + too_wide) / 2) {
        const tlrs_status status = try_width(job, memory, trial, err);
        if (status != TLRS_OK && (status != TLRS_ENOMEM || trial == 1)) return status;
        *(status == TLRS_OK ? &fits : &too_wide) = trial;
    }
    *width = fits;
    return TLRS_OK;
}

/* Between the bases a pass reads little but the cores, which two usual batches can share. */
static int64_t usual_width(const tlrs_job *job) {
    const int64_t usual = job->device->ops->usual_batch;
    if (job->streams) return STREAMED_BATCH;
    return job->loaded.packed.dense_cores && job->problem->cores == TLRS_ORTHONORMAL_CORES &&
                   items_left(job) >= 4 * usual * job->group_count
               ? 2 * usual
               : usual;
}

static int64_t wanted_width(const tlrs_job *job) {
    const int64_t asked = job->options->batch, usual = usual_width(job);
    if (job->problem->item_columns) return asked ? asked : job->device->ops->dense_columns;
    return tlrs_min(asked ? asked : tlrs_ceil_div(usual, solves_each(job)),
                    TLRS_WIDEST_BLOCK /
                        (solves_each(job) * tlrs_max(1, job->problem->columns_each)));
}

static tlrs_status expand_cores(tlrs_pool *pool, tlrs_job *job, tlrs_error *err) {
    const tlrs_problem *problem = job->problem;
    tlrs_packed *packed = &job->loaded.packed;
    if (!job->device->ops->expand_cores || problem->cores == TLRS_NO_DENSE_CORES) return TLRS_OK;
    const int64_t items =
        tlrs_min(wanted_width(job), tlrs_ceil_div(problem->total, job->group_count));
    const bool orthonormal = problem->cores == TLRS_ORTHONORMAL_CORES;
    const tlrs_core_request request = {
        items * solves_each(job) * tlrs_max(1, problem->columns_each), orthonormal,
        CORE_SHARE * tlrs_job_free_memory(job, TLRS_DEVICE_MEMORY),
        orthonormal && !job->options->exact ? tlrs_spare_accuracy(problem->kernel) : 0};
    TLRS_TRY(job->device->ops->expand_cores(pool, packed, &request, err));
    job->resident_bytes += (double)packed->dense_core_bytes;
    job->summary->dense_core_bytes = packed->dense_core_bytes;
    return TLRS_OK;
}

/* The batches are made equal, in the eights in which the products work. */
static tlrs_status settle_width(tlrs_job *job, tlrs_error *err) {
    const int64_t columns = job->problem->item_columns,
                  each = columns ? columns : tlrs_ceil_div(items_left(job), job->group_count);
    budget memory = {.free_bytes = {tlrs_job_free_memory(job, TLRS_HOST_MEMORY),
                                    tlrs_job_free_memory(job, TLRS_DEVICE_MEMORY)}};
    int64_t widest = tlrs_min(each, wanted_width(job));
    TLRS_TRY(tlrs_job_agree(job, fit_width(job, &memory, &widest, err), err));
    widest = (int64_t)tlrs_ranks_least(&job->context->ranks, (double)widest);
    if (!columns && widest < tlrs_min(job->options->batch, each))
        tlrs_warn(job->context, "{batch} %lld is more than fits; using %lld",
                  (long long)job->options->batch, (long long)widest);
    const int64_t even = tlrs_ceil_div(each, tlrs_ceil_div(each, widest)),
                  width = tlrs_min(widest, even > 8 ? tlrs_round_up(even, 8) : even);
    TLRS_TRY(tlrs_job_agree(
        job, width == job->width ? TLRS_OK : try_width(job, &memory, width, err), err));
    job->spare_bytes =
        memory.free_bytes[job->device->ops->memory] - memory.usage.peak[job->device->ops->memory];
    return TLRS_OK;
}

/* A device that works on the host's own cores leaves no idle time, and overlaps only to be tested.
 */
static tlrs_status choose_overlap(tlrs_job *job, tlrs_error *err) {
    const char *forced = getenv("TLRS_OVERLAP");
    job->overlaps = tlrs_has_own_memory(job->device);
    job->device->uses_brief_waits = forced && strcmp(forced, "1") == 0;
    if (!forced || !*forced) return TLRS_OK;
    job->overlaps = job->device->uses_brief_waits;
    if (job->overlaps || strcmp(forced, "0") == 0) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "TLRS_OVERLAP: is neither 0 nor 1; unset it");
}

static void warn_of_gaps(const tlrs_context *context, const tlrs_kernel *kernel) {
    const tlrs_survey *survey = &kernel->survey;
    const int64_t missing =
        survey->bins[survey->bin_count - 1] - survey->bins[0] + 1 - survey->bin_count;
    if (missing > 0)
        tlrs_warn(context,
                  "%s: %lld frequencies inside the band are missing and count as zero; give all of "
                  "the kernel's files",
                  kernel->name, (long long)missing);
}

static void open_and_close(void *ranks) {
    TLRS_SCRATCH(scratch);
    tlrs_error ignored;
    tlrs_device *device = tlrs_pool_alloc(scratch, 1, sizeof *device, &ignored);
    if (device) tlrs_cuda_open(scratch, ranks, device, &ignored);
}

void tlrs_job_start_driver(tlrs_pool *pool, const tlrs_context *context,
                           const tlrs_job_options *options) {
    static atomic_flag started = ATOMIC_FLAG_INIT;
    tlrs_background *beside;
    tlrs_error ignored;
    if (options->device != TLRS_DEVICE_CPU && !context->estimate &&
        !atomic_flag_test_and_set(&started) &&
        tlrs_background_make(pool, &beside, &ignored) == TLRS_OK)
        tlrs_background_start(beside, open_and_close, (void *)&context->ranks);
}

/* A dry run plans as rank 0 of the job would, on the CPU. */
tlrs_status tlrs_job_start(tlrs_pool *pool, tlrs_job *job, tlrs_error *err) {
    const tlrs_context *context = job->context;
    const tlrs_job_options *options = job->options;
    tlrs_estimate *estimate = context->estimate;
    const double start = tlrs_seconds();
    job->rank_count = estimate ? estimate->ranks : context->ranks.size;
    if (estimate && options->device == TLRS_DEVICE_CUDA)
        return TLRS_FAIL(err, TLRS_EUSAGE, "{dry-run} sizes jobs for the CPU; leave out {device}");
    if (options->groups > job->rank_count)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{groups} %lld is more than the %lld rank(s); ask for fewer",
                         (long long)options->groups, (long long)job->rank_count);
    warn_of_gaps(context, job->problem->kernel);
    tlrs_survey_warn_of_outliers(context, job->problem->kernel->name,
                                 &job->problem->kernel->survey);
    if (estimate) estimate->memory = (double)tlrs_resident_memory();
    tlrs_kept_kernel *kept = tlrs_job_kept(job);
    TLRS_TRY(kept ? tlrs_kept_device(kept, context, options->device, &job->device, err)
                  : tlrs_device_open(pool, context, estimate ? TLRS_DEVICE_CPU : options->device,
                                     &job->device, err));
    TLRS_TRY(tlrs_job_agree(job, choose_overlap(job, err), err));
    const double free_bytes =
        tlrs_ranks_least(&context->ranks, tlrs_job_free_memory(job, job->device->ops->memory) +
                                              USABLE * tlrs_kept_bytes(job));
    job->group_count = options->groups ? options->groups : choose_groups(job, free_bytes);
    job->group_index = context->ranks.rank * job->group_count / job->rank_count;
    TLRS_TRY(
        tlrs_ranks_split(pool, &context->ranks, (int)job->group_index, &job->loaded.group, err));
    if (estimate) job->loaded.group.size = (int)(job->rank_count / job->group_count);
    TLRS_TRY(tlrs_job_agree(job, load_kernels(pool, job, free_bytes, err), err));
    TLRS_TRY(tlrs_job_agree(job, expand_cores(pool, job, err), err));
    TLRS_TRY(settle_width(job, err));
    job->summary->device = job->device->ops->name;
    job->summary->batch = job->width;
    job->summary->groups = job->group_count;
    job->summary->load_seconds = tlrs_seconds() - start;
    if (!estimate)
        tlrs_note(context,
                  "%lld %s in batches of %lld, on %d rank(s) in %lld group(s), each with %s",
                  (long long)tlrs_job_units(job, job->problem->total), job->problem->unit,
                  (long long)(job->items * job->takers / job->group_count), context->ranks.size,
                  (long long)job->group_count, job->device->name);
    return TLRS_OK;
}
