#include "run/output_route.h"

#include "core/parallel.h"
#include "io/output/checkpoint.h"

enum {
    PIECE_BYTES =
        8 << 20,     /* A piece leaves a GPU in under a millisecond, which is all it delays. */
    SPARE_PIECES = 8 /* These wait in the staging memory while every writer has one. */
};

/* Some bytes of an entry, with the floats that hold them. Each rank sends rank 0 at least one piece
 * of each entry, which may be empty. */
typedef struct {
    tlrs_item_rows of;
    tlrs_span bytes;
    bool is_last;
    bool spoiled;  /* The rank has failed, and the next check will say so. */
    bool unsynced; /* The rank has written values that may not be on the disk yet. */
    _Alignas(64) float values[];
} piece;

struct tlrs_output_route {
    const tlrs_job *job;
    const tlrs_ranks *ranks;
    tlrs_writers *writers;
    int threads;
    bool copies; /* The writers read the staging memory, and not the entry itself. */
    bool has_tried_file;
    int64_t block_bytes; /* in which this rank writes the file; 0 if it does not */
    int64_t *offsets;    /* of each field in the file; 0 if the sink has to write it */
    char *staging;       /* The writers' nth write takes slot n, modulo their number. */
    int64_t slots, slot_bytes, piece_floats;

    enum { WRITING, PASSING, ENDING } stage; /* of the entry under way */
    int64_t next_byte;                       /* of this rank's part of it */
    int sender;                              /* whose part rank 0 is taking */
    bool unsynced;                           /* A sender has said so. */
    tlrs_dispatch dispatch;
    int64_t messages; /* sent, or on rank 0 received */

    bool has_unsaved_note; /* Its values are written, but some rank has yet to sync them. */
    tlrs_progress_note unsaved_note;
    bool spoiled;
    tlrs_error failure;
};

typedef tlrs_output_route route;

static int64_t row_bytes(const route *self, int field) {
    return tlrs_layout_shape(&self->job->problem->output, field).length * (int64_t)sizeof(float);
}

static int64_t bytes_of(const route *self, const tlrs_item_rows *of) {
    return of->items.count > 0 ? of->items.count * of->rows.count * row_bytes(self, of->field) : 0;
}

static int64_t message_bytes(int64_t floats) {
    return (int64_t)sizeof(piece) + floats * (int64_t)sizeof(float);
}

static tlrs_writers_state look(route *self) {
    return tlrs_writers_look(self->writers, &self->failure);
}

static bool is_sound(const route *self) {
    return !self->spoiled && self->failure.status == TLRS_OK;
}

/* NULL while a write still reads it. */
static piece *next_slot(route *self) {
    const tlrs_writers_state state = look(self);
    if (state.pending >= self->slots) return NULL;
    return (piece *)(self->staging + state.started % self->slots * self->slot_bytes);
}

static tlrs_runs runs_of(const route *self, const tlrs_item_rows *of) {
    const tlrs_layout *layout = &self->job->problem->output;
    const int64_t size = sizeof(float),
                  first = tlrs_layout_index(layout, of->field, of->items.first, of->rows.first),
                  next = tlrs_layout_index(layout, of->field, of->items.first + 1, of->rows.first);
    tlrs_runs runs = {.dataset = layout->fields[of->field].name,
                      .offset = self->offsets[of->field] + first * size,
                      .run_bytes = of->rows.count * row_bytes(self, of->field),
                      .stride = (next - first) * size};
    for (int64_t i = 0; i < of->items.count; i++) runs.scales[i] = of->scales[i];
    return runs;
}

/* The first bytes of an entry, from next_byte on, that this rank writes itself and that are
 * neighbours in the file. If there are none, the span is empty and lies at the entry's end. */
