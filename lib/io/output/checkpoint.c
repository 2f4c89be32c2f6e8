#include "io/output/checkpoint.h"

#include "core/checksum.h"
#include "io/hdf5/file.h"
#include "io/output/write_queue.h"
#include "io/plain_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { IDENTITY = 1, REGION, NOTE }; /* the journal's records */
enum { LONGEST_STEM = 200, COPY_BYTES = 1 << 20, LEAST_QUEUE = 1 << 18, QUEUE_SHARE = 12 };
#ifdef __SANITIZE_ADDRESS__ /* which marks all of it at the start, used or not */
static const int64_t LARGEST_QUEUE = (int64_t)4 << 20;
#else
static const int64_t LARGEST_QUEUE = (int64_t)16 << 30;
#endif
/* Seconds. The ranks of a job that was just killed may linger. */
static const double RESUMING_PATIENCE = 5, PATIENCE = 0.2;

struct tlrs_checkpoint {
    tlrs_pool *pool;
    const tlrs_context *context;
    const char *output, *target, *identity;
    tlrs_checkpoint_files files;
    bool resume, has_progress, has_earlier, claimed, committed;
    tlrs_journal journal;
    const tlrs_record *next_note, *next_region; /* of the earlier runs */
    int descriptor;
    tlrs_write_queue *queue;
    tlrs_span *regions;
    int64_t region_count, region_capacity, size;
};

/* A name too long to take a suffix is cut, and told from others by its checksum. */
static const char *name_beside(tlrs_pool *pool, const char *target, const char *suffix,
                               tlrs_error *err) {
    const char *slash = strrchr(target, '/'), *stem = slash ? slash + 1 : target;
    const int64_t length = (int64_t)strlen(stem);
    if (length <= LONGEST_STEM) return tlrs_pool_format(pool, err, "%s.%s", target, suffix);
    return tlrs_pool_format(pool, err, "%.*s-%08x.%s", (int)(stem - target) + LONGEST_STEM, target,
                            tlrs_checksum(0, stem, length), suffix);
}

tlrs_status tlrs_checkpoint_name_files(tlrs_pool *pool, const char *target,
                                       tlrs_checkpoint_files *files, tlrs_error *err) {
    *files = (tlrs_checkpoint_files){.journal = name_beside(pool, target, "tlrseis-progress", err),
                                     .partial = name_beside(pool, target, "tlrseis-partial", err),
                                     .earlier = name_beside(pool, target, "tlrseis-earlier", err)};
    return files->journal && files->partial && files->earlier ? TLRS_OK : TLRS_ENOMEM;
}

static tlrs_span region_in(const tlrs_record *record) {
    tlrs_span region = {0};
    if (record && record->bytes == sizeof region) memcpy(&region, record->data, sizeof region);
    return region;
}

/* The identity of the saved progress, if there is any and the partial file can hold it. */
static const char *saved_identity(const tlrs_checkpoint *checkpoint) {
    const tlrs_journal *journal = &checkpoint->journal;
    const tlrs_record *identity = tlrs_journal_next(journal, IDENTITY, NULL), *record = NULL;
    struct stat about;
    if (!identity || !memchr(identity->data, '\0', (size_t)identity->bytes) ||
        !tlrs_journal_next(journal, NOTE, NULL) || stat(checkpoint->files.partial, &about) != 0)
        return NULL;
    while ((record = tlrs_journal_next(journal, REGION, record)))
        if (region_in(record).first + region_in(record).count > about.st_size) return NULL;
    return identity->data;
}

/* The name in the first word of `identity` that `other` does not have there. */
static const char *first_difference(tlrs_pool *pool, const char *identity, const char *other,
                                    tlrs_error *err) {
    const char *word = identity;
    for (; *identity && *identity == *other; identity++, other++)
        if (*identity == ' ') word = identity + 1;
    const char *name = tlrs_pool_format(pool, err, "%.*s", (int)strcspn(word, "="), word);
    return name ? name : "input";
}

