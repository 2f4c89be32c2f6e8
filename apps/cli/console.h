/* Messages and the progress line, on standard error. */
#ifndef TLRS_APPS_CONSOLE_H
#define TLRS_APPS_CONSOLE_H

#include "core/context.h"

typedef struct {
    const char *program;
    bool quiet; /* warnings and errors still show */
    bool line_is_open;
    double stage_start, last_shown;
} cli_console;

tlrs_listener cli_console_listener(cli_console *console);

/* Prints "program: PREFIXtext" on a line of its own. */
void cli_console_say(cli_console *console, const char *prefix, const char *text);

#endif
