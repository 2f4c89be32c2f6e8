/* How a program ends on a signal. */
#ifndef TLRS_APPS_SIGNALS_H
#define TLRS_APPS_SIGNALS_H

#include "core/stop.h"

enum { CLI_EXIT_STOPPED = 75 };

#define CLI_STOPPED_ADVICE "stopped by a signal; run the same command with --resume to go on"

/* A resumable program is asked to stop, and is ended if it does not within two seconds. Any other
 * removes its unfinished outputs and dies. Gives the flag that they set. */
tlrs_stop *cli_signals_install(const char *program, bool resumable);

/* Whether this rank reports a stop that had to be forced. */
void cli_signals_speak(bool speak);

/* Status 75, but after Ctrl-C or a hang-up the death that a shell expects. */
_Noreturn void cli_signals_exit(void);

#endif