bool tlrs_output_is_finished(const tlrs_context *context, const char *output,
                             const char *identity) {
    tlrs_pool scratch = {0};
    tlrs_error ignored;
    tlrs_h5 *file;
    if (access(output, F_OK) != 0) return false;
    const char *made = tlrs_h5_open(&scratch, output, &file, &ignored) == TLRS_OK
                           ? tlrs_h5_annotation(&scratch, file, "/", TLRS_IDENTITY_ATTRIBUTE)
                           : NULL;
    const bool same = made && strcmp(made, identity) == 0;
    if (!same)
        tlrs_warn(context, "%s: was made with another %s, and will be replaced", output,
                  made ? first_difference(&scratch, identity, made, &ignored) : "command");
    tlrs_pool_release(&scratch);
    return same;
}

static tlrs_status take_up(tlrs_checkpoint *checkpoint, const char *saved, tlrs_error *err) {
    const tlrs_journal *journal = &checkpoint->journal;
    if (!saved && journal->found_bytes > 0)
        tlrs_warn(checkpoint->context, "%s: is missing or cut short, so the job starts afresh",
                  checkpoint->files.partial);
    if (!saved) return TLRS_OK;
    if (strcmp(saved, checkpoint->identity) != 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: cannot be resumed, because %s has changed since its progress was "
                         "saved; restore that, or start afresh by dropping {resume} or removing %s",
                         checkpoint->output,
                         first_difference(checkpoint->pool, checkpoint->identity, saved, err),
                         journal->path);
    checkpoint->next_note = tlrs_journal_next(journal, NOTE, NULL);
    checkpoint->next_region = tlrs_journal_next(journal, REGION, NULL);
    return TLRS_OK;
}

tlrs_status tlrs_checkpoint_open(tlrs_pool *pool, const tlrs_context *context, const char *output,
                                 const char *identity, bool resume, tlrs_checkpoint **checkpoint,
                                 bool *finished, tlrs_error *err) {
    tlrs_checkpoint *made;
    TLRS_ALLOC(pool, made, 1, err);
    *made = (tlrs_checkpoint){.pool = pool,
                              .context = context,
                              .output = output,
                              .identity = identity,
                              .resume = resume,
                              .descriptor = -1};
    TLRS_TRY(tlrs_output_target(pool, output, &made->target, err));
    TLRS_TRY(tlrs_checkpoint_name_files(pool, made->target, &made->files, err));
    TLRS_TRY(tlrs_journal_open(pool, made->files.journal, output,
                               resume ? RESUMING_PATIENCE : PATIENCE, &made->journal, err));
    *checkpoint = made;
    const char *saved = saved_identity(made);
    made->has_progress = saved != NULL;
    *finished = resume && tlrs_output_is_finished(context, output, identity);
    if (resume && !*finished) TLRS_TRY(take_up(made, saved, err));
    if (!made->next_note) tlrs_journal_forget(&made->journal);
    return TLRS_OK;
}

/* The journal is emptied first, so that it never describes another job's partial file. */
static tlrs_status restore_earlier(tlrs_checkpoint *checkpoint, tlrs_error *err) {
    tlrs_journal_forget(&checkpoint->journal);
    TLRS_TRY(tlrs_journal_claim(&checkpoint->journal, err));
    if (rename(checkpoint->files.earlier, checkpoint->files.partial) != 0)
        return tlrs_output_refuse(checkpoint->output, errno, err);
    return tlrs_journal_restore(&checkpoint->journal, err);
}

bool tlrs_checkpoint_close(tlrs_checkpoint *checkpoint, tlrs_status outcome) {
    tlrs_error ignored;
    if (!checkpoint) return false;
    if (checkpoint->queue) tlrs_write_queue_finish(checkpoint->queue, &ignored);
    if (checkpoint->descriptor >= 0) close(checkpoint->descriptor);
    if (checkpoint->claimed && tlrs_journal_check_claim(&checkpoint->journal, &ignored) != TLRS_OK)
        return false;
    const bool wanted = !checkpoint->claimed || checkpoint->resume || outcome == TLRS_ESTOPPED;
    const bool kept = checkpoint->has_progress && wanted && !checkpoint->committed;
    if (!kept && !checkpoint->committed && checkpoint->has_earlier &&
        restore_earlier(checkpoint, &ignored) == TLRS_OK)
        return false;
    unlink(checkpoint->files.earlier);
    if (kept) return true;
    unlink(checkpoint->files.partial);
    unlink(checkpoint->journal.path);
    return false;
}

