/* Sorts the tasks that a launcher has started into jobs. */
#ifndef TLRS_CLI_TASKS_H
#define TLRS_CLI_TASKS_H

#include "options.h"

/* Collective. Leaves in app->context.ranks the ranks that name the same output as this one or,
 * without an output, have the same command. Ranks that would write different results to one output
 * are refused. The pool `lasting` owns the job's communicator. */
tlrs_status cli_join_job(tlrs_pool *lasting, cli_app *app, const cli_program *program,
                         const cli_options *options);

/* Warns if srun has started several copies of a parallel program without MPI. */
void cli_warn_of_lone_copies(const cli_app *app, const cli_options *options);

#endif
