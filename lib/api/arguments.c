/* Turns the arguments of a call into the options of a command. */
#include "api/tlr.h"
#include "backend/caller_gpu.h"
#include "io/arrays/memory_file.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { MOST_LISTED = 1 << 20, NUMBER_LENGTH = 26 };

/* An argument's name may go on with a slash and a dataset. */
static bool names_option(const char *name, const cli_option *option) {
    const char *own = option->name ? option->name : option->value_name;
    while (*own && (*name == '_' ? '-' : *name) == tolower((unsigned char)*own)) name++, own++;
    return !*own && (!*name || *name == '/');
}

struct cli_bound *tlrs_option_find(cli_options *options, const char *name) {
    for (int i = 0; options && i < options->count; i++)
        if (names_option(name, options->items[i].option)) return &options->items[i];
    return NULL;
}

static bool is_input(const cli_option *option) {
    return option->kind == CLI_KIND_INPUT || option->kind == CLI_KIND_INPUTS;
}

static double number_at(const tlrs_array *array, int64_t i) {
    return array->element == TLRS_FLOAT32 ? ((const float *)array->values)[i]
                                          : ((const double *)array->values)[i];
}

/* Numbers for an option that takes text are that text, with commas between them. */
static tlrs_status set_list(tlrs_pool *pool, struct cli_bound *bound, const tlrs_argument *given,
                            tlrs_error *err) {
    const tlrs_array *array = given->array;
    const int64_t count = array->rank == 1 ? array->shape[0] : array->rank == 0;
    if (!array->values || array->on_device || (unsigned)array->element > TLRS_FLOAT64 ||
        count < 1 || count > MOST_LISTED)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: cannot be this array; give %s", given->name,
                         *bound->option->value_name ? bound->option->value_name : "true or false");
    char *text;
    TLRS_ALLOC(pool, text, NUMBER_LENGTH * count, err);
    for (int64_t i = 0, length = 0; i < count; i++)
        length += sprintf(text + length, "%s%.17g", i ? "," : "", number_at(array, i));
    return cli_option_set(bound, text, err);
}

static tlrs_status read_one(tlrs_pool *pool, struct cli_bound *bound, const tlrs_argument *given,
                            tlrs_error *err) {
    const bool is_dataset = strchr(given->name, '/');
    if ((given->text != NULL) + (given->array != NULL) + (given->kernel != NULL) != 1)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: needs one of a text, an array and a kernel",
                         given->name);
    if ((is_dataset && !given->array) ||
        (!is_input(bound->option) && (is_dataset || given->kernel)))
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: cannot take this kind of value; see its help: %s",
                         given->name, bound->option->help);
    if (given->text) return cli_option_set(bound, given->text, err);
    return is_input(bound->option) ? TLRS_OK : set_list(pool, bound, given, err);
}

static tlrs_status refuse_name(tlrs_pool *pool, const char *name, const cli_options *options,
                               tlrs_error *err) {
    const char *known = "";
    for (int i = 1; known && i < options->count; i++)
        known = tlrs_pool_format(pool, err, "%s%s%s", known, i > 1 ? ", " : "",
                                 cli_option_label(options->items[i].option).text);
    return TLRS_FAIL(err, TLRS_EUSAGE, "%s: is no option of this call; it has %s", name,
                     known ? known : "others");
}

tlrs_status tlrs_arguments_read(tlrs_pool *pool, const tlrs_argument *arguments,
                                cli_options *options, cli_options *others, tlrs_error *err) {
    int count = 0;
    while (arguments && arguments[count].name) count++;
    TLRS_TRY(cli_options_preset(pool, options, count + 1, err));
    for (int i = 0; i < count; i++) {
        struct cli_bound *bound = tlrs_option_find(options, arguments[i].name);
        if (bound)
            TLRS_TRY(read_one(pool, bound, &arguments[i], err));
        else if (!tlrs_option_find(others, arguments[i].name))
            return refuse_name(pool, arguments[i].name,
                               others && others->count > options->count ? others : options, err);
    }
    return TLRS_OK;
}

/* A memory file is called as its option is, in angle brackets. */
static tlrs_status add_file(tlrs_pool *pool, struct cli_bound *bound, tlrs_memory_file **file,
                            tlrs_error *err) {
    const cli_option *option = bound->option;
    const tlrs_spelled label = cli_option_label(option);
    if (bound->given) return TLRS_FAIL(err, TLRS_EUSAGE, "%s is given twice; keep one", label.text);
    char *path = tlrs_pool_format(pool, err, "<%s>", label.text);
    if (!path) return TLRS_ENOMEM;
    for (char *letter = path; *letter; letter++) *letter = (char)tolower((unsigned char)*letter);
    TLRS_ALLOC(pool, *file, 1, err);
    (*file)->path = path;
    TLRS_TRY(tlrs_memory_file_add(pool, *file, err));
    return cli_option_set(bound, path, err);
}

