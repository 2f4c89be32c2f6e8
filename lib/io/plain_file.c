#include "io/plain_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_file(void *file) {
    close(((tlrs_plain_file *)file)->descriptor);
}

tlrs_status tlrs_plain_file_open(tlrs_pool *pool, const char *path, tlrs_plain_file **file,
                                 tlrs_error *err) {
    struct stat about;
    TLRS_ALLOC(pool, *file, 1, err);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait */
    if (descriptor < 0)
        return TLRS_FAIL(err, TLRS_EIO, "%s: cannot be opened (%s); check the name and permissions",
                         path, strerror(errno));
    **file = (tlrs_plain_file){.descriptor = descriptor, .path = path};
    TLRS_TRY(tlrs_pool_defer(pool, close_file, *file, err));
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
    } known[] = {{"MATLAB 5.0 MAT", TLRS_FORMAT_MAT5},  {"\223NUMPY", TLRS_FORMAT_NPY},
                 {"PK\3\4", TLRS_FORMAT_ZIP},           {"\37\213\10", TLRS_FORMAT_PACKED},
                 {"\3757zXZ", TLRS_FORMAT_PACKED},      {"BZh91AY", TLRS_FORMAT_PACKED},
                 {"\50\265\57\375", TLRS_FORMAT_PACKED}};
    /* HDF5 may follow a user block of 512 bytes or a larger power of two. */
    for (int64_t offset = 0; offset < file->size && offset <= 1 << 20;
         offset = offset ? 2 * offset : 512)
        if (has_signature(file, offset, "\211HDF\r\n\32\n")) return TLRS_FORMAT_HDF5;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (has_signature(file, 0, known[i].signature)) return known[i].format;
    return TLRS_FORMAT_UNKNOWN;
}

const char *tlrs_format_name(tlrs_format format) {
    static const char *const names[] = {
        [TLRS_FORMAT_UNKNOWN] = "of another kind",   [TLRS_FORMAT_HDF5] = "an HDF5 file",
        [TLRS_FORMAT_MAT5] = "a MAT 5 file",         [TLRS_FORMAT_NPY] = "a NumPy .npy file",
        [TLRS_FORMAT_ZIP] = "a zip or .npz archive", [TLRS_FORMAT_PACKED] = "a compressed file"};
    return names[format];
}

tlrs_status tlrs_format_of(const char *path, tlrs_format *format, tlrs_error *err) {
    tlrs_pool scratch = {0};
    tlrs_plain_file *file;
    const tlrs_status status = tlrs_plain_file_open(&scratch, path, &file, err);
    if (status == TLRS_OK) *format = tlrs_plain_file_format(file);
    return tlrs_pool_finish(&scratch, status);
}
