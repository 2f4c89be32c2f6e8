#include "io/arrays/mat5_elements.h"

#include "io/number_format.h"

#include <zlib.h>

enum { HEADER_BYTES = 128, TAG_BYTES = 8, COMPRESSED_TYPE = 15, BLOCK_BYTES = 1 << 16 };

tlrs_status tlrs_mat5_refuse(const char *path, tlrs_error *err) {
    return TLRS_FAIL(err, TLRS_EDATA, "%s: is damaged or cut short; copy or save it again", path);
}

/* Counts all elements, and keeps the first `capacity` of them. */
static tlrs_status walk(const tlrs_plain_file *file, tlrs_mat5_element *elements, int64_t capacity,
                        int64_t *count, tlrs_error *err) {
    char tag[TAG_BYTES];
    int64_t at = HEADER_BYTES;
    TLRS_TRY(tlrs_plain_file_read(file, HEADER_BYTES - 2, 2, tag, err));
    const bool big_endian = tag[0] == 'M';
    for (*count = 0; at < file->size; ++*count) {
        TLRS_TRY(tlrs_plain_file_read(file, at, TAG_BYTES, tag, err));
        const tlrs_mat5_element element = {
            {at + TAG_BYTES, (int64_t)tlrs_load_unsigned(tag + 4, 4, big_endian)},
            tlrs_load_unsigned(tag, 4, big_endian) == COMPRESSED_TYPE};
        /* No variable is empty. This is how a stretch of zeros from a failed copy reads. */
        if (element.body.count == 0) return tlrs_mat5_refuse(file->path, err);
        if (*count < capacity) elements[*count] = element;
        at = element.body.first + element.body.count;
    }
    return at == file->size ? TLRS_OK : tlrs_mat5_refuse(file->path, err);
}

tlrs_status tlrs_mat5_elements(tlrs_pool *pool, const tlrs_plain_file *file,
                               tlrs_mat5_element **elements, int64_t *count, tlrs_error *err) {
    int64_t again;
    TLRS_TRY(walk(file, NULL, 0, count, err));
    TLRS_ALLOC(pool, *elements, *count, err);
    TLRS_TRY(walk(file, *elements, *count, &again, err));
    return again == *count ? TLRS_OK : tlrs_mat5_refuse(file->path, err);
}

bool tlrs_mat5_is_intact(const tlrs_plain_file *file, tlrs_mat5_element element) {
    unsigned char in[BLOCK_BYTES], out[BLOCK_BYTES];
    z_stream stream = {0};
    tlrs_error ignored;
    if (!element.compressed) return true;
    int result = inflateInit(&stream);
    for (int64_t done = 0; result == Z_OK;) {
        if (stream.avail_in == 0) {
            stream.next_in = in;
            stream.avail_in = (uInt)tlrs_min(BLOCK_BYTES, element.body.count - done);
            if (tlrs_plain_file_read(file, element.body.first + done, stream.avail_in, in,
                                     &ignored) != TLRS_OK)
                break;
            done += stream.avail_in;
        }
        stream.next_out = out;
        stream.avail_out = BLOCK_BYTES;
        result = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return result == Z_STREAM_END;
}
