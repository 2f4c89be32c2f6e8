#include "io/plain_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_file(void *file) {
    close(((tlrs_plain_file *)file)->descriptor);
}

/* Takes the result of a call that opens a file. */
static tlrs_status adopt(tlrs_pool *pool, int descriptor, const char *path, tlrs_plain_file **file,
                         tlrs_error *err) {
    if (descriptor < 0)
        return TLRS_FAIL(err, TLRS_EIO, "%s: cannot be opened (%s); check the name and permissions",
                         path, strerror(errno));
    *file = tlrs_pool_alloc(pool, 1, sizeof **file, err);
    if (!*file) {
        close(descriptor);
        return TLRS_ENOMEM;
    }
    **file = (tlrs_plain_file){.descriptor = descriptor, .path = path};
    return tlrs_pool_defer(pool, close_file, *file, err);
}

tlrs_status tlrs_plain_file_open(tlrs_pool *pool, const char *path, tlrs_plain_file **file,
                                 tlrs_error *err) {
    struct stat about;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait */
    TLRS_TRY(adopt(pool, descriptor, path, file, err));
    if (fstat(descriptor, &about) != 0 || !S_ISREG(about.st_mode))
        return TLRS_FAIL(err, TLRS_EIO, "%s: is a folder, a pipe or a device; name a plain file",
                         path);
    (*file)->size = about.st_size;
    if (about.st_size == 0)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: is empty; copy or make it again", path);
    return TLRS_OK;
}

tlrs_status tlrs_plain_file_read(const tlrs_plain_file *file, int64_t offset, int64_t size,
                                 void *bytes, tlrs_error *err) {
    for (int64_t done = 0; done < size;) {
        const ssize_t got =
            pread(file->descriptor, (char *)bytes + done, (size_t)(size - done), offset + done);
        if (got == 0)
            return TLRS_FAIL(err, TLRS_EDATA, "%s: is cut short; copy or make it again",
                             file->path);
        if (got < 0 && errno != EINTR)
            return TLRS_FAIL(err, TLRS_EIO, "%s: cannot be read (%s); check the disk", file->path,
                             strerror(errno));
        if (got > 0) done += got;
    }
    return TLRS_OK;
}

tlrs_status tlrs_scratch_file_create(tlrs_pool *pool, const char *beside, tlrs_plain_file **file,
                                     tlrs_error *err) {
    const char *folder = getenv("TMPDIR"), *target;
    if (!folder || !*folder) folder = P_tmpdir;
    if (beside) {
        TLRS_TRY(tlrs_output_target(pool, beside, &target, err));
        const char *slash = strrchr(target, '/');
        folder = slash ? tlrs_pool_format(pool, err, "%.*s/", (int)(slash - target), target) : ".";
    }
    char *path = folder ? tlrs_pool_format(pool, err, "%s/.tlrseis-XXXXXX", folder) : NULL;
    if (!path) return TLRS_ENOMEM;
    const int descriptor = mkstemp(path);
    if (descriptor >= 0) unlink(path);
    return adopt(pool, descriptor, beside ? beside : folder, file, err);
}

tlrs_status tlrs_plain_file_stage(tlrs_pool *pool, const tlrs_staged_file *staged,
                                  tlrs_plain_file **file, tlrs_error *err) {
    return adopt(pool, open(staged->temporary, O_WRONLY | O_CLOEXEC), staged->path, file, err);
}

tlrs_status tlrs_plain_file_append(tlrs_plain_file *file, const void *bytes, int64_t size,
                                   tlrs_error *err) {
    for (int64_t done = 0; done < size;) {
        const ssize_t put =
            write(file->descriptor, (const char *)bytes + done, (size_t)(size - done));
        if (put < 0 && errno != EINTR)
            return TLRS_FAIL(err, TLRS_EIO,
                             "%s: cannot be written (%s); check the free space and quota",
                             file->path, strerror(errno));
        if (put > 0) done += put;
    }
    file->size += size;
    return TLRS_OK;
}

