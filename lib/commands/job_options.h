/* What the programs that apply a kernel share: their options, and their part of the summary. */
#ifndef TLRS_COMMANDS_JOB_OPTIONS_H
#define TLRS_COMMANDS_JOB_OPTIONS_H

#include "commands/command.h"
#include "run/job.h"

/* Both fill a tlrs_job_options; the second includes the first. */
extern const cli_option cli_device_options[], cli_job_options[];

void cli_json_job(cli_app *app, const tlrs_job_summary *summary);
void cli_json_solve(cli_app *app, const tlrs_job_summary *summary); /* the same and more */

#endif