tlrs_status tlrs_checkpoint_save(tlrs_checkpoint *checkpoint, const void *note, int64_t bytes,
                                 tlrs_error *err) {
    if (!checkpoint || !checkpoint->claimed) return TLRS_OK;
    TLRS_TRY(tlrs_journal_append(&checkpoint->journal, NOTE, note, bytes, err));
    if (!checkpoint->queue) return TLRS_OK; /* It lasts from the first save that follows a value. */
    checkpoint->has_progress = true;
    return tlrs_write_queue_seal(checkpoint->queue, err);
}

bool tlrs_checkpoint_has_note(const tlrs_checkpoint *checkpoint, int64_t bytes) {
    return checkpoint && checkpoint->next_note && checkpoint->next_note->bytes == bytes;
}

bool tlrs_checkpoint_peek(const tlrs_checkpoint *checkpoint, void *note, int64_t bytes) {
    const tlrs_record *record = checkpoint ? checkpoint->next_note : NULL;
    if (!record || record->bytes > bytes) return false;
    memcpy(note, record->data, (size_t)record->bytes);
    return true;
}

bool tlrs_checkpoint_recall(tlrs_checkpoint *checkpoint, void *note, int64_t bytes) {
    if (!tlrs_checkpoint_peek(checkpoint, note, bytes)) return false;
    checkpoint->next_note = tlrs_journal_next(&checkpoint->journal, NOTE, checkpoint->next_note);
    return true;
}

/* The token takes the place of HDF5's superblock, which the commit writes. */
tlrs_status tlrs_checkpoint_share(tlrs_checkpoint *checkpoint, tlrs_file_key *key,
                                  tlrs_error *err) {
    const char *output = checkpoint->output;
    snprintf(key->output, sizeof key->output, "%s", output);
    snprintf(key->path, sizeof key->path, "%s", checkpoint->files.partial);
    key->token = tlrs_unique_number();
    TLRS_TRY(
        tlrs_output_write(output, checkpoint->descriptor, 0, &key->token, sizeof key->token, err));
    return checkpoint->context->ranks.size > 1
               ? tlrs_output_sync(output, checkpoint->descriptor, err)
               : TLRS_OK;
}

bool tlrs_checkpoint_covers(const tlrs_checkpoint *checkpoint, const char *path) {
    return checkpoint && strcmp(checkpoint->output, path) == 0;
}

const char *tlrs_checkpoint_identity(const tlrs_checkpoint *checkpoint) {
    return checkpoint->identity;
}

/* The old partial file is never truncated, in case another job still has it open. */
static tlrs_status start_afresh(tlrs_checkpoint *checkpoint, tlrs_error *err) {
    const tlrs_checkpoint_files *files = &checkpoint->files;
    checkpoint->has_earlier =
        checkpoint->has_progress && rename(files->partial, files->earlier) == 0;
    checkpoint->has_progress = false;
    unlink(files->partial);
    return tlrs_journal_append(&checkpoint->journal, IDENTITY, checkpoint->identity,
                               (int64_t)strlen(checkpoint->identity) + 1, err);
}

