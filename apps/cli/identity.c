/* What a result depends on, so that --resume can tell the same job from another. */
#include "core/checksum.h"
#include "io/hdf5/linked_files.h"
#include "io/plain_file.h"
#include "options.h"

#include <string.h>
#include <sys/stat.h>

/* Inputs are known by their content up to this many bytes in all, and then by size and date. */
enum { MOST_BYTES_READ = 64 << 20, PIECE = 1 << 20 };

typedef struct {
    tlrs_pool *pool;
    char *buffer; /* If it is NULL, files count by their names and sizes alone. */
    int64_t bytes_read;
    uint32_t sum;
    bool has_stream;
} digest;

static void add(digest *so_far, const void *data, int64_t bytes) {
    so_far->sum = tlrs_checksum(so_far->sum, data, bytes);
}

static void add_text(digest *so_far, const char *text) {
    add(so_far, text, (int64_t)strlen(text) + 1);
}

static tlrs_status add_content(tlrs_pool *scratch, digest *so_far, const char *path,
                               tlrs_error *err) {
    tlrs_plain_file *file;
    TLRS_TRY(tlrs_plain_file_open(scratch, path, &file, err));
    for (int64_t at = 0; at < file->size; at += PIECE) {
        const int64_t bytes = tlrs_min(PIECE, file->size - at);
        TLRS_TRY(tlrs_plain_file_read(file, at, bytes, so_far->buffer, err));
        add(so_far, so_far->buffer, bytes);
    }
    so_far->bytes_read += file->size;
    return TLRS_OK;
}

static tlrs_status add_version(digest *so_far, const char *path, tlrs_error *err) {
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode) || about.st_size == 0) return TLRS_OK;
    if (so_far->bytes_read + about.st_size > MOST_BYTES_READ) {
        add(so_far, &about.st_mtim, sizeof about.st_mtim);
        return TLRS_OK;
    }
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, add_content(&scratch, so_far, path, err));
}

/* Any text may name a file, as in --velocity M/S|MODEL. Its folder does not count,
 * but its name does, since that may hold a frequency's number. */
static tlrs_status add_value(digest *so_far, const char *text, tlrs_error *err) {
    tlrs_input_name name;
    struct stat about;
    TLRS_TRY(tlrs_input_name_parse(so_far->pool, text, &name, err));
    const bool exists = stat(name.path, &about) == 0;
    if (strcmp(text, "-") == 0 || (exists && !S_ISREG(about.st_mode) && !S_ISDIR(about.st_mode)))
        so_far->has_stream = true;
    if (!exists || !S_ISREG(about.st_mode) || about.st_size == 0) {
        add_text(so_far, text);
        return TLRS_OK;
    }
    add_text(so_far, strrchr(name.path, '/') ? strrchr(name.path, '/') + 1 : name.path);
    add_text(so_far, name.dataset ? name.dataset : "");
    add(so_far, &about.st_size, sizeof about.st_size);
    if (!so_far->buffer) return TLRS_OK;
    tlrs_names files;
    TLRS_TRY(tlrs_linked_files(so_far->pool, name.path, &files, err));
    for (int64_t i = 0; i < files.count; i++) TLRS_TRY(add_version(so_far, files.items[i], err));
    return TLRS_OK;
}

static tlrs_status add_option(digest *so_far, const struct cli_bound *bound, tlrs_error *err) {
    static const int64_t sizes[CLI_KIND_OUTPUT] = {
        [CLI_KIND_FLAG] = sizeof(bool),     [CLI_KIND_INTEGER] = sizeof(int64_t),
        [CLI_KIND_NUMBER] = sizeof(double), [CLI_KIND_SIZE] = sizeof(int64_t),
        [CLI_KIND_CHOICE] = sizeof(int),    [CLI_KIND_PART] = sizeof(cli_part)};
    const cli_kind kind = bound->option->kind;
    add(so_far, bound->field, sizes[kind]);
    if (sizes[kind] > 0) return TLRS_OK;
    const tlrs_names texts = kind == CLI_KIND_INPUTS
                                 ? *(tlrs_names *)bound->field
                                 : (tlrs_names){*(const char **)bound->field != NULL, bound->field};
    for (int64_t i = 0; i < texts.count; i++) TLRS_TRY(add_value(so_far, texts.items[i], err));
    return TLRS_OK;
}

static bool shapes_result(const cli_option *option) {
    return !option->incidental && option->kind != CLI_KIND_OUTPUT;
}

tlrs_status cli_options_checksum(tlrs_pool *pool, const cli_options *options, uint32_t *sum,
                                 tlrs_error *err) {
    digest so_far = {.pool = pool};
    for (int i = 0; i < options->count; i++)
        if (shapes_result(options->items[i].option))
            TLRS_TRY(add_option(&so_far, &options->items[i], err));
    *sum = so_far.sum;
    return TLRS_OK;
}

tlrs_status cli_options_identify(tlrs_pool *pool, const char *program, const cli_options *options,
                                 const char **identity, tlrs_error *err) {
    digest so_far = {.pool = pool};
    TLRS_ALLOC(pool, so_far.buffer, PIECE, err);
    *identity = tlrs_pool_format(pool, err, "program=%s version=%s", program, tlrs_version());
    for (int i = 0; i < options->count && *identity; i++) {
        const cli_option *option = options->items[i].option;
        if (!shapes_result(option) || (option->if_given && !options->items[i].given)) continue;
        so_far.sum = 0;
        TLRS_TRY(add_option(&so_far, &options->items[i], err));
        *identity = tlrs_pool_format(pool, err, "%s %s%s=%08x", *identity, option->name ? "--" : "",
                                     option->name ? option->name : "input", so_far.sum);
    }
    if (!*identity) return TLRS_ENOMEM;
    if (so_far.has_stream) *identity = NULL;
    return TLRS_OK;
}
