#include "run/job.h"

#include "core/outliers.h"
#include "io/output/checkpoint.h"
#include "run/boxes.h"

#include <string.h>

/* Batches wider than these gain no speed. A streamed kernel needs more to hide its transfer. */
enum { CPU_BATCH = 64, GPU_BATCH = 128, STREAMED_BATCH = 1024, LEAST_GROUP_BATCH = 16 };
static const double KERNEL_SHARE = 0.7; /* of the memory, beyond which batches get too narrow */
static const double USABLE = 0.9;       /* of what is free */
static const double AMPLE = 1e15;       /* bytes, for a dry run without a limit */

enum { MOST_TALLY_BYTES = 2048 };

typedef struct {
    int64_t done, iterations, applications, converged;
    char tallies[MOST_TALLY_BYTES];
} progress_note;
_Static_assert(sizeof(progress_note) <= TLRS_MOST_NOTE_BYTES, "an outbox must hold a note");

static int64_t note_bytes(const tlrs_job *job) {
    return (int64_t)offsetof(progress_note, tallies) + job->needs.tally_bytes;
}

static int64_t work_left(const tlrs_job *job) {
    return job->needs.total - job->resumed;
}

static int64_t columns_each(const tlrs_job *job) {
    return tlrs_max(1, job->needs.columns_each) * tlrs_job_solves_each(job);
}

/* Where a kernel is kept. On a GPU, --memory limits the card and not the host. */
double tlrs_job_room(const tlrs_job *job) {
    const tlrs_context *context = job->context;
    tlrs_device *device = job->device;
    if (context->estimate)
        return USABLE *
               fmax(0, (context->memory_limit > 0 ? (double)context->memory_limit : AMPLE) -
                           context->estimate->memory);
    if (!device->is_gpu) return USABLE * (double)tlrs_context_free_memory(context);
    int64_t taken = 0;
    for (int64_t i = 0; i < job->packed.slice_count; i++)
        taken += job->packed.slices[i].on_host ? 0 : job->packed.slices[i].bytes;
    const double available = (double)device->ops->free_memory(device) / (double)device->sharers;
    return USABLE * (context->memory_limit > 0
                         ? fmin(available, (double)(context->memory_limit - taken))
                         : available);
}

static double host_room(const tlrs_job *job) {
    tlrs_context unlimited = *job->context;
    unlimited.memory_limit = 0;
    return USABLE * (double)tlrs_context_free_memory(&unlimited);
}

/* Groups need no messages between them, so there are as many as memory and the work allow. */
static int64_t choose_groups(const tlrs_job *job, int64_t ranks, double room) {
    const tlrs_kernel *kernel = job->needs.kernel;
    const int64_t slices = kernel->survey.bin_count, total = work_left(job);
    double bytes = (double)job->needs.other_kernel_bytes;
    for (int64_t i = 0; i < slices; i++) bytes += (double)tlrs_pack_estimate(kernel, i);
    const int64_t least_size =
        (int64_t)fmin((double)ranks, ceil(bytes / fmax(1, KERNEL_SHARE * room)));
    const int64_t busy =
        tlrs_max(tlrs_min(total, total * tlrs_job_solves_each(job) /
                                     (job->device->is_gpu ? GPU_BATCH : LEAST_GROUP_BATCH)),
                 tlrs_min(total, ranks / slices));
    int64_t groups = tlrs_max(1, tlrs_min(ranks / tlrs_max(1, least_size), busy));
    while (groups > 1 && ranks % groups > ranks / 8)
        groups--; /* a round takes as long as its smallest group */
    return groups;
}

