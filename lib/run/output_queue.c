/* Holds results on the device until their route has taken them to the sink. Where the job overlaps,
 * that is an idle task, done while the next batch is solved.
 *
 * All ranks queue the same entries, at the same places of a ring on the device, so they all wait
 * for the same entry when the ring is full. */
#include "run/array_sink.h"
#include "run/output_route.h"

static const double LEAST_MAGNITUDE = 1e-36; /* Below it, floats lose digits. */

typedef struct {
    tlrs_output_entry entry;
    int64_t start; /* in the ring, counted without wrapping */
} queued_entry;

typedef struct tlrs_output_queue {
    const tlrs_job *job;
    tlrs_output_route *route;
    float *ring;
    int64_t capacity, end; /* of the ring, and of its newest entry */
    queued_entry *entries;
    int64_t most_entries, queued, finished;
    bool flushed;
    uint64_t unsized; /* a bit for each field whose values have all been zero */
} queue;

static queued_entry *entry_at(const queue *self, int64_t number) {
    return &self->entries[number % self->most_entries];
}

static tlrs_task_state step(void *state) {
    queue *self = state;
    if (self->finished == self->queued) return TLRS_TASK_DONE;
    const tlrs_task_state taken =
        tlrs_output_route_step(self->route, &entry_at(self, self->finished)->entry);
    self->finished += taken == TLRS_TASK_DONE;
    return taken == TLRS_TASK_BLOCKED ? taken : TLRS_TASK_ADVANCED;
}

static void finish_oldest(queue *self) {
    for (const int64_t oldest = self->finished; self->finished == oldest;)
        if (step(self) == TLRS_TASK_BLOCKED) tlrs_output_route_pause(self->route);
}

static void abandon(void *object) {
    const queue *self = object;
    if (!self->flushed) tlrs_output_route_abandon(self->route);
}

/* The floats of a field's largest entry on any rank. A block in time is spread over its group. */
static int64_t entry_floats(const tlrs_job *job, int field) {
    const tlrs_layout *output = &job->problem->output;
    tlrs_field_shape shape = tlrs_layout_shape(output, field);
    if (output->slices)
        shape.rows =
            output->by_source ? output->slices->receivers.count : tlrs_min(shape.rows, job->width);
    if (output->gathers && output->fields[field].kind <= TLRS_FIELD_TWO_SIDED)
        shape.rows = tlrs_ceil_div(shape.rows, job->rank_count / job->group_count);
    return tlrs_min(job->items, TLRS_ENTRY_ITEMS) * shape.rows * shape.length;
}

/* The most slices that a rank of any group holds, if they are written one by one; otherwise 1. */
static int64_t slice_turns(const tlrs_job *job) {
    const tlrs_layout *output = &job->problem->output;
    return output->by_source
               ? tlrs_ceil_div(output->slices->bin_count, job->rank_count / job->group_count)
               : 1;
}

/* The ring holds one entry at the least, and where the job overlaps up to a round of them. */
tlrs_status tlrs_output_queue_make(tlrs_pool *pool, tlrs_job *job, tlrs_error *err) {
    const tlrs_field *fields = job->problem->output.fields;
    const int64_t entries_each =
        job->problem->item_columns ? tlrs_ceil_div(job->problem->item_columns, job->width)
                                   : tlrs_ceil_div(job->items, TLRS_ENTRY_ITEMS) * slice_turns(job);
    int64_t round_floats = 0;
    queue *self;
    TLRS_ALLOC(pool, self, 1, err);
    *self = (queue){.job = job, .capacity = 1, .most_entries = 1 + job->overlaps, .flushed = true};
    for (int field = 0; fields && fields[field].name; field++) {
        if (!tlrs_job_wants(job, field)) continue;
        self->capacity = tlrs_max(self->capacity, entry_floats(job, field));
        self->most_entries += job->overlaps ? entries_each : 0;
        round_floats += entries_each * entry_floats(job, field);
    }
    const int64_t largest_entry = self->capacity;
    if (job->overlaps)
        self->capacity += (int64_t)fmin((double)round_floats,
                                        TLRS_OVERLAP_SHARE * job->spare_bytes / sizeof(float));
    TLRS_RESERVE(pool, self->entries, self->most_entries, err);
    TLRS_DEVICE_ALLOC(pool, job->device, self->ring, self->capacity, err);
    TLRS_TRY(tlrs_output_route_make(pool, job, largest_entry, round_floats, &self->route, err));
    TLRS_TRY(tlrs_pool_defer(pool, abandon, self, err));
    job->queue = self;
    return job->overlaps
               ? tlrs_idle_task_add(pool, job->device, (tlrs_idle_task){step, self, true}, err)
               : TLRS_OK;
}