static tlrs_span own_bytes(const route *self, const tlrs_item_rows *of) {
    const int64_t total = bytes_of(self, of), block = self->block_bytes;
    if (total == 0 || block == 0 || self->offsets[of->field] == 0) return (tlrs_span){total, 0};
    const tlrs_runs runs = runs_of(self, of);
    const int64_t length = runs.stride == runs.run_bytes ? total : runs.run_bytes;
    for (int64_t start = self->next_byte / length * length; start < total; start += length) {
        const int64_t offset = tlrs_runs_offset(&runs, start),
                      first =
                          tlrs_max(self->next_byte, start + tlrs_round_up(offset, block) - offset),
                      end = start + length - (offset + length) % block;
        if (first < end) return (tlrs_span){first, end - first};
    }
    return (tlrs_span){total, 0};
}

/* Gives the floats that hold those bytes, on the host. Unless `slot` is NULL they are copied. */
static const float *fetch(route *self, const tlrs_output_entry *entry, tlrs_span bytes,
                          piece *slot) {
    tlrs_device *device = self->job->device;
    const tlrs_span floats = tlrs_floats_of(bytes);
    if (bytes.count == 0) return NULL;
    if (!slot) return entry->values + floats.first;
    device->ops->copy_beside(device, slot->values, entry->values + floats.first,
                             floats.count * (int64_t)sizeof(float));
    self->spoiled |= device->failure.status != TLRS_OK;
    return slot->values;
}

static tlrs_task_state enter(route *self, int stage) {
    self->stage = stage;
    self->next_byte = 0;
    return TLRS_TASK_ADVANCED;
}

/* Pieces end at multiples of their size in the file, so that threads seldom share a page. */
static tlrs_task_state write_own(route *self, const tlrs_output_entry *entry) {
    tlrs_span bytes = own_bytes(self, &entry->holds);
    if (bytes.count == 0) return enter(self, PASSING);
    piece *slot = self->copies ? next_slot(self) : NULL;
    if (self->copies ? !slot : look(self).pending == TLRS_MOST_WRITES) return TLRS_TASK_BLOCKED;
    const tlrs_runs runs = runs_of(self, &entry->holds);
    bytes.count =
        tlrs_min(bytes.count, PIECE_BYTES - tlrs_runs_offset(&runs, bytes.first) % PIECE_BYTES);
    const float *values = fetch(self, entry, bytes, slot);
    if (is_sound(self)) tlrs_writers_put(self->writers, &runs, bytes, values);
    self->next_byte = bytes.first + bytes.count;
    return TLRS_TASK_ADVANCED;
}

/* Rank 0 does not sync here, because its checkpoint does so before a note or the output counts. */
static tlrs_task_state finish_writes(route *self, const tlrs_output_entry *entry) {
    const tlrs_writers_state state = look(self);
    if (state.pending > 0) return TLRS_TASK_BLOCKED;
    if (!entry->syncs || !state.unsynced || self->ranks->rank == 0) return enter(self, PASSING);
    tlrs_writers_sync(self->writers);
    return TLRS_TASK_ADVANCED;
}

/* Describes the next piece that this rank does not write itself, and gives its values. A field that
 * the sink has to write is cut between rows. */
static const float *take_rest(route *self, const tlrs_output_entry *entry, piece *part) {
    const tlrs_item_rows *of = &entry->holds;
    const int64_t total = bytes_of(self, of), row = total > 0 ? row_bytes(self, of->field) : 1;
    const bool sends = self->ranks->rank > 0;
    tlrs_span own = own_bytes(self, of);
    for (; own.first == self->next_byte && own.count > 0; own = own_bytes(self, of))
        self->next_byte += own.count;
    const tlrs_span bytes = {self->next_byte,
                             tlrs_min(own.first - self->next_byte,
                                      self->piece_floats * (int64_t)sizeof(float) / row * row)};
    const float *values = fetch(self, entry, bytes, sends || self->copies ? part : NULL);
    self->next_byte += bytes.count;
    part->of = *of;
    part->bytes = bytes;
    part->is_last = self->next_byte == total;
    part->unsynced = look(self).unsynced && sends;
    part->spoiled = !is_sound(self);
    return values;
}

