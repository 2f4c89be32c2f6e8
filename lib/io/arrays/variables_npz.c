/* NumPy's .npz: a zip archive of .npy files, each of which is unpacked into memory when opened. */
#include "io/arrays/variables.h"

#include <string.h>
#include <zip.h>

static const char ENDING[] = ".npy";

typedef struct {
    zip_t *zip;
    int64_t file_size;
    zip_stat_t *members; /* in the order of the names */
} archive;

static tlrs_status refuse(const char *path, tlrs_error *err) {
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: is damaged, cut short or above 2 GB; save it again, large arrays as .npy",
                     path);
}

/* libzip compares the checksum only when a read meets the member's end. */
static bool unpack(zip_t *zip, const zip_stat_t *member, char *bytes) {
    char beyond;
    zip_file_t *stream = zip_fopen_index(zip, member->index, 0);
    if (!stream) return false;
    const bool whole = zip_fread(stream, bytes, member->size) == (zip_int64_t)member->size &&
                       zip_fread(stream, &beyond, 1) == 0;
    return zip_fclose(stream) == 0 && whole;
}

static tlrs_status open_member(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                               tlrs_variable *variable, tlrs_error *err) {
    const archive *npz = file->state;
    const zip_stat_t *member = npz->members;
    char *bytes;
    while (file->names.items[member - npz->members] != name) member++;
    if (member->size > (uint64_t)tlrs_min(INT32_MAX, TLRS_MOST_INFLATION * npz->file_size))
        return refuse(file->path, err);
    const int64_t size = (int64_t)member->size;
    TLRS_ALLOC(pool, bytes, size, err);
    if (!unpack(npz->zip, member, bytes)) return refuse(file->path, err);
    return tlrs_npy_open(pool, (tlrs_packed_values){.memory = bytes}, size, variable, err);
}

static void close_archive(void *zip) {
    zip_discard(zip);
}

tlrs_status tlrs_npz_variables(tlrs_pool *pool, tlrs_variables *file, tlrs_error *err) {
    tlrs_names *names = &file->names;
    tlrs_plain_file *plain;
    archive *npz;
    TLRS_ALLOC(pool, npz, 1, err);
    TLRS_TRY(tlrs_plain_file_open(pool, file->path, &plain, err));
    *npz = (archive){.zip = zip_open(file->path, ZIP_RDONLY, NULL), .file_size = plain->size};
    if (!npz->zip) return refuse(file->path, err);
    TLRS_TRY(tlrs_pool_defer(pool, close_archive, npz->zip, err));
    const int64_t count = zip_get_num_entries(npz->zip, 0);
    TLRS_ALLOC(pool, npz->members, count, err);
    TLRS_ALLOC(pool, names->items, count, err);
    for (int64_t i = 0; i < count; i++) {
        zip_stat_t *member = &npz->members[names->count];
        if (zip_stat_index(npz->zip, (zip_uint64_t)i, ZIP_FL_ENC_RAW, member) != 0)
            return refuse(file->path, err);
        const int length = (int)strlen(member->name) - (int)strlen(ENDING);
        if (length <= 0 || strcmp(member->name + length, ENDING) != 0) continue;
        names->items[names->count] = tlrs_pool_format(pool, err, "%.*s", length, member->name);
        if (!names->items[names->count++]) return TLRS_ENOMEM;
    }
    if (names->count == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: is a zip archive without NumPy arrays; unpack it, or save a "
                         "spreadsheet as CSV",
                         file->path);
    file->open = open_member;
    file->state = npz;
    return TLRS_OK;
}
