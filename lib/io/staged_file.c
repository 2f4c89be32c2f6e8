#include "io/staged_file.h"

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

static tlrs_status refuse(const char *path, int cause, tlrs_error *err) {
    return TLRS_FAIL(err, TLRS_EIO, "%s: cannot be written (%s); %s", path, strerror(cause),
                     cause == ENOENT ? "create its folder first"
                                     : "check the folder's permissions, free space and quota");
}

/* A link is written through. Renaming over anything but a plain file would destroy it. */
static tlrs_status find_target(tlrs_pool *pool, staging *stage, tlrs_error *err) {
    const char *path = stage->target = stage->file.path;
    struct stat existing;
    if (stat(path, &existing) != 0) return errno == ENOENT ? TLRS_OK : refuse(path, errno, err);
    if (!S_ISREG(existing.st_mode))
        return TLRS_FAIL(err, TLRS_EIO, "%s: is %s; name a plain file as the output", path,
                         S_ISDIR(existing.st_mode) ? "a folder" : "a device or a pipe");
    char *resolved = realpath(path, NULL);
    if (!resolved) return refuse(path, errno, err);
    stage->target = resolved;
    return tlrs_pool_defer(pool, free, resolved, err);
}

static tlrs_status create_temporary(tlrs_pool *pool, staging *stage, tlrs_error *err) {
    const char *slash = strrchr(stage->target, '/');
    const int folder_length = slash ? (int)(slash - stage->target) + 1 : 0;
    const uint64_t seed = tlrs_random_bits((uint64_t)(tlrs_seconds() * 1e9), (uint64_t)getpid());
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
    return refuse(stage->file.path, errno, err);
}

tlrs_status tlrs_staged_file_begin(tlrs_pool *pool, const char *path, tlrs_staged_file **file,
                                   tlrs_error *err) {
    staging *stage;
    TLRS_ALLOC(pool, stage, 1, err);
    stage->file.path = tlrs_pool_format(pool, err, "%s", path);
    if (!stage->file.path) return TLRS_ENOMEM;
    TLRS_TRY(find_target(pool, stage, err));
    TLRS_TRY(create_temporary(pool, stage, err));
    stage->slot = claim_slot(stage->file.temporary);
    *file = &stage->file;
    return tlrs_pool_defer(pool, release, stage, err);
}

/* Gives 0 or the error number. Some file systems cannot sync, which is no failure. */
static int sync_file(const char *path) {
    const int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) return errno;
    const int cause = fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
    return close(descriptor) == 0 ? cause : errno;
}

tlrs_status tlrs_staged_file_commit(tlrs_staged_file *file, tlrs_error *err) {
    const int cause = sync_file(file->temporary);
    if (cause) return refuse(file->path, cause, err);
    if (rename(file->temporary, ((staging *)file)->target) != 0)
        return refuse(file->path, errno, err);
    file->committed = true;
    return TLRS_OK;
}