tlrs_status tlrs_plain_file_write(const tlrs_plain_file *file, int64_t offset, const void *bytes,
                                  int64_t size, tlrs_error *err) {
    return tlrs_output_write(file->path, file->descriptor, offset, bytes, size, err);
}

bool tlrs_is_stream(const char *path) {
    struct stat about;
    return strcmp(path, "-") == 0 || (stat(path, &about) == 0 && S_ISFIFO(about.st_mode));
}

tlrs_status tlrs_stream_spool(tlrs_pool *pool, const char *path, const char *beside,
                              tlrs_plain_file **file, tlrs_error *err) {
    const bool standard = strcmp(path, "-") == 0;
    tlrs_plain_file *stream;
    char block[1 << 16];
    TLRS_TRY(adopt(pool, standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC),
                   standard ? "standard input" : path, &stream, err));
    TLRS_TRY(tlrs_scratch_file_create(pool, beside, file, err));
    for (ssize_t got; (got = read(stream->descriptor, block, sizeof block)) != 0;) {
        if (got < 0 && errno != EINTR)
            return TLRS_FAIL(err, TLRS_EIO, "%s: cannot be read (%s); check what feeds it",
                             stream->path, strerror(errno));
        if (got > 0) TLRS_TRY(tlrs_plain_file_append(*file, block, got, err));
    }
    (*file)->path = stream->path;
    if ((*file)->size > 0) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: is empty; check what feeds it", stream->path);
}

static bool has_signature(const tlrs_plain_file *file, int64_t offset, const char *signature) {
    char found[16];
    const size_t length = strlen(signature);
    return pread(file->descriptor, found, length, offset) == (ssize_t)length &&
           memcmp(found, signature, length) == 0;
}

tlrs_format tlrs_plain_file_format(const tlrs_plain_file *file) {
    static const struct {
        const char *signature;
        tlrs_format format;
    } known[] = {{"MATLAB 5.0 MAT", TLRS_FORMAT_MAT5},
                 {"\223NUMPY", TLRS_FORMAT_NPY},
                 {"PK\3\4", TLRS_FORMAT_ZIP},
                 {"\37\213\10", TLRS_FORMAT_PACKED},
                 {"\3757zXZ", TLRS_FORMAT_PACKED},
                 {"BZh91AY", TLRS_FORMAT_PACKED},
                 {"\50\265\57\375", TLRS_FORMAT_PACKED},
                 {"CDF\1", TLRS_FORMAT_NETCDF3},
                 {"CDF\2", TLRS_FORMAT_NETCDF3},
                 {"CDF\5", TLRS_FORMAT_NETCDF3}};
    /* HDF5 may follow a user block of 512 bytes or a larger power of two. */
    for (int64_t offset = 0; offset < file->size && offset <= 1 << 20;
         offset = offset ? 2 * offset : 512)
        if (has_signature(file, offset, "\211HDF\r\n\32\n")) return TLRS_FORMAT_HDF5;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (has_signature(file, 0, known[i].signature)) return known[i].format;
    return TLRS_FORMAT_UNKNOWN;
}

const char *tlrs_format_name(tlrs_format format) {
    static const char *const names[] = {[TLRS_FORMAT_UNKNOWN] = "a file of another kind",
                                        [TLRS_FORMAT_HDF5] = "an HDF5 file",
                                        [TLRS_FORMAT_MAT5] = "a MAT 5 file",
                                        [TLRS_FORMAT_NPY] = "a NumPy .npy file",
                                        [TLRS_FORMAT_ZIP] = "a zip or .npz archive",
                                        [TLRS_FORMAT_NETCDF3] = "a classic netCDF file",
                                        [TLRS_FORMAT_PACKED] = "a compressed file"};
    return names[format];
}

tlrs_status tlrs_format_of(const char *path, tlrs_format *format, tlrs_error *err) {
    tlrs_pool scratch = {0};
    tlrs_plain_file *file;
    const tlrs_status status = tlrs_plain_file_open(&scratch, path, &file, err);
    if (status == TLRS_OK) *format = tlrs_plain_file_format(file);
    return tlrs_pool_finish(&scratch, status);
}