static tlrs_status load_kernel(tlrs_pool *pool, tlrs_job *job, double room, tlrs_error *err) {
    const tlrs_kernel *kernel = job->needs.kernel;
    TLRS_TRY(tlrs_zigzag_assign(pool, kernel, job->group.size, &job->assignment, err));
    job->slices = tlrs_assigned_slices(&job->assignment, job->group.rank);
    const double own = (double)job->assignment.bytes[job->group.rank],
                 other = (double)job->needs.other_kernel_bytes / job->group.size;
    const bool streamed = job->device->is_gpu && own + other > KERNEL_SHARE * room;
    const double resident = streamed ? fmin(own, 0.3 * room) : own,
                 capacity = streamed ? host_room(job) + resident : room;
    if (own + other > capacity)
        return TLRS_FAIL(
            err, TLRS_ENOMEM,
            "%s: a rank's share takes %.3g GB but it has %.3g GB to spare; give it more memory, "
            "use more ranks or fewer {groups}, or compress with a larger {tol}",
            kernel->name, 1e-9 * (own + other), 1e-9 * capacity);
    if (streamed)
        tlrs_note(job->context,
                  "the kernel does not fit in the GPU's memory, so %.3g GB a rank are streamed "
                  "through it",
                  1e-9 * (own + other - resident));
    job->other_kernel_budget = streamed ? 0 : INT64_MAX;
    if (job->context->estimate) return TLRS_OK;
    job->unit = kernel->survey.sampling.dt * tlrs_pack_unit(kernel, true);
    const tlrs_pack_request request = {
        .kernel = kernel,
        .count = job->slices.count,
        .slices = job->assignment.slices + job->slices.first,
        .trace = {job->needs.source_trace, NULL},
        .weighted = true,
        .spare_accuracy = fmin(tlrs_spare_accuracy(kernel),
                               job->exact || job->needs.sensitive ? TLRS_NEARLY_EXACT : 1),
        .device_budget = streamed ? (int64_t)resident : INT64_MAX};
    return tlrs_pack(pool, job->device, &request, &job->packed, err);
}

static tlrs_job_footprint larger(tlrs_job_footprint a, tlrs_job_footprint b) {
    return (tlrs_job_footprint){tlrs_max(a.spectrum_traces, b.spectrum_traces),
                                tlrs_max(a.time_samples, b.time_samples)};
}

void tlrs_job_needs_cover(tlrs_job_needs *needs, const tlrs_job_needs *other) {
    needs->device = larger(needs->device, other->device);
    needs->host = larger(needs->host, other->host);
}

static tlrs_job_usage usage_at(const tlrs_job *job, int64_t width) {
    const tlrs_job_needs *needs = &job->needs;
    const tlrs_survey *survey = &needs->kernel->survey;
    const int64_t traces = tlrs_max(survey->sources.count, survey->receivers.count),
                  columns = width * columns_each(job);
    const tlrs_job_usage boxes = tlrs_boxes_least(job, width);
    const double messages =
        job->group.size == 1
            ? 0
            : (double)columns * sizeof(float) * 4 *
                  (double)(traces * tlrs_ceil_div(survey->bin_count, job->group.size));
    const double products =
        (double)tlrs_product_bytes(&job->packed, columns) * (needs->other_kernel_bytes ? 2 : 1);
    const double on_device =
        (double)width * tlrs_job_bytes(job, needs->device) + products + boxes.device +
        (needs->workspace ? needs->workspace(needs->workspace_state, job->device, width) : 0);
    const double on_host =
        (double)width * tlrs_job_bytes(job, needs->host) + boxes.host + 2 * messages;
    return job->device->is_gpu ? (tlrs_job_usage){on_device + messages, on_host}
                               : (tlrs_job_usage){on_device + on_host, 0};
}

static tlrs_job_usage room_for_batch(const tlrs_job *job) {
    const double other =
        job->other_kernel_budget ? (double)job->needs.other_kernel_bytes / job->group.size : 0;
    return (tlrs_job_usage){tlrs_job_room(job) - other, job->device->is_gpu ? host_room(job) : 0};
}

static tlrs_status widest_batch(const tlrs_job *job, int64_t asked, int64_t *width,
                                tlrs_error *err) {
    const bool streamed =
        job->packed.slice_count > 0 && job->packed.slices[job->packed.slice_count - 1].on_host;
    const tlrs_job_usage room = room_for_batch(job);
    const int64_t usual = streamed ? STREAMED_BATCH : job->device->is_gpu ? GPU_BATCH : CPU_BATCH;
    *width = tlrs_min(tlrs_min(asked ? asked : tlrs_ceil_div(usual, tlrs_job_solves_each(job)),
                               TLRS_WIDEST_BLOCK / columns_each(job)),
                      tlrs_ceil_div(work_left(job), job->group_count));
    for (; *width > 0; --*width) {
        const tlrs_job_usage used = usage_at(job, *width);
        if (used.device <= room.device && used.host <= room.host) return TLRS_OK;
    }
    const tlrs_job_usage least = usage_at(job, 1);
    const bool host_is_short = least.device <= room.device;
    return TLRS_FAIL(err, TLRS_ENOMEM,
                     "%s: a batch of one needs %.3g GB of %s memory beside the kernel but a rank "
                     "has %.3g GB to spare; give it more memory, %sor use more ranks",
                     job->needs.kernel->name, 1e-9 * (host_is_short ? least.host : least.device),
                     job->device->is_gpu && !host_is_short ? "GPU" : "host",
                     1e-9 * fmax(0, host_is_short ? room.host : room.device),
                     tlrs_job_solves_each(job) > 1 ? tlrs_spell("lower {times}, ").text : "");
}

