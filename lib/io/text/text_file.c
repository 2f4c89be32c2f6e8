#include "io/text/text_file.h"

#include "io/size_limits.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static void close_stream(void *stream) {
    fclose(stream);
}

static tlrs_status read_all(tlrs_pool *pool, const char *path, char **bytes, int64_t *size,
                            tlrs_error *err) {
    FILE *stream = fopen(path, "rb");
    if (stream) TLRS_TRY(tlrs_pool_defer(pool, close_stream, stream, err));
    *size = 0;
    for (int64_t capacity = 4096; stream && !ferror(stream); capacity *= 4) {
        if (capacity > TLRS_MOST_TEXT_BYTES)
            return TLRS_FAIL(err, TLRS_EDATA, "%s: is too large for a table; keep it under %d MB",
                             path, TLRS_MOST_TEXT_BYTES >> 20);
        char *larger;
        TLRS_ALLOC(pool, larger, capacity + 1, err);
        if (*size) memcpy(larger, *bytes, (size_t)*size);
        *bytes = larger;
        *size += (int64_t)fread(larger + *size, 1, (size_t)(capacity - *size), stream);
        if (feof(stream)) return TLRS_OK;
    }
    return TLRS_FAIL(err, TLRS_EIO, "%s: cannot be read (%s); check the name and permissions", path,
                     strerror(errno));
}

/* Fills `text`, which is zeroed and twice as long as the bytes. False if the bytes are not text in
 * that encoding. A character that the end of the file cuts short is dropped. */
static bool decode(const char *encoding, char *bytes, size_t size, char *text) {
    char *end = text;
    size_t unused = 2 * size;
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) return false;
    const bool valid = iconv(converter, &bytes, &size, &end, &unused) == 0 || errno == EINVAL;
    iconv_close(converter);
    return valid && text + strlen(text) == end;
}

static void simplify(char *text) {
    static const struct {
        const char *found;
        char plain;
    } swaps[] = {{"\r\n", '\n'},        {"\r", '\n'},          {"\357\273\277", 0},
                 {"\342\210\222", '-'}, {"\302\240", ' '},     {"\342\200\257", ' '},
                 {"\342\200\220", '-'}, {"\342\200\221", '-'}, {"\342\200\222", '-'},
                 {"\342\200\223", '-'}, {"\302\226", '-'},     {"\32", 0}};
    const size_t swap_count = sizeof swaps / sizeof *swaps;
    char *out = text;
    while (*text) {
        size_t i = *text >= ' ' && *text <= '~' ? swap_count : 0;
        while (i < swap_count && strncmp(text, swaps[i].found, strlen(swaps[i].found)) != 0) i++;
        if (i == swap_count) {
            *out++ = *text++;
            continue;
        }
        text += strlen(swaps[i].found);
        if (swaps[i].plain) *out++ = swaps[i].plain;
    }
    *out = '\0';
}

tlrs_status tlrs_text_read(tlrs_pool *pool, const char *path, char **text, tlrs_error *err) {
    char *bytes;
    int64_t size;
    TLRS_TRY(read_all(pool, path, &bytes, &size, err));
    TLRS_ALLOC(pool, *text, 2 * size + 1, err);
    /* In UTF-16 a table begins with a mark of byte order, or with a character that has a 0 byte. */
    const char *encoding = size < 2                                         ? "UTF-8"
                           : !bytes[0] || memcmp(bytes, "\376\377", 2) == 0 ? "UTF-16BE"
                           : !bytes[1] || memcmp(bytes, "\377\376", 2) == 0 ? "UTF-16LE"
                                                                            : "UTF-8";
    if (!decode(encoding, bytes, (size_t)size, *text) &&
        !decode("ISO-8859-1", bytes, (size_t)size, *text))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: is not text; save the table as plain text or CSV",
                         path);
    simplify(*text);
    return TLRS_OK;
}