tlrs_status tlrs_checkpoint_begin(tlrs_checkpoint *checkpoint, tlrs_error *err) {
    const bool afresh = checkpoint->journal.found_bytes == 0;
    const char *partial = checkpoint->files.partial;
    unlink(checkpoint->files.earlier); /* A job that was killed may have left one. */
    TLRS_TRY(tlrs_journal_claim(&checkpoint->journal, err));
    checkpoint->claimed = true;
    if (afresh) TLRS_TRY(start_afresh(checkpoint, err));
    checkpoint->descriptor =
        afresh ? tlrs_output_create(partial, O_WRONLY | O_EXCL, checkpoint->target)
               : open(partial, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    struct stat about;
    if (checkpoint->descriptor < 0 || fstat(checkpoint->descriptor, &about) != 0)
        return tlrs_output_refuse(checkpoint->output, errno, err);
    checkpoint->size = about.st_size;
    return TLRS_OK;
}

/* Waits for the first region, by when a job has loaded its kernel: the queue then fits in the tenth
 * of the remaining memory that jobs leave unused. */
static tlrs_status start_queue(tlrs_checkpoint *checkpoint, tlrs_error *err) {
    const int64_t share = tlrs_context_free_memory(checkpoint->context) / QUEUE_SHARE,
                  capacity = tlrs_max(LEAST_QUEUE, tlrs_min(share, LARGEST_QUEUE));
    return tlrs_write_queue_start(checkpoint->pool, checkpoint->descriptor, &checkpoint->journal,
                                  capacity, checkpoint->context->ranks.stop, &checkpoint->queue,
                                  err);
}

int64_t tlrs_checkpoint_next_region(const tlrs_checkpoint *checkpoint) {
    return checkpoint ? region_in(checkpoint->next_region).count : 0;
}

static tlrs_status refuse_layout(const tlrs_checkpoint *checkpoint, tlrs_error *err) {
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: its progress was saved by a build that lays the file out differently; "
                     "use that build, or start afresh by dropping {resume}",
                     checkpoint->output);
}

static tlrs_status list_region(tlrs_checkpoint *checkpoint, tlrs_span region, tlrs_error *err) {
    if (checkpoint->region_count == checkpoint->region_capacity) {
        tlrs_span *larger;
        TLRS_ALLOC(checkpoint->pool, larger, 2 * checkpoint->region_count + 16, err);
        for (int64_t i = 0; i < checkpoint->region_count; i++) larger[i] = checkpoint->regions[i];
        checkpoint->regions = larger;
        checkpoint->region_capacity = 2 * checkpoint->region_count + 16;
    }
    checkpoint->regions[checkpoint->region_count++] = region;
    return TLRS_OK;
}

static tlrs_status check_free_space(const tlrs_checkpoint *checkpoint, int64_t bytes,
                                    tlrs_error *err) {
    const char *partial = checkpoint->files.partial;
    const tlrs_status status =
        tlrs_output_check_space(checkpoint->output, partial, (double)bytes, err);
    if (status == TLRS_OK || !checkpoint->has_earlier) return status;
    return TLRS_FAIL(err, status, "%s, or give up an earlier job by removing %s", err->text,
                     partial);
}

/* A disk that is too small then shows at the start, where the file system can reserve space. In
 * memory that would take longer than the writes, so there the file's holes count as needed. */
static tlrs_status reserve_space(tlrs_checkpoint *checkpoint, tlrs_span region, tlrs_error *err) {
    const int64_t end = region.first + region.count;
    const int descriptor = checkpoint->descriptor;
    struct stat about;
    if (end <= checkpoint->size) return TLRS_OK;
    const bool sparse = tlrs_file_is_in_memory(descriptor) && fstat(descriptor, &about) == 0;
    const int64_t held =
        sparse ? about.st_blocks * S_BLKSIZE : tlrs_max(region.first, checkpoint->size);
    TLRS_TRY(check_free_space(checkpoint, end - held, err));
    const bool reserved = !sparse && fallocate(descriptor, 0, region.first, region.count) == 0;
    const bool full = !sparse && !reserved && (errno == ENOSPC || errno == EDQUOT);
    if (full || (!reserved && ftruncate(descriptor, end) != 0))
        return tlrs_output_refuse(checkpoint->output, errno, err);
    checkpoint->size = end;
    return TLRS_OK;
}

