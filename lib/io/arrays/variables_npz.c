/* NumPy's .npz: a zip archive of .npy files, each of which is unpacked into memory when opened. */
#include "io/arrays/variables.h"

#include <string.h>
#include <zlib.h>

enum { END_BYTES = 22, ENTRY_BYTES = 46, LOCAL_BYTES = 30, LONGEST_COMMENT = 65535 };
enum { STORED = 0, DEFLATED = 8 };

typedef struct {
    int64_t method, checksum, packed_size, size, offset;
} member;

typedef struct {
    tlrs_plain_file *plain;
    member *members; /* in the order of the names */
} archive;

static int64_t field(const char *record, int offset, int bytes) {
    return (int64_t)tlrs_load_unsigned(record + offset, bytes, false);
}

static tlrs_status refuse(const char *path, tlrs_error *err) {
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: is damaged, cut short or above 2 GB; save it again, large arrays as .npy",
                     path);
}

static bool inflate_member(const member *entry, unsigned char *packed, unsigned char *bytes) {
    z_stream stream = {.next_in = packed,
                       .avail_in = (uInt)entry->packed_size,
                       .next_out = bytes,
                       .avail_out = (uInt)entry->size};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return false;
    const bool whole = inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
    inflateEnd(&stream);
    return whole;
}

static tlrs_status unpack(tlrs_pool *pool, const tlrs_plain_file *plain, const member *entry,
                          unsigned char **bytes, tlrs_error *err) {
    char local[LOCAL_BYTES];
    const bool plausible = entry->method == DEFLATED
                               ? entry->size <= TLRS_MOST_INFLATION * entry->packed_size
                               : entry->method == STORED && entry->size == entry->packed_size;
    if (!plausible || entry->size > INT32_MAX || entry->offset + entry->packed_size > plain->size)
        return refuse(plain->path, err);
    TLRS_TRY(tlrs_plain_file_read(plain, entry->offset, LOCAL_BYTES, local, err));
    const int64_t start = entry->offset + LOCAL_BYTES + field(local, 26, 2) + field(local, 28, 2);
    TLRS_ALLOC(pool, *bytes, entry->packed_size, err);
    TLRS_TRY(tlrs_plain_file_read(plain, start, entry->packed_size, *bytes, err));
    if (entry->method == DEFLATED) {
        unsigned char *packed = *bytes;
        TLRS_ALLOC(pool, *bytes, entry->size, err);
        if (!inflate_member(entry, packed, *bytes)) return refuse(plain->path, err);
    }
    return (int64_t)crc32(0, *bytes, (uInt)entry->size) == entry->checksum
               ? TLRS_OK
               : refuse(plain->path, err);
}

static tlrs_status open_member(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                               tlrs_variable *variable, tlrs_error *err) {
    const archive *zip = file->state;
    const member *entry = zip->members;
    unsigned char *bytes;
    while (file->names.items[entry - zip->members] != name) entry++;
    TLRS_TRY(unpack(pool, zip->plain, entry, &bytes, err));
    return tlrs_npy_open(pool, (tlrs_packed_values){.memory = (char *)bytes}, entry->size, variable,
                         err);
}

/* The record at the end of the archive tells where its directory lies. */
static tlrs_status read_directory(tlrs_pool *pool, const tlrs_plain_file *plain, char **directory,
                                  int64_t *size, tlrs_error *err) {
    const int64_t length = tlrs_min(plain->size, END_BYTES + LONGEST_COMMENT);
    char *tail;
    TLRS_ALLOC(pool, tail, length, err);
    TLRS_TRY(tlrs_plain_file_read(plain, plain->size - length, length, tail, err));
    int64_t at = length - END_BYTES;
    while (at >= 0 && memcmp(tail + at, "PK\5\6", 4) != 0) at--;
    if (at < 0) return refuse(plain->path, err);
    const int64_t offset = field(tail + at, 16, 4);
    *size = field(tail + at, 12, 4);
    if (offset + *size > plain->size) return refuse(plain->path, err);
    TLRS_ALLOC(pool, *directory, *size, err);
    return tlrs_plain_file_read(plain, offset, *size, *directory, err);
}

tlrs_status tlrs_npz_variables(tlrs_pool *pool, tlrs_variables *file, tlrs_error *err) {
    tlrs_names *names = &file->names;
    archive *zip;
    char *directory;
    int64_t size;
    TLRS_ALLOC(pool, zip, 1, err);
    TLRS_TRY(tlrs_plain_file_open(pool, file->path, &zip->plain, err));
    TLRS_TRY(read_directory(pool, zip->plain, &directory, &size, err));
    TLRS_ALLOC(pool, zip->members, size / ENTRY_BYTES, err);
    TLRS_ALLOC(pool, names->items, size / ENTRY_BYTES, err);
    for (int64_t at = 0; at + ENTRY_BYTES <= size;) {
        const char *entry = directory + at, *name = entry + ENTRY_BYTES;
        const int length = (int)field(entry, 28, 2);
        at += ENTRY_BYTES + length + field(entry, 30, 2) + field(entry, 32, 2);
        if (at > size || memcmp(entry, "PK\1\2", 4) != 0) return refuse(file->path, err);
        if (length <= 4 || memcmp(name + length - 4, ".npy", 4) != 0) continue;
        zip->members[names->count] =
            (member){field(entry, 10, 2), field(entry, 16, 4), field(entry, 20, 4),
                     field(entry, 24, 4), field(entry, 42, 4)};
        names->items[names->count] = tlrs_pool_format(pool, err, "%.*s", length - 4, name);
        if (!names->items[names->count++]) return TLRS_ENOMEM;
    }
    if (names->count == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: is a zip archive without NumPy arrays; unpack it, or save a "
                         "spreadsheet as CSV",
                         file->path);
    file->open = open_member;
    file->state = zip;
    return TLRS_OK;
}
