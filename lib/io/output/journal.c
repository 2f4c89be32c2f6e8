#include "io/output/journal.h"

#include "core/checksum.h"
#include "core/context.h"
#include "io/output/staged_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { RECORD_ALIGNMENT = 8, LOCK_RETRY_MICROSECONDS = 20000 };
static const char SIGNATURE[16] = "tlrseis journal";

/* Lies within one sector, so that it is replaced whole or not at all. */
typedef struct {
    char signature[sizeof SIGNATURE];
    uint64_t owner;
    tlrs_journal_extent sealed;
} header;

static void close_journal(void *object) {
    const tlrs_journal *journal = object;
    if (journal->descriptor >= 0) close(journal->descriptor);
}

static int open_or_create(const tlrs_journal *journal) {
    const int descriptor = open(journal->path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor >= 0 || errno != ENOENT) return descriptor;
    return tlrs_output_create(journal->path, O_RDWR, journal->output);
}

/* The holder removes the file before it lets go, so the name must still lead to the locked file.
 * A file system without locks is no failure: the claim guards the output there. */
static tlrs_status lock(tlrs_journal *journal, double patience, tlrs_error *err) {
    for (const double deadline = tlrs_seconds() + patience;;) {
        journal->descriptor = open_or_create(journal);
        if (journal->descriptor < 0) return tlrs_output_refuse(journal->output, errno, err);
        const bool held = flock(journal->descriptor, LOCK_EX | LOCK_NB) != 0 &&
                          (errno == EWOULDBLOCK || errno == EACCES);
        if (!held && tlrs_names_file(journal->path, journal->descriptor)) return TLRS_OK;
        close(journal->descriptor);
        journal->descriptor = -1;
        if (tlrs_seconds() > deadline)
            return TLRS_FAIL(err, TLRS_EIO,
                             "%s: another job is writing it; wait for that job, or choose another "
                             "name for the output",
                             journal->output);
        usleep(LOCK_RETRY_MICROSECONDS);
    }
}

static bool read_header(int descriptor, header *top) {
    return pread(descriptor, top, sizeof *top, 0) == sizeof *top &&
           memcmp(top->signature, SIGNATURE, sizeof SIGNATURE) == 0;
}

static int64_t record_size(int64_t bytes) {
    return (int64_t)sizeof(tlrs_record) + tlrs_round_up(bytes, RECORD_ALIGNMENT);
}

static tlrs_status read_records(tlrs_pool *pool, tlrs_journal *journal, tlrs_error *err) {
    header top;
    struct stat about;
    char *records;
    if (!read_header(journal->descriptor, &top) || fstat(journal->descriptor, &about) != 0 ||
        top.sealed.bytes <= 0 || top.sealed.bytes > about.st_size)
        return TLRS_OK;
    const int64_t bytes = top.sealed.bytes;
    TLRS_ALLOC(pool, records, bytes, err);
    if (pread(journal->descriptor, records, (size_t)bytes, sizeof top) != bytes ||
        tlrs_checksum(0, records, bytes) != top.sealed.checksum)
        return TLRS_OK;
    journal->found = records;
    journal->found_bytes = bytes;
    journal->written = journal->at_opening = top.sealed;
    return TLRS_OK;
}

tlrs_status tlrs_journal_open(tlrs_pool *pool, const char *path, const char *output,
                              double patience, tlrs_journal *journal, tlrs_error *err) {
    *journal = (tlrs_journal){
        .path = path, .output = output, .descriptor = -1, .owner = tlrs_unique_number()};
    TLRS_TRY(tlrs_pool_defer(pool, close_journal, journal, err));
    TLRS_TRY(lock(journal, patience, err));
    return read_records(pool, journal, err);
}

const tlrs_record *tlrs_journal_next(const tlrs_journal *journal, int64_t kind,
                                     const tlrs_record *previous) {
    int64_t at =
        previous ? (const char *)previous - journal->found + record_size(previous->bytes) : 0;
    while (at + record_size(0) <= journal->found_bytes) {
        const tlrs_record *record = (const tlrs_record *)(journal->found + at);
        if (record->bytes < 0 || record->bytes > journal->found_bytes - at - record_size(0)) break;
        if (record->kind == kind) return record;
        at += record_size(record->bytes);
    }
    return NULL;
}

void tlrs_journal_forget(tlrs_journal *journal) {
    journal->found_bytes = 0;
    journal->written = (tlrs_journal_extent){0};
}

static tlrs_status write_header(const tlrs_journal *journal, tlrs_journal_extent sealed,
                                tlrs_error *err) {
    header top = {.owner = journal->owner, .sealed = sealed};
    memcpy(top.signature, SIGNATURE, sizeof SIGNATURE);
    TLRS_TRY(tlrs_output_write(journal->output, journal->descriptor, 0, &top, sizeof top, err));
    return tlrs_output_sync(journal->output, journal->descriptor, err);
}

tlrs_status tlrs_journal_claim(tlrs_journal *journal, tlrs_error *err) {
    return write_header(journal, journal->written, err);
}

tlrs_status tlrs_journal_check_claim(const tlrs_journal *journal, tlrs_error *err) {
    header top;
    /* Opening the file anew makes NFS refresh its cache. On SMB, only the descriptor that holds the
     * lock may read. */
    const int anew = open(journal->path, O_RDONLY | O_CLOEXEC);
    if (anew >= 0) close(anew);
    if (tlrs_names_file(journal->path, journal->descriptor) &&
        read_header(journal->descriptor, &top) && top.owner == journal->owner)
        return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EIO,
                     "%s: another job has taken it over, or %s was removed; give each job an "
                     "output of its own",
                     journal->output, journal->path);
}

tlrs_status tlrs_journal_append(tlrs_journal *journal, int64_t kind, const void *data,
                                int64_t bytes, tlrs_error *err) {
    const int64_t size = record_size(bytes), at = (int64_t)sizeof(header) + journal->written.bytes;
    tlrs_pool scratch = {0};
    tlrs_record *record = tlrs_pool_alloc(&scratch, size, 1, err);
    if (!record) return TLRS_ENOMEM;
    *record = (tlrs_record){kind, bytes};
    memcpy(record->data, data, (size_t)bytes);
    journal->written.bytes += size;
    journal->written.checksum = tlrs_checksum((uint32_t)journal->written.checksum, record, size);
    return tlrs_pool_finish(
        &scratch, tlrs_output_write(journal->output, journal->descriptor, at, record, size, err));
}

tlrs_status tlrs_journal_seal(const tlrs_journal *journal, tlrs_journal_extent extent,
                              tlrs_error *err) {
    TLRS_TRY(tlrs_output_sync(journal->output, journal->descriptor, err));
    TLRS_TRY(tlrs_journal_check_claim(journal, err));
    return write_header(journal, extent, err);
}

tlrs_status tlrs_journal_restore(tlrs_journal *journal, tlrs_error *err) {
    journal->written = journal->at_opening;
    TLRS_TRY(tlrs_output_write(journal->output, journal->descriptor, sizeof(header), journal->found,
                               journal->written.bytes, err));
    return tlrs_journal_seal(journal, journal->written, err);
}
