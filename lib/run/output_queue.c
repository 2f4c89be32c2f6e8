/* Takes results from the device, through pinned memory and messages, to the sink on rank 0. Where
 * the job overlaps, that is an idle task, done while the next batch is solved.
 *
 * All ranks queue the same entries, at the same places of a ring on the device, so they all wait
 * for the same entry when the ring is full. Rank 0 writes the entries in order, each of them rank
 * by rank. */
#include "backend/idle_tasks.h"
#include "io/output/checkpoint.h"
#include "run/array_sink.h"
#include "run/driver.h"

enum {
    ENTRY_ITEMS = 16,
    PIECE_FLOATS =
        1 << 21 /* A piece is written in about a millisecond, and an idle GPU waits no longer. */
};

/* The same rows of a few neighbouring items, as one rank has them. */
typedef struct {
    int field;
    tlrs_span items, rows;
    double scales[ENTRY_ITEMS];
} contents;

typedef struct {
    contents holds;
    int64_t start; /* in the ring, counted without wrapping */
    bool has_note;
    tlrs_progress_note note;
} entry;

/* A run of an entry's rows, which are numbered through all its items. An empty entry has one too.
 */
typedef struct {
    contents of;
    tlrs_span rows;
    bool spoiled; /* The device has failed, and the next check will say so. */
    _Alignas(64) float values[];
} piece;

typedef struct tlrs_output_queue {
    const tlrs_job *job;
    const tlrs_ranks *ranks;
    float *ring;
    int64_t capacity, end; /* of the ring, and of its newest entry */
    entry *entries;
    int64_t most_entries, queued, finished;
    piece *staging;
    int64_t piece_floats;
    int rank;         /* whose part of the oldest entry is being written */
    int64_t next_row; /* of this rank's own part */
    tlrs_dispatch dispatch;
    int64_t messages; /* sent, or on rank 0 received */
    bool flushed, spoiled;
    tlrs_error failure;
} queue;

static entry *entry_at(const queue *self, int64_t number) {
    return &self->entries[number % self->most_entries];
}

static int64_t row_length(const queue *self, int field) {
    return tlrs_layout_shape(&self->job->problem->output, field).length;
}

static int64_t piece_bytes(int64_t floats) {
    return (int64_t)sizeof(piece) + floats * (int64_t)sizeof(float);
}

static bool is_last(const piece *part) {
    return part->rows.first + part->rows.count == part->of.items.count * part->of.rows.count;
}

/* Describes this rank's next piece in the staging memory, and gives its values. They are copied
 * there too, unless the host can read them where they are. */
static const float *fetch_piece(queue *self, const entry *oldest) {
    tlrs_device *device = self->job->device;
    const contents *holds = &oldest->holds;
    const int64_t length = row_length(self, holds->field);
    const float *values = self->ring + oldest->start % self->capacity + self->next_row * length;
    piece *part = self->staging;
    part->of = *holds;
    part->rows = (tlrs_span){self->next_row,
                             tlrs_min(self->piece_floats / length,
                                      holds->items.count * holds->rows.count - self->next_row)};
    self->next_row = is_last(part) ? 0 : self->next_row + part->rows.count;
    const bool copies = self->ranks->rank > 0 || tlrs_has_own_memory(device);
    if (copies)
        device->ops->copy_beside(device, part->values, values,
                                 part->rows.count * length * (int64_t)sizeof *values);
    part->spoiled = device->failure.status != TLRS_OK;
    return copies ? part->values : values;
}

static bool is_sound(const queue *self) {
    return !self->spoiled && self->failure.status == TLRS_OK;
}

static void save(queue *self, const tlrs_progress_note *note) {
    tlrs_error err;
    if (is_sound(self) &&
        tlrs_checkpoint_save(self->job->context->checkpoint, note,
                             tlrs_progress_note_bytes(self->job->problem), &err) != TLRS_OK)
        self->failure = err;
}