static tlrs_status settle_width(tlrs_job *job, int64_t asked, tlrs_error *err) {
    const tlrs_ranks *world = &job->context->ranks;
    const int64_t each = tlrs_ceil_div(work_left(job), job->group_count);
    int64_t widest = 0;
    TLRS_TRY(tlrs_agree(world, widest_batch(job, asked, &widest, err), err));
    widest = (int64_t)tlrs_ranks_least(world, (double)widest);
    if (widest < tlrs_min(asked, each))
        tlrs_warn(job->context, "{batch} %lld is more than fits; using %lld", (long long)asked,
                  (long long)widest);
    job->rounds = tlrs_ceil_div(each, widest);
    job->width = tlrs_ceil_div(each, job->rounds);
    if (job->rounds > 1 && job->width > 8)
        job->width =
            tlrs_min(widest, tlrs_round_up(job->width, 8)); /* the kernels work in eights */
    job->spare_bytes = room_for_batch(job).device - usage_at(job, job->width).device;
    return TLRS_OK;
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

/* Collective. */
static progress_note recall(tlrs_job *job) {
    const tlrs_job_needs *needs = &job->needs;
    progress_note note = {.converged = true};
    while (tlrs_checkpoint_recall(job->context->checkpoint, &note, note_bytes(job))) continue;
    tlrs_ranks_broadcast(&job->context->ranks, 0, &note, sizeof note);
    job->resumed = note.done;
    if (note.done > 0 && needs->tallies)
        memcpy(needs->tallies, note.tallies, (size_t)needs->tally_bytes);
    tlrs_note_resumption(job->context, note.done, needs->total, needs->unit);
    return note;
}

/* The last round is not saved, so that every run has a round 0 in which to add the fields. */
tlrs_status tlrs_job_end_round(const tlrs_job *job, const tlrs_job_summary *summary,
                               tlrs_error *err) {
    if (job->round + 1 == job->rounds) {
        if (job->outbox) TLRS_TRY(tlrs_outbox_flush(job->outbox, err));
        tlrs_stop_ignore(job->context->ranks.stop);
        return TLRS_OK;
    }
    progress_note note = {.done = tlrs_job_batch_of(job, job->group_count).first,
                          .iterations = summary->iterations,
                          .applications = summary->applications,
                          .converged = summary->converged};
    if (job->needs.tallies)
        memcpy(note.tallies, job->needs.tallies, (size_t)job->needs.tally_bytes);
    if (job->outbox) return tlrs_outbox_save(job->outbox, &note, note_bytes(job), err);
    return tlrs_job_agree(
        job, tlrs_checkpoint_save(job->context->checkpoint, &note, note_bytes(job), err), err);
}

static tlrs_status check_groups(const tlrs_job_options *options, int64_t ranks, tlrs_error *err) {
    if (options->groups <= ranks) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "{groups} %lld is more than the %lld rank(s); ask for fewer",
                     (long long)options->groups, (long long)ranks);
}

tlrs_status tlrs_job_plan(tlrs_pool *pool, const tlrs_job_options *options, tlrs_job *job,
                          tlrs_error *err) {
    tlrs_estimate *estimate = job->context->estimate;
    const double room = tlrs_job_room(job);
    TLRS_TRY(check_groups(options, estimate->ranks, err));
    warn_of_gaps(job->context, job->needs.kernel);
    job->group_count =
        options->groups ? options->groups : choose_groups(job, estimate->ranks, room);
    job->group = (tlrs_ranks){.size = (int)(estimate->ranks / job->group_count)};
    TLRS_TRY(load_kernel(pool, job, room, err));
    job->packed.slice_count = job->slices.count;
    estimate->memory += (double)job->assignment.bytes[0];
    TLRS_TRY(settle_width(job, options->batch, err));
    estimate->memory +=
        (double)job->needs.other_kernel_bytes / job->group.size + usage_at(job, job->width).device;
    return TLRS_OK;
}

