/* Makes a program of a command. */
#ifndef TLRS_APPS_CLI_H
#define TLRS_APPS_CLI_H

#include "commands/command.h"

/* Parses into *arguments, runs, reports, and gives the exit status: 0 done, 1 failed, 2 misused,
 * 75 stopped. */
int cli_main(const cli_program *program, int argc, char **argv, void *arguments);

#endif
