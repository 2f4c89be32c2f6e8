/* Command lines, read and explained by option tables. */
#ifndef TLRS_COMMANDS_OPTIONS_H
#define TLRS_COMMANDS_OPTIONS_H

#include "commands/command.h"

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

/* The steps of that, for a caller that has names and values in place of a command line. An option
 * of several files may be set up to `most` times, and a flag takes "true" or "false". */
tlrs_status cli_options_preset(tlrs_pool *pool, cli_options *options, int most, tlrs_error *err);
tlrs_status cli_option_set(struct cli_bound *bound, const char *text, tlrs_error *err);
tlrs_status cli_options_check_given(const cli_options *options, tlrs_error *err);

/* The option's name, as the front end spells it. */
tlrs_spelled cli_option_label(const cli_option *option);

/* The files that were given for an input or an output option, and none for any other option. */
tlrs_names cli_option_files(const struct cli_bound *bound);

/* Refuses an output that is also an input, or another output, under whatever name. That includes
 * standard input, the files behind an HDF5 input, and the files that hold an output's progress. */
tlrs_status cli_options_check_outputs(tlrs_pool *pool, const cli_options *options, tlrs_error *err);

/* The first output that was given, or NULL. */
const char *cli_options_output(const cli_options *options);

#endif