tlrs_status tlrs_checkpoint_add_region(tlrs_checkpoint *checkpoint, tlrs_span region,
                                       tlrs_error *err) {
    if (!checkpoint->queue) TLRS_TRY(start_queue(checkpoint, err));
    TLRS_TRY(list_region(checkpoint, region, err));
    if (!checkpoint->next_region) {
        TLRS_TRY(reserve_space(checkpoint, region, err));
        return tlrs_journal_append(&checkpoint->journal, REGION, &region, sizeof region, err);
    }
    const tlrs_span saved = region_in(checkpoint->next_region);
    if (saved.first != region.first || saved.count != region.count)
        return refuse_layout(checkpoint, err);
    checkpoint->next_region =
        tlrs_journal_next(&checkpoint->journal, REGION, checkpoint->next_region);
    return TLRS_OK;
}

tlrs_status tlrs_checkpoint_write(tlrs_checkpoint *checkpoint, int64_t offset, const void *data,
                                  int64_t bytes, tlrs_error *err) {
    return tlrs_write_queue_put(checkpoint->queue, offset, data, bytes, err);
}

static int by_offset(const void *a, const void *b) {
    const int64_t first = ((const tlrs_span *)a)->first, second = ((const tlrs_span *)b)->first;
    return (first > second) - (first < second);
}

static tlrs_status copy_skeleton(tlrs_checkpoint *checkpoint, const tlrs_plain_file *skeleton,
                                 tlrs_error *err) {
    char *buffer;
    TLRS_ALLOC(checkpoint->pool, buffer, COPY_BYTES, err);
    TLRS_TRY(list_region(checkpoint, (tlrs_span){skeleton->size, 0}, err));
    qsort(checkpoint->regions, (size_t)checkpoint->region_count, sizeof(tlrs_span), by_offset);
    for (int64_t i = 0, at = 0; i < checkpoint->region_count; i++) {
        const tlrs_span region = checkpoint->regions[i];
        for (; at < region.first; at += COPY_BYTES) {
            const int64_t bytes = tlrs_min(COPY_BYTES, region.first - at);
            TLRS_TRY(tlrs_plain_file_read(skeleton, at, bytes, buffer, err));
            TLRS_TRY(tlrs_output_write(checkpoint->output, checkpoint->descriptor, at, buffer,
                                       bytes, err));
        }
        at = region.first + region.count;
    }
    if (ftruncate(checkpoint->descriptor, skeleton->size) != 0)
        return tlrs_output_refuse(checkpoint->output, errno, err);
    return TLRS_OK;
}

tlrs_status tlrs_checkpoint_commit(tlrs_checkpoint *checkpoint, int skeleton, tlrs_error *err) {
    const char *output = checkpoint->output;
    struct stat about;
    tlrs_stop_ignore(checkpoint->context->ranks.stop);
    if (checkpoint->next_region) return refuse_layout(checkpoint, err);
    if (checkpoint->queue) TLRS_TRY(tlrs_write_queue_finish(checkpoint->queue, err));
    TLRS_TRY(tlrs_journal_check_claim(&checkpoint->journal, err));
    if (fstat(skeleton, &about) != 0) return tlrs_output_refuse(output, errno, err);
    const tlrs_plain_file source = {.descriptor = skeleton, .size = about.st_size, .path = output};
    TLRS_TRY(copy_skeleton(checkpoint, &source, err));
    TLRS_TRY(tlrs_output_sync(output, checkpoint->descriptor, err));
    TLRS_TRY(tlrs_journal_check_claim(&checkpoint->journal, err));
    if (!tlrs_names_file(checkpoint->files.partial, checkpoint->descriptor))
        return TLRS_FAIL(err, TLRS_EIO, "%s: was removed while the job ran; run it again",
                         checkpoint->files.partial);
    const int descriptor = checkpoint->descriptor;
    checkpoint->descriptor = -1;
    TLRS_TRY(tlrs_output_replace(output, descriptor, checkpoint->files.partial, checkpoint->target,
                                 err));
    checkpoint->committed = true;
    return TLRS_OK;
}