static tlrs_task_state send_rest(route *self, const tlrs_output_entry *entry) {
    piece *part = next_slot(self);
    if (!part) return TLRS_TASK_BLOCKED;
    take_rest(self, entry, part);
    tlrs_ranks_dispatch(self->ranks, 0, part, message_bytes(tlrs_floats_of(part->bytes).count),
                        &self->dispatch);
    self->messages++;
    return part->is_last ? enter(self, ENDING) : TLRS_TASK_ADVANCED;
}

static void write_piece(route *self, const piece *part, const float *values) {
    const tlrs_item_rows *of = &part->of;
    if (part->bytes.count == 0 || !is_sound(self)) return;
    if (self->offsets[of->field]) {
        const tlrs_runs runs = runs_of(self, of);
        tlrs_writers_put(self->writers, &runs, part->bytes, values);
        return;
    }
    const int64_t size = row_bytes(self, of->field),
                  end = (part->bytes.first + part->bytes.count) / size;
    for (int64_t row = part->bytes.first / size; row < end && is_sound(self);) {
        const int64_t item = row / of->rows.count,
                      count = tlrs_min(end, (item + 1) * of->rows.count) - row;
        const tlrs_span rows = {of->rows.first + row % of->rows.count, count};
        tlrs_error err;
        if (tlrs_sink_write(&self->job->sink, of->field, of->items.first + item, rows, values,
                            of->scales[item], &err) != TLRS_OK)
            self->failure = err;
        values += count * size / (int64_t)sizeof *values;
        row += count;
    }
}

static bool receive(route *self, int from, piece *slot) {
    const bool came = tlrs_ranks_collect(self->ranks, from, slot, self->slot_bytes);
    self->messages += came;
    return came;
}

static void save_note(route *self) {
    tlrs_error err;
    if (self->has_unsaved_note &&
        tlrs_checkpoint_save(self->job->context->checkpoint, &self->unsaved_note,
                             tlrs_progress_note_bytes(self->job->problem), &err) != TLRS_OK)
        self->failure = err;
    self->has_unsaved_note = false;
}

/* After a failure rank 0 goes on receiving, so that no sender is left waiting. */
static tlrs_task_state collect_rest(route *self, const tlrs_output_entry *entry) {
    piece *part = next_slot(self);
    if (!part || (self->sender > 0 && !receive(self, self->sender, part))) return TLRS_TASK_BLOCKED;
    const float *values = self->sender > 0 ? part->values : take_rest(self, entry, part);
    self->spoiled |= part->spoiled;
    self->unsynced |= part->unsynced;
    write_piece(self, part, values);
    if (!part->is_last || ++self->sender < self->ranks->size) return TLRS_TASK_ADVANCED;
    if (entry->has_note && is_sound(self)) {
        self->unsaved_note = entry->note;
        self->has_unsaved_note = true;
        if (!self->unsynced) save_note(self);
    }
    self->sender = 0;
    self->unsynced = false;
    return enter(self, ENDING);
}

/* A rank writes its own blocks first, so that it does not wait for its turn at rank 0 to start. */
tlrs_task_state tlrs_output_route_step(route *self, const tlrs_output_entry *entry) {
    if (!tlrs_dispatch_is_done(&self->dispatch)) return TLRS_TASK_BLOCKED;
    if (self->stage == WRITING) return (entry->values ? write_own : finish_writes)(self, entry);
    if (self->stage == PASSING)
        return (self->ranks->rank > 0 ? send_rest : collect_rest)(self, entry);
    if (!self->copies && look(self).pending > 0) return TLRS_TASK_BLOCKED;
    enter(self, WRITING);
    return TLRS_TASK_DONE;
}

void tlrs_output_route_pause(route *self) {
    tlrs_writers_wait(self->writers);
}

bool tlrs_output_route_may_sync(route *self) {
    return tlrs_ranks_least(self->ranks, tlrs_seconds() - look(self).sync_time) >= 0;
}

tlrs_status tlrs_output_route_status(route *self, tlrs_error *err) {
    look(self);
    if (self->failure.status != TLRS_OK) *err = self->failure;
    return self->failure.status;
}

