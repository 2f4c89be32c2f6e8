/* What marchenko-invert and marchenko-image share. */
#ifndef TLRS_COMMANDS_MARCHENKO_OPTIONS_H
#define TLRS_COMMANDS_MARCHENKO_OPTIONS_H

#include "commands/job_options.h"
#include "problems/marchenko/marchenko.h"

typedef struct {
    tlrs_marchenko_options options;
    const char *scale;
    int solver;
} cli_marchenko;

#define CLI_MARCHENKO_DEFAULTS                                                                     \
    {                                                                                              \
        .options = {.window_offset = -1, .window_taper = -1 }                                      \
    }

extern const cli_option cli_marchenko_options[]; /* the scale, the window, the solver and the job */

/* The choices of --solver, and what each means. */
#define CLI_MARCHENKO_SOLVERS "gmres|lsqr|cgls|neumann"
tlrs_method cli_marchenko_method(int choice);

#define CLI_SCALE_HELP                                                                             \
    "multiplies R: 1 if the factor 2 is in it, 2 for -vz from a pressure source as "               \
    "modellers write it; auto scans for it"

/* The value of --scale; 0 for auto. */
tlrs_status cli_marchenko_scale(const char *text, double *scale, tlrs_error *err);

typedef tlrs_status cli_marchenko_job(const tlrs_context *, const tlrs_marchenko_options *,
                                      tlrs_marchenko_summary *, tlrs_error *);

tlrs_status cli_marchenko_run(cli_app *app, const cli_marchenko *arguments, cli_marchenko_job *job);

#endif
