#include "io/text/text_file.h"

#include "io/size_limits.h"

#include <errno.h>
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
    for (int64_t room = 4096; stream && !ferror(stream); room *= 4) {
        if (room > TLRS_MOST_TEXT_BYTES)
            return TLRS_FAIL(err, TLRS_EDATA, "%s: is too large for a table; keep it under %d MB",
                             path, TLRS_MOST_TEXT_BYTES >> 20);
        char *larger;
        TLRS_ALLOC(pool, larger, room + 1, err);
        if (*size) memcpy(larger, *bytes, (size_t)*size);
        *bytes = larger;
        *size += (int64_t)fread(larger + *size, 1, (size_t)(room - *size), stream);
        if (feof(stream)) return TLRS_OK;
    }
    return TLRS_FAIL(err, TLRS_EIO, "%s: cannot be read (%s); check the name and permissions", path,
                     strerror(errno));
}

/* In place; gives the new size. Numbers need little beyond ASCII, so the rest becomes '?'. */
static int64_t narrow_utf16(char *text, int64_t size, bool big_endian) {
    const unsigned char *bytes = (unsigned char *)text;
    int64_t length = 0;
    for (int64_t at = 0; at + 1 < size; at += 2) {
        const int code = bytes[at + !big_endian] << 8 | bytes[at + big_endian];
        if (code == 0xfeff) continue;
        text[length++] = (char)(code < 0x80                      ? code
                                : code == 0x2212                 ? '-'
                                : code == 0xa0 || code == 0x202f ? ' '
                                                                 : '?');
    }
    text[length] = '\0';
    return length;
}

static void simplify(char *text) {
    static const struct {
        const char *found;
        char plain;
    } swaps[] = {{"\r\n", '\n'},        {"\r", '\n'},      {"\357\273\277", 0},
                 {"\342\210\222", '-'}, {"\302\240", ' '}, {"\342\200\257", ' '},
                 {"\240", ' '},         {"\32", 0}};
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
    int64_t size;
    TLRS_TRY(read_all(pool, path, text, &size, err));
    const char *start = *text;
    if (size >= 2 && (memcmp(start, "\376\377", 2) == 0 || !start[0]))
        size = narrow_utf16(*text, size, true);
    else if (size >= 2 && (memcmp(start, "\377\376", 2) == 0 || !start[1]))
        size = narrow_utf16(*text, size, false);
    if ((int64_t)strlen(*text) < size)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: is not text; save the table as plain text or CSV",
                         path);
    simplify(*text);
    return TLRS_OK;
}
