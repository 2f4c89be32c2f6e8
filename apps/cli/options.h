/* Command lines, read and explained by option tables. */
#ifndef TLRS_APPS_OPTIONS_H
#define TLRS_APPS_OPTIONS_H

#include "cli.h"

enum { CLI_MOST_OPTIONS = 96 };

/* Tables flattened and bound to the structs that they fill. */
typedef struct {
    int count;
    struct cli_bound {
        const cli_option *option;
        void *field;
        bool given;
    } items[CLI_MOST_OPTIONS];
} cli_options;

void cli_options_bind(cli_options *options, const cli_option *table, void *arguments);

/* Fills the bound fields; anything wrong is TLRS_EUSAGE. */
tlrs_status cli_options_parse(tlrs_pool *pool, cli_options *options, int argc, char **argv,
                              tlrs_error *err);

/* The files that were given for an input or an output option, and none for any other option. */
tlrs_names cli_option_files(const struct cli_bound *bound);

/* Refuses an output that is also an input, or another output, under whatever name. That includes
 * standard input, the files behind an HDF5 input, and the files that hold an output's progress. */
tlrs_status cli_options_check_outputs(tlrs_pool *pool, const cli_options *options, tlrs_error *err);

/* The identity of a checkpoint: a word for each option that shapes the result, inputs included.
 * NULL if an input is a pipe, which cannot be known again. */
tlrs_status cli_options_identify(tlrs_pool *pool, const char *program, const cli_options *options,
                                 const char **identity, tlrs_error *err);

/* A checksum of the same options, in which an input counts by its size and its name without the
 * folder. It is equal on all ranks of one job, even if each reads its own copy of the inputs. */
tlrs_status cli_options_checksum(tlrs_pool *pool, const cli_options *options, uint32_t *sum,
                                 tlrs_error *err);

/* The first output that was given, or NULL. */
const char *cli_options_output(const cli_options *options);

/* Such as "--tol REL"; `brief` leaves only -o of the output's two names. */
typedef struct {
    char text[128];
} cli_form;
cli_form cli_option_form(const cli_option *option, bool brief);

const char *cli_exit_statuses(const cli_program *program);

void cli_print_manual(const cli_program *program, const cli_options *options);
void cli_print_help(const cli_program *program, const cli_options *options);
void cli_print_version(const cli_program *program);

#endif