static tlrs_status agree(const queue *self, tlrs_error *err) {
    TLRS_TRY(tlrs_device_check(self->job->device, &self->job->context->ranks, err));
    return tlrs_job_agree(self->job, tlrs_output_route_status(self->route, err), err);
}

/* Waits until there is space for the next entry, with that many floats. */
static queued_entry *reserve(queue *self, int64_t floats) {
    const int64_t start = self->end % self->capacity + floats > self->capacity
                              ? tlrs_round_up(self->end, self->capacity)
                              : self->end;
    self->end = start + floats;
    while (self->queued - self->finished == self->most_entries ||
           (self->finished < self->queued &&
            self->end - entry_at(self, self->finished)->start > self->capacity))
        finish_oldest(self);
    queued_entry *next = entry_at(self, self->queued);
    *next = (queued_entry){.start = start};
    return next;
}

/* Queues the entry that was reserved, and takes all entries to the sink if it `waits`. */
static tlrs_status submit(queue *self, bool waits, tlrs_error *err) {
    self->queued++;
    self->flushed = false;
    if (!waits) return TLRS_OK;
    while (self->finished < self->queued) finish_oldest(self);
    return agree(self, err);
}

tlrs_status tlrs_output_queue_flush(queue *self, tlrs_error *err) {
    reserve(self, 0)->entry.syncs = true;
    TLRS_TRY(submit(self, true, err));
    self->flushed = true;
    return TLRS_OK;
}

tlrs_status tlrs_output_queue_save(queue *self, const tlrs_progress_note *note, tlrs_error *err) {
    tlrs_output_entry *end = &reserve(self, 0)->entry;
    *end = (tlrs_output_entry){
        .syncs = tlrs_output_route_may_sync(self->route), .has_note = true, .note = *note};
    TLRS_TRY(submit(self, !self->job->overlaps, err));
    return self->job->overlaps ? agree(self, err) : TLRS_OK;
}

/* Collective. The largest scale among the batch's gathers, and among those that are not zero. */
static void measure_batch(const tlrs_job *job, int64_t floats, const float *block,
                          const double *scales, double largest[2]) {
    tlrs_device *device = job->device;
    double energy[TLRS_WIDEST_BLOCK] = {0};
    largest[0] = largest[1] = 0;
    if (floats > 0 && tlrs_job_batch(job).count > 0) {
        tlrs_device_dot(device, floats, job->width, block, block, device->scalars);
        tlrs_device_transfer(device, energy, device->scalars, job->width * (int64_t)sizeof *energy);
    }
    for (int64_t i = 0; i < tlrs_job_batch(job).count; i++) {
        largest[0] = fmax(largest[0], fabs(scales[i]));
        if (energy[i] != 0) largest[1] = fmax(largest[1], fabs(scales[i]));
    }
    tlrs_ranks_max(&job->context->ranks, largest, 2);
}

/* The type of a field follows the size of its first batch, in which a dead gather has no say. If
 * all are dead, the first values that follow must suit floats. */
