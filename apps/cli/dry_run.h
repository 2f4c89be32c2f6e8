/* --dry-run: what a job would take, in words or in the summary. */
#ifndef TLRS_APPS_DRY_RUN_H
#define TLRS_APPS_DRY_RUN_H

#include "cli.h"

/* Stands in for program->run, on one rank, for a job of `ranks`. */
tlrs_status cli_dry_run(cli_app *app, const cli_program *program, const void *arguments,
                        const char *output, int64_t ranks);

#endif