static void write_piece(queue *self, const piece *part, const float *values) {
    const contents *of = &part->of;
    const int64_t end = part->rows.first + part->rows.count;
    self->spoiled |= part->spoiled;
    for (int64_t row = part->rows.first; row < end && is_sound(self);) {
        const int64_t item = row / of->rows.count,
                      count = tlrs_min(end, (item + 1) * of->rows.count) - row;
        const tlrs_span rows = {of->rows.first + row % of->rows.count, count};
        tlrs_error err;
        if (tlrs_sink_write(&self->job->sink, of->field, of->items.first + item, rows, values,
                            of->scales[item], &err) != TLRS_OK)
            self->failure = err;
        values += count * row_length(self, of->field);
        row += count;
    }
}

static bool receive(queue *self, int from) {
    const bool came =
        tlrs_ranks_collect(self->ranks, from, self->staging, piece_bytes(self->piece_floats));
    self->messages += came;
    return came;
}

/* After a failure rank 0 goes on receiving, so that no sender is left waiting. */
static tlrs_task_state write_next(queue *self, const entry *oldest) {
    if (self->rank > 0 && !receive(self, self->rank)) return TLRS_TASK_BLOCKED;
    write_piece(self, self->staging,
                self->rank > 0 ? self->staging->values : fetch_piece(self, oldest));
    if (!is_last(self->staging) || ++self->rank < self->ranks->size) return TLRS_TASK_ADVANCED;
    if (oldest->has_note) save(self, &oldest->note);
    self->rank = 0;
    self->finished++;
    return TLRS_TASK_ADVANCED;
}

static tlrs_task_state step(void *state) {
    queue *self = state;
    if (!tlrs_dispatch_is_done(&self->dispatch)) return TLRS_TASK_BLOCKED;
    if (self->finished == self->queued) return TLRS_TASK_DONE;
    const entry *oldest = entry_at(self, self->finished);
    if (self->ranks->rank == 0) return write_next(self, oldest);
    fetch_piece(self, oldest);
    tlrs_ranks_dispatch(
        self->ranks, 0, self->staging,
        piece_bytes(self->staging->rows.count * row_length(self, oldest->holds.field)),
        &self->dispatch);
    self->messages++;
    self->finished += is_last(self->staging);
    return TLRS_TASK_ADVANCED;
}

/* MPI cannot take a message back, so those of a failed job are received and dropped. */
static void abandon(void *object) {
    queue *self = object;
    if (self->flushed) return;
    const bool receives = self->ranks->rank == 0;
    double sent = receives ? 0 : (double)self->messages;
    tlrs_ranks_sum(self->ranks, &sent, 1);
    while (receives && (double)self->messages < sent) receive(self, TLRS_ANY_RANK);
    while (!tlrs_dispatch_is_done(&self->dispatch)) continue;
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
    return tlrs_min(job->items, ENTRY_ITEMS) * shape.rows * shape.length;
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
    const int64_t entries_each = job->problem->item_columns
                                     ? tlrs_ceil_div(job->problem->item_columns, job->width)
                                     : tlrs_ceil_div(job->items, ENTRY_ITEMS) * slice_turns(job);
    int64_t round_floats = 0;
    queue *self;
    TLRS_ALLOC(pool, self, 1, err);
    *self = (queue){.job = job,
                    .ranks = &job->context->ranks,
                    .capacity = 1,
                    .most_entries = 1,
                    .flushed = true};
    for (int field = 0; fields && fields[field].name; field++) {
        self->capacity = tlrs_max(self->capacity, entry_floats(job, field));
        self->piece_floats = tlrs_max(self->piece_floats, row_length(self, field));
        self->most_entries += job->overlaps ? entries_each : 0;
        round_floats += entries_each * entry_floats(job, field);
    }
    self->piece_floats = tlrs_max(self->piece_floats, tlrs_min(self->capacity, PIECE_FLOATS));
    if (job->overlaps)
        self->capacity += (int64_t)fmin((double)round_floats,
                                        TLRS_OVERLAP_SHARE * job->spare_bytes / sizeof(float));
    const bool copies = job->rank_count > 1 || tlrs_has_own_memory(job->device);
    self->staging = tlrs_device_alloc(pool, job->device,
                                      piece_bytes(copies ? self->piece_floats : 0), true, err);
    if (!self->staging) return TLRS_ENOMEM;
    TLRS_RESERVE(pool, self->entries, self->most_entries, err);
    TLRS_DEVICE_ALLOC(pool, job->device, self->ring, self->capacity, err);
    TLRS_TRY(tlrs_pool_defer(pool, abandon, self, err));
    job->queue = self;
    return job->overlaps
               ? tlrs_idle_task_add(pool, job->device, (tlrs_idle_task){step, self, true}, err)
               : TLRS_OK;
}

