/* What only the programs do with their options: know a job again, and explain themselves. */
#ifndef TLRS_APPS_OPTIONS_H
#define TLRS_APPS_OPTIONS_H

#include "cli.h"
#include "commands/options.h"

/* The identity of a checkpoint: a word for each option that shapes the result, inputs included.
 * NULL if an input is a pipe, which cannot be known again. */
tlrs_status cli_options_identify(tlrs_pool *pool, const char *program, const cli_options *options,
                                 const char **identity, tlrs_error *err);

/* A checksum of the same options, in which an input counts by its size and its name without the
 * folder. It is equal on all ranks of one job, even if each reads its own copy of the inputs. */
tlrs_status cli_options_checksum(tlrs_pool *pool, const cli_options *options, uint32_t *sum,
                                 tlrs_error *err);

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