/* MPI cannot take a message back, so those of a failed job are received and dropped. */
void tlrs_output_route_abandon(route *self) {
    const bool receives = self->ranks->rank == 0;
    while (tlrs_writers_wait(self->writers)) continue;
    if (!receives && look(self).unsynced) tlrs_writers_sync(self->writers);
    while (tlrs_writers_wait(self->writers)) continue;
    enum { SENT, LOST };
    double counts[] = {
        [SENT] = receives ? 0 : (double)self->messages, [LOST] = look(self).status == TLRS_EIO};
    tlrs_ranks_sum(self->ranks, counts, 2);
    while (receives && (double)self->messages < counts[SENT])
        receive(self, TLRS_ANY_RANK, (piece *)self->staging);
    while (!tlrs_dispatch_is_done(&self->dispatch)) continue;
    if (counts[LOST] == 0) save_note(self);
}

/* Rank 0 writes any byte. The others keep to the largest block that any rank's file system has. */
static tlrs_status open_file(route *self, tlrs_error *err) {
    const tlrs_job *job = self->job;
    const bool first = self->ranks->rank == 0;
    tlrs_file_key key = {0};
    self->has_tried_file = true;
    TLRS_TRY(tlrs_job_agree(
        job, first ? tlrs_checkpoint_share(job->context->checkpoint, &key, err) : TLRS_OK, err));
    tlrs_ranks_broadcast(self->ranks, 0, &key, sizeof key);
    const int64_t own = tlrs_writers_open(self->writers, &key, self->threads);
    double largest = (double)own;
    tlrs_ranks_max(self->ranks, &largest, 1);
    self->block_bytes = own == 0 ? 0 : first ? 1 : (int64_t)largest;
    return TLRS_OK;
}

tlrs_status tlrs_output_route_add(route *self, int field, double magnitude, tlrs_error *err) {
    const tlrs_job *job = self->job;
    TLRS_TRY(tlrs_job_agree(job, tlrs_sink_add(&job->sink, field, magnitude, err), err));
    int64_t offset = tlrs_sink_offset(&job->sink, field);
    tlrs_ranks_broadcast(self->ranks, 0, &offset, sizeof offset);
    if (offset && !self->has_tried_file) TLRS_TRY(open_file(self, err));
    self->offsets[field] = self->block_bytes ? offset : 0;
    tlrs_ranks_broadcast(self->ranks, 0, &self->offsets[field], sizeof offset);
    return TLRS_OK;
}

/* Beside a GPU, one core is left to the thread that drives it. A CPU that overlaps copies as a GPU
 * does, which tests that way. */
tlrs_status tlrs_output_route_make(tlrs_pool *pool, const tlrs_job *job, int64_t entry_floats,
                                   int64_t round_floats, route **made, tlrs_error *err) {
    const tlrs_field *fields = job->problem->output.fields;
    const bool has_gpu = tlrs_has_own_memory(job->device);
    route *self;
    int field = 0;
    TLRS_ALLOC(pool, self, 1, err);
    *self = (route){
        .job = job,
        .ranks = &job->context->ranks,
        .threads = (int)tlrs_min(TLRS_MOST_WRITERS, tlrs_max(1, tlrs_thread_count() - has_gpu)),
        .copies = has_gpu || job->overlaps,
        .piece_floats = tlrs_min(entry_floats, PIECE_BYTES / sizeof(float))};
    for (; fields && fields[field].name; field++)
        self->piece_floats =
            tlrs_max(self->piece_floats, row_bytes(self, field) / (int64_t)sizeof(float));
    TLRS_ALLOC(pool, self->offsets, field, err);
    self->slots =
        self->copies ? tlrs_min(self->threads + SPARE_PIECES, 1 + round_floats / self->piece_floats)
                     : 1;
    self->slot_bytes = tlrs_round_up(
        message_bytes(self->copies || job->rank_count > 1 ? self->piece_floats + 1 : 0),
        _Alignof(piece));
    TLRS_STAGING_ALLOC(pool, job->device, self->staging, self->slots * self->slot_bytes, err);
    *made = self;
    return tlrs_writers_make(pool, &self->writers, err);
}