static tlrs_status size_field(const tlrs_job *job, int field, int64_t floats, const float *values,
                              const double *scales, tlrs_error *err) {
    queue *self = job->queue;
    const uint64_t bit = (uint64_t)1 << field;
    double largest[2] = {0};
    if (job->round > 0 && !(self->unsized & bit)) return TLRS_OK;
    const bool is_sized = scales && job->problem->output.gathers;
    if (is_sized) measure_batch(job, floats, values, scales, largest);
    const double all = largest[0], live = largest[1];
    if (live > 0) self->unsized &= ~bit;
    if (job->round == 0) {
        if (is_sized && live == 0 && all >= LEAST_MAGNITUDE && job->resumed == 0)
            self->unsized |= bit;
        return tlrs_output_route_add(self->route, field, live > 0 ? live : all, err);
    }
    if (live == 0 || live >= LEAST_MAGNITUDE) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_ENUMERIC,
                     "%s: is of size %.1g, too small for the floats chosen after a first batch of "
                     "zeros; scale the inputs up",
                     job->problem->output.fields[field].name, live);
}

/* With scales, the values are a block in time. A failure may be that of an earlier entry. */
static tlrs_status queue_batch(tlrs_job *job, int field, tlrs_span rows, const float *values,
                               const double *scales, tlrs_error *err) {
    queue *self = job->queue;
    tlrs_device *device = job->device;
    const tlrs_span batch = tlrs_job_batch(job);
    const int64_t length = tlrs_layout_shape(&job->problem->output, field).length;
    if (!tlrs_job_wants(job, field)) return TLRS_OK;
    if (job->sink.caller) return tlrs_array_sink_write(job, field, rows, values, scales, err);
    device->ops->wait(device);
    const double start = tlrs_device_clock(device);
    TLRS_TRY(size_field(job, field, length * rows.count, values, scales, err));
    for (int64_t first = 0; first < job->items; first += TLRS_ENTRY_ITEMS) {
        const int64_t count = tlrs_max(0, tlrs_min(TLRS_ENTRY_ITEMS, batch.count - first));
        queued_entry *next = reserve(self, entry_floats(job, field));
        float *place = self->ring + next->start % self->capacity;
        next->entry.holds = (tlrs_item_rows){field, {batch.first + first, count}, rows, {0}};
        next->entry.values = place;
        for (int64_t i = 0; i < count; i++)
            next->entry.holds.scales[i] = scales ? scales[first + i] : 1;
        if (scales && rows.count > 0)
            device->ops->swap_axes(device, (int64_t[]){length, rows.count, count}, values + first,
                                   job->width, place, length);
        else if (!scales && count > 0)
            tlrs_device_copy(device, place, values + first * rows.count * length,
                             count * rows.count * length * (int64_t)sizeof *values);
        TLRS_TRY(agree(self, err));
        TLRS_TRY(submit(self, !job->overlaps, err));
    }
    tlrs_device_stalled_since(device, start);
    return TLRS_OK;
}

tlrs_status tlrs_job_write(tlrs_job *job, int field, tlrs_block block, const double *scales,
                           tlrs_error *err) {
    const tlrs_ranks *group = &job->loaded.group;
    const tlrs_span traces =
        tlrs_share(job->problem->output.gathers->traces.count, group->rank, group->size);
    return queue_batch(job, field, traces, block.values, scales, err);
}

tlrs_status tlrs_job_write_rows(tlrs_job *job, int field, tlrs_span rows, const float *values,
                                tlrs_error *err) {
    if (job->loaded.group.rank > 0 && !job->problem->item_columns) rows.count = 0;
    return queue_batch(job, field, rows, values, NULL, err);
}

tlrs_status tlrs_job_write_spectrum(tlrs_job *job, int field, tlrs_block spectrum,
                                    tlrs_error *err) {
    const int64_t receivers = job->problem->output.slices->receivers.count;
    double ones[TLRS_WIDEST_BLOCK];
    for (int64_t c = 0; c < TLRS_WIDEST_BLOCK; c++) ones[c] = 1;
    for (int64_t i = 0; i < slice_turns(job); i++) {
        const bool held = i < job->loaded.packed.slice_count;
        const tlrs_span rows = {held ? job->loaded.slices[i] * receivers : 0, held ? receivers : 0};
        TLRS_TRY(queue_batch(job, field, rows, spectrum.values + 2 * i * rows.count * job->width,
                             ones, err));
    }
    return TLRS_OK;
}