tlrs_status tlrs_job_start(tlrs_pool *pool, const tlrs_context *context,
                           const tlrs_job_options *options, const tlrs_job_needs *needs,
                           tlrs_job *job, tlrs_job_summary *summary, tlrs_error *err) {
    const tlrs_ranks *world = &context->ranks;
    const double start = tlrs_seconds();
    *job = (tlrs_job){.context = context, .needs = *needs, .exact = options->exact};
    TLRS_TRY(check_groups(options, world->size, err));
    if (needs->tally_bytes > MOST_TALLY_BYTES)
        return TLRS_FAIL(err, TLRS_EUSAGE, "a job can keep only %d bytes of tallies",
                         MOST_TALLY_BYTES);
    warn_of_gaps(context, needs->kernel);
    tlrs_survey_warn_of_outliers(context, needs->kernel->name, &needs->kernel->survey);
    const progress_note earlier = recall(job);
    TLRS_TRY(tlrs_device_open(pool, context, options->device, &job->device, err));
    const double room = tlrs_ranks_least(world, tlrs_job_room(job));
    job->group_count = options->groups ? options->groups : choose_groups(job, world->size, room);
    job->group_index = world->rank * job->group_count / world->size;
    TLRS_TRY(tlrs_ranks_split(pool, world, (int)job->group_index, &job->group, err));
    TLRS_TRY(tlrs_agree(world, load_kernel(pool, job, room, err), err));
    TLRS_TRY(settle_width(job, options->batch, err));
    TLRS_TRY(tlrs_boxes_settle(pool, job, err));
    tlrs_note(context, "%lld %s in batches of %lld, on %d rank(s) in %lld group(s), each with %s",
              (long long)work_left(job), needs->unit, (long long)job->width, world->size,
              (long long)job->group_count, job->device->name);
    *summary = (tlrs_job_summary){.on_gpu = job->device->is_gpu,
                                  .converged = earlier.converged,
                                  .iterations = earlier.iterations,
                                  .applications = earlier.applications,
                                  .resumed = job->resumed,
                                  .batch = job->width,
                                  .groups = job->group_count,
                                  .load_seconds = tlrs_seconds() - start};
    return TLRS_OK;
}

tlrs_span tlrs_job_batch_of(const tlrs_job *job, int64_t group) {
    const int64_t first = tlrs_min(
        job->needs.total, job->resumed + (job->round * job->group_count + group) * job->width);
    return (tlrs_span){first, tlrs_min(job->width, job->needs.total - first)};
}

tlrs_status tlrs_job_transform(tlrs_pool *pool, const tlrs_job *job, int64_t traces, int64_t width,
                               int64_t most_samples, int64_t usual_samples,
                               tlrs_transform **transform, tlrs_error *err) {
    const tlrs_transform_shape shape = {.device = job->device,
                                        .ranks = &job->group,
                                        .survey = &job->needs.kernel->survey,
                                        .assignment = &job->assignment,
                                        .traces = traces,
                                        .width = width,
                                        .most_samples = most_samples,
                                        .usual_samples = usual_samples,
                                        .accuracy = width > 4 ? job->packed.spare_accuracy : 0};
    return tlrs_transform_make(pool, &shape, transform, err);
}

void tlrs_job_report(const tlrs_job *job, double share, double residual) {
    const double total = (double)work_left(job),
                 before = (double)(tlrs_job_batch_of(job, 0).first - job->resumed);
    const double now = fmin(total - before, (double)(job->width * job->group_count));
    tlrs_report(job->context,
                (tlrs_progress){job->needs.unit, before + share * now, total, residual});
}

int64_t tlrs_job_tally(const tlrs_job *job, const tlrs_solver *solver, int64_t others,
                       tlrs_job_summary *summary) {
    double iterations = (double)summary->iterations, unconverged = 0;
    for (int64_t column = 0; column < tlrs_job_batch(job).count; column++) {
        iterations = fmax(iterations, (double)solver->outcomes[column].iterations);
        unconverged += job->group.rank == 0 && solver->outcomes[column].active;
    }
    tlrs_ranks_max(&job->context->ranks, &iterations, 1);
    tlrs_ranks_sum(&job->context->ranks, &unconverged, 1);
    summary->iterations = (int64_t)iterations;
    summary->applications = 2 * summary->iterations + others;
    summary->converged = summary->converged && unconverged == 0;
    return (int64_t)unconverged;
}

tlrs_stepper *tlrs_stepper_for(const tlrs_device *device) {
#ifdef TLRS_HAVE_CUDA
    if (device->is_gpu) return tlrs_cuda_step;
#endif
    (void)device;
    return NULL;
}
