#include "io/output/staged_file.h"

#include "core/context.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_OUTPUTS = 256, NAME_ATTEMPTS = 100 };

typedef struct {
    tlrs_staged_file file;
    const char *target; /* file.path, or what it links to */
    int slot;
} staging;

/* The outputs that this process is writing. Only the signal handler reads them without the lock. */
static _Atomic(const staging *) unfinished[MOST_OUTPUTS];
static pthread_mutex_t unfinished_lock = PTHREAD_MUTEX_INITIALIZER;

void tlrs_staged_files_abandon(void) {
    for (int slot = 0; slot < MOST_OUTPUTS; slot++) {
        const staging *stage = atomic_load(&unfinished[slot]);
        if (stage) unlink(stage->file.temporary);
    }
}

static tlrs_status list_as_unfinished(staging *stage, tlrs_error *err) {
    tlrs_status status = TLRS_OK;
    pthread_mutex_lock(&unfinished_lock);
    for (int slot = 0; slot < MOST_OUTPUTS; slot++) {
        const staging *other = atomic_load(&unfinished[slot]);
        if (!other)
            stage->slot = slot;
        else if (!other->file.committed && tlrs_same_file(stage->target, other->target))
            status = TLRS_FAIL(err, TLRS_EUSAGE,
                               "%s: is the same file as another output, %s; give each its own file",
                               stage->file.path, other->file.path);
    }
    if (stage->slot >= 0) atomic_store(&unfinished[stage->slot], stage);
    pthread_mutex_unlock(&unfinished_lock);
    return status;
}

static void release(void *object) {
    const staging *stage = object;
    if (!stage->file.committed) unlink(stage->file.temporary);
    pthread_mutex_lock(&unfinished_lock);
    if (stage->slot >= 0) atomic_store(&unfinished[stage->slot], NULL);
    pthread_mutex_unlock(&unfinished_lock);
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
            tlrs_output_create(stage->file.temporary, O_WRONLY | O_EXCL, stage->target);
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
    stage->slot = -1;
    *file = &stage->file;
    TLRS_TRY(tlrs_pool_defer(pool, release, stage, err));
    return list_as_unfinished(stage, err);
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

double tlrs_next_sync_time(double start) {
    static const double PAUSE_FACTOR = 9, LONGEST_PAUSE = 30;
    const double now = tlrs_seconds();
    return now + fmin(LONGEST_PAUSE, PAUSE_FACTOR * (now - start));
}

tlrs_status tlrs_output_refuse_values(const char *path, const char *dataset, tlrs_error *err) {
    return TLRS_FAIL(err, TLRS_ENUMERIC,
                     "%s: /%s would hold NaN or Inf; check the scale of the inputs", path, dataset);
}

tlrs_status tlrs_output_replace(const char *path, int descriptor, const char *finished,
                                const char *target, tlrs_error *err) {
    tlrs_output_inherit_access(descriptor, target);
    const tlrs_status synced = tlrs_output_sync(path, descriptor, err);
    if (close(descriptor) != 0) return tlrs_output_refuse(path, errno, err);
    TLRS_TRY(synced);
    return rename(finished, target) == 0 ? TLRS_OK : tlrs_output_refuse(path, errno, err);
}

tlrs_status tlrs_staged_file_commit(tlrs_staged_file *file, tlrs_error *err) {
    const int descriptor = open(file->temporary, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) return tlrs_output_refuse(file->path, errno, err);
    TLRS_TRY(tlrs_output_replace(file->path, descriptor, file->temporary, ((staging *)file)->target,
                                 err));
    file->committed = true;
    return TLRS_OK;
}
