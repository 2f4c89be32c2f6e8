/* The options for slices that other programs saved. They fill a tlrs_slice_dialect. */
#ifndef TLRS_APPS_SLICE_OPTIONS_H
#define TLRS_APPS_SLICE_OPTIONS_H

#include "cli.h"
#include "io/slices.h"

extern const cli_option cli_slice_options[];

#endif