tlrs_status tlrs_option_lend_kernel(tlrs_pool *pool, struct cli_bound *bound,
                                    const tlrs_kernel *kernel, tlrs_error *err) {
    tlrs_memory_file *file;
    TLRS_TRY(add_file(pool, bound, &file, err));
    file->kind = TLRS_FILE_KERNEL;
    file->kernel = kernel;
    return TLRS_OK;
}

static int64_t entry_bytes(const tlrs_array *array) {
    return tlrs_array_size(array, 1) * tlrs_array_value_bytes(array);
}

static int fetch_entry(void *state, int64_t index, void *entry) {
    const tlrs_array *array = state;
    return tlrs_gpu_fetch(entry, (const char *)array->values + index * entry_bytes(array),
                          entry_bytes(array));
}

static tlrs_status copy_to_host(tlrs_pool *pool, const char *name, tlrs_array *array,
                                tlrs_error *err) {
    const int64_t count = array->rank ? array->shape[0] : 1, bytes = entry_bytes(array);
    char *values;
    TLRS_RESERVE(pool, values, count * bytes, err);
    int failed = array->on_device && tlrs_gpu_fetch(values, array->values, count * bytes);
    for (int64_t i = 0; !array->on_device && !failed && i < count; i++)
        failed = array->read(array->state, i, values + i * bytes);
    if (failed) return TLRS_FAIL(err, TLRS_EIO, "%s: could not be read; check its source", name);
    array->values = values;
    array->on_device = 0;
    array->read = NULL;
    return TLRS_OK;
}

static tlrs_status add_dataset(tlrs_memory_file *file, const tlrs_argument *given,
                               tlrs_error *err) {
    const tlrs_array *array = given->array;
    const char *slash = strchr(given->name, '/'), *name = slash ? slash + 1
                                                          : !tlrs_array_is_complex(array) ? "data"
                                                          : array->rank == 1 ? "source_filter"
                                                                             : "slices";
    if (tlrs_memory_file_array(file, name) || file->count == TLRS_MOST_MEMORY_ARRAYS / 2)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: is given twice, or is one dataset too many",
                         given->name);
    file->names[file->count] = name;
    tlrs_array *kept = &file->arrays[file->count++];
    *kept = *array;
    if (array->values) kept->read = array->on_device ? fetch_entry : NULL;
    if (array->values) kept->state = kept;
    return TLRS_OK;
}

/* Only gathers and slices are large, and stay where they are. */
static tlrs_status lend_arrays(tlrs_pool *pool, tlrs_tlr *self, const tlrs_argument *arguments,
                               cli_options *options, struct cli_bound *bound, bool uses_gpu,
                               tlrs_error *err) {
    tlrs_memory_file *file = NULL;
    for (const tlrs_argument *given = arguments; given->name; given++) {
        if (!given->array || !names_option(given->name, bound->option)) continue;
        if (!file) TLRS_TRY(add_file(pool, bound, &file, err));
        TLRS_TRY(tlrs_call_accept(self, given->name, given->array, uses_gpu, err));
        TLRS_TRY(add_dataset(file, given, err));
    }
    if (!file) return TLRS_OK;
    TLRS_TRY(tlrs_datasets_complete(pool, self, options, bound->option->name, file, err));
    for (int i = 0; i < file->count; i++) {
        const char *large = file->kind == TLRS_FILE_GATHERS ? "data" : "slices";
        if (file->arrays[i].read &&
            (file->arrays[i].rank < 3 || strcmp(file->names[i], large) != 0))
            TLRS_TRY(copy_to_host(pool, file->names[i], &file->arrays[i], err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_arguments_lend(tlrs_pool *pool, tlrs_tlr *self, const tlrs_argument *arguments,
                                cli_options *options, bool uses_gpu, tlrs_error *err) {
    if (!arguments) return TLRS_OK;
    for (const tlrs_argument *given = arguments; given->name; given++) {
        struct cli_bound *bound = tlrs_option_find(options, given->name);
        tlrs_kernel *other;
        if (!given->kernel || !bound) continue;
        TLRS_ALLOC(pool, other, 1, err);
        *other = given->kernel->kernel;
        other->kept = NULL;
        TLRS_TRY(tlrs_option_lend_kernel(pool, bound, other, err));
    }
    for (int i = 0; i < options->count; i++)
        if (is_input(options->items[i].option))
            TLRS_TRY(
                lend_arrays(pool, self, arguments, options, &options->items[i], uses_gpu, err));
    return TLRS_OK;
}
