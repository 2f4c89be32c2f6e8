/* The options for slices that other programs saved. They fill a tlrs_slice_dialect. */
#ifndef TLRS_COMMANDS_SLICE_OPTIONS_H
#define TLRS_COMMANDS_SLICE_OPTIONS_H

#include "commands/command.h"
#include "io/slices.h"

extern const cli_option cli_slice_options[];

#endif
