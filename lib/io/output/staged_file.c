#include "io/output/staged_file.h"

#include "core/context.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_OUTPUTS = 256, NAME_ATTEMPTS = 100 };

typedef struct {
    tlrs_staged_file file;
    const char *target; /* file.path, or what it links to */
    int slot;
} staging;

static _Atomic(const char *) unfinished[MOST_OUTPUTS];

void tlrs_staged_files_abandon(void) {
    for (int slot = 0; slot < MOST_OUTPUTS; slot++) {
        const char *temporary = atomic_load(&unfinished[slot]);
        if (temporary) unlink(temporary);
    }
}

static int claim_slot(const char *temporary) {
    for (int slot = 0; slot < MOST_OUTPUTS; slot++) {
        const char *vacant = NULL;
        if (atomic_compare_exchange_strong(&unfinished[slot], &vacant, temporary)) return slot;
    }
    return -1;
}

static void release(void *object) {
    const staging *stage = object;
    if (!stage->file.committed) unlink(stage->file.temporary);
    if (stage->slot >= 0) atomic_store(&unfinished[stage->slot], NULL);
}

tlrs_status tlrs_output_refuse(const char *path, int cause, tlrs_error *err) {
    return TLRS_FAIL(err, TLRS_EIO, "%s: cannot be written (%s); %s", path, strerror(cause),
                     cause == ENOENT ? "create its folder first"
                                     : "check the folder's permissions, free space and quota");
}

tlrs_status tlrs_output_target(tlrs_pool *pool, const char *path, const char **target,
                               tlrs_error *err) {
    struct stat existing;
    *target = path;
    if (stat(path, &existing) != 0)
        return errno == ENOENT ? TLRS_OK : tlrs_output_refuse(path, errno, err);
    if (!S_ISREG(existing.st_mode))
        return TLRS_FAIL(err, TLRS_EIO, "%s: is %s; name a plain file as the output", path,
                         S_ISDIR(existing.st_mode) ? "a folder" : "a device or a pipe");
    char *resolved = realpath(path, NULL);
    if (!resolved) return tlrs_output_refuse(path, errno, err);
    *target = resolved;
    return tlrs_pool_defer(pool, free, resolved, err);
}

uint64_t tlrs_unique_number(void) {
    return tlrs_random_bits((uint64_t)(tlrs_seconds() * 1e9), (uint64_t)getpid());
}

static tlrs_status create_temporary(tlrs_pool *pool, staging *stage, tlrs_error *err) {
    const char *slash = strrchr(stage->target, '/');
    const int folder_length = slash ? (int)(slash - stage->target) + 1 : 0;
    const uint64_t seed = tlrs_unique_number();
    for (uint64_t attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        stage->file.temporary =
            tlrs_pool_format(pool, err, "%.*s.tlrseis-%016" PRIx64 ".partial", folder_length,
                             stage->target, tlrs_random_bits(seed, attempt));
        if (!stage->file.temporary) return TLRS_ENOMEM;
        const int descriptor =
            open(stage->file.temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0) {
            close(descriptor);
            return TLRS_OK;
        }
        if (errno != EEXIST) break;
    }
    return tlrs_output_refuse(stage->file.path, errno, err);
}

tlrs_status tlrs_staged_file_begin(tlrs_pool *pool, const char *path, tlrs_staged_file **file,
                                   tlrs_error *err) {
    staging *stage;
    TLRS_ALLOC(pool, stage, 1, err);
    stage->file.path = tlrs_pool_format(pool, err, "%s", path);
    if (!stage->file.path) return TLRS_ENOMEM;
    TLRS_TRY(tlrs_output_target(pool, stage->file.path, &stage->target, err));
    TLRS_TRY(create_temporary(pool, stage, err));
    stage->slot = claim_slot(stage->file.temporary);
    *file = &stage->file;
    return tlrs_pool_defer(pool, release, stage, err);
}

tlrs_status tlrs_output_write(const char *path, int descriptor, int64_t offset, const void *data,
                              int64_t bytes, tlrs_error *err) {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t put =
            pwrite(descriptor, (const char *)data + done, (size_t)(bytes - done), offset + done);
        if (put < 0 && errno == EINTR) continue;
        if (put <= 0) return tlrs_output_refuse(path, put < 0 ? errno : ENOSPC, err);
        done += put;
    }
    return TLRS_OK;
}

tlrs_status tlrs_output_sync(const char *path, int descriptor, tlrs_error *err) {
    return fdatasync(descriptor) == 0 || errno == EINVAL ? TLRS_OK
                                                         : tlrs_output_refuse(path, errno, err);
}

bool tlrs_names_file(const char *path, int descriptor) {
    struct stat named, opened;
    return stat(path, &named) == 0 && fstat(descriptor, &opened) == 0 &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

tlrs_status tlrs_staged_file_commit(tlrs_staged_file *file, tlrs_error *err) {
    const int descriptor = open(file->temporary, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) return tlrs_output_refuse(file->path, errno, err);
    const tlrs_status synced = tlrs_output_sync(file->path, descriptor, err);
    if (close(descriptor) != 0) return tlrs_output_refuse(file->path, errno, err);
    TLRS_TRY(synced);
    if (rename(file->temporary, ((staging *)file)->target) != 0)
        return tlrs_output_refuse(file->path, errno, err);
    file->committed = true;
    return TLRS_OK;
}
