/* Makes sure that writing the outputs destroys no input and no other output. */
#include "commands/options.h"
#include "io/hdf5/linked_files.h"
#include "io/output/checkpoint.h"
#include "io/output/target.h"

#include <string.h>
#include <unistd.h>

static bool is_input(const char *input, const char *path) {
    return strcmp(input, "-") == 0 ? tlrs_names_file(path, STDIN_FILENO)
                                   : tlrs_same_file(path, input);
}

static tlrs_status check_input(tlrs_pool *pool, const char *output, const char *text,
                               tlrs_error *err) {
    tlrs_input_name input;
    tlrs_names linked;
    TLRS_TRY(tlrs_input_name_parse(pool, text, &input, err));
    if (is_input(input.path, output))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: is both an output and an input; choose another name for the output",
                         output);
    if (access(output, F_OK) != 0) return TLRS_OK;
    TLRS_TRY(tlrs_linked_files(pool, input.path, &linked, err));
    for (int64_t i = 1; i < linked.count; i++)
        if (tlrs_same_file(output, linked.items[i]))
            return TLRS_FAIL(err, TLRS_EUSAGE,
                             "%s: is both an output and an input, since %s links to it; choose "
                             "another name for the output",
                             output, input.path);
    return TLRS_OK;
}

/* Compares a file that the option `writer` will replace with the files of all other options. */
static tlrs_status check_file(tlrs_pool *pool, const cli_options *options, int writer,
                              const char *path, tlrs_error *err) {
    for (int i = 0; i < options->count; i++) {
        const tlrs_names files = cli_option_files(&options->items[i]);
        for (int64_t k = 0; i != writer && k < files.count; k++) {
            if (options->items[i].option->kind != CLI_KIND_OUTPUT)
                TLRS_TRY(check_input(pool, path, files.items[k], err));
            else if (tlrs_same_file(path, files.items[k]))
                return TLRS_FAIL(
                    err, TLRS_EUSAGE,
                    "%s: is both an output and another output; choose another name for the output",
                    path);
        }
    }
    return TLRS_OK;
}

static tlrs_status check_output(tlrs_pool *pool, const cli_options *options, int writer,
                                tlrs_error *err) {
    const char *output = *(const char **)options->items[writer].field, *target;
    tlrs_checkpoint_files beside;
    tlrs_error ignored; /* The program reports an output that cannot be written. */
    TLRS_TRY(check_file(pool, options, writer, output, err));
    if (tlrs_output_target(pool, output, &target, &ignored) != TLRS_OK) return TLRS_OK;
    TLRS_TRY(tlrs_checkpoint_name_files(pool, target, &beside, err));
    TLRS_TRY(check_file(pool, options, writer, beside.journal, err));
    TLRS_TRY(check_file(pool, options, writer, beside.partial, err));
    return check_file(pool, options, writer, beside.earlier, err);
}

tlrs_status cli_options_check_outputs(tlrs_pool *pool, const cli_options *options,
                                      tlrs_error *err) {
    for (int i = 0; i < options->count; i++)
        if (options->items[i].option->kind == CLI_KIND_OUTPUT && options->items[i].given)
            TLRS_TRY(check_output(pool, options, i, err));
    return TLRS_OK;
}