static tlrs_status agree(const queue *self, tlrs_error *err) {
    TLRS_TRY(tlrs_device_check(self->job->device, self->ranks, err));
    if (self->failure.status != TLRS_OK) *err = self->failure;
    return tlrs_agree(self->ranks, self->failure.status, err);
}

tlrs_status tlrs_output_queue_flush(queue *self, tlrs_error *err) {
    while (step(self) != TLRS_TASK_DONE) continue;
    self->flushed = true;
    return agree(self, err);
}

tlrs_status tlrs_output_queue_save(queue *self, const tlrs_progress_note *note, tlrs_error *err) {
    if (self->finished == self->queued) {
        save(self, note);
    } else {
        entry_at(self, self->queued - 1)->note = *note;
        entry_at(self, self->queued - 1)->has_note = true;
    }
    return agree(self, err);
}

/* Waits until the ring has space for the next entry, and gives its place. */
static float *reserve(queue *self, const contents *holds) {
    const int64_t floats = entry_floats(self->job, holds->field),
                  start = self->end % self->capacity + floats > self->capacity
                              ? tlrs_round_up(self->end, self->capacity)
                              : self->end;
    self->end = start + floats;
    while (self->queued - self->finished == self->most_entries ||
           (self->finished < self->queued &&
            self->end - entry_at(self, self->finished)->start > self->capacity))
        step(self);
    *entry_at(self, self->queued) = (entry){.holds = *holds, .start = start};
    return self->ring + start % self->capacity;
}

/* The type of a field follows the size of its first batch. */
static tlrs_status add_field(const tlrs_job *job, int field, const double *scales,
                             tlrs_error *err) {
    double magnitude = 0;
    for (int64_t i = 0; scales && i < tlrs_job_batch(job).count; i++)
        magnitude = fmax(magnitude, fabs(scales[i]));
    tlrs_ranks_max(&job->context->ranks, &magnitude, 1);
    return tlrs_job_agree(job, tlrs_sink_add(&job->sink, field, magnitude, err), err);
}

/* With scales, the values are a block in time. A failure may be that of an earlier entry. */
static tlrs_status queue_batch(tlrs_job *job, int field, tlrs_span rows, const float *values,
                               const double *scales, tlrs_error *err) {
    if (job->sink.caller) return tlrs_array_sink_write(job, field, rows, values, scales, err);
    queue *self = job->queue;
    tlrs_device *device = job->device;
    const tlrs_span batch = tlrs_job_batch(job);
    const int64_t length = row_length(self, field);
    device->ops->wait(device);
    const double start = tlrs_device_clock(device);
    if (job->round == 0) TLRS_TRY(add_field(job, field, scales, err));
    for (int64_t first = 0; first < job->items; first += ENTRY_ITEMS) {
        const int64_t count = tlrs_max(0, tlrs_min(ENTRY_ITEMS, batch.count - first));
        contents holds = {field, {batch.first + first, count}, rows, {0}};
        for (int64_t i = 0; i < count; i++) holds.scales[i] = scales ? scales[first + i] : 1;
        float *place = reserve(self, &holds);
        if (scales && rows.count > 0)
            device->ops->swap_axes(device, (int64_t[]){length, rows.count, count}, values + first,
                                   job->width, place, length);
        else if (!scales && count > 0)
            tlrs_device_copy(device, place, values + first * rows.count * length,
                             count * rows.count * length * (int64_t)sizeof *values);
        TLRS_TRY(agree(self, err));
        self->queued++;
        self->flushed = false;
        if (!job->overlaps) TLRS_TRY(tlrs_output_queue_flush(self, err));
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
