/* The life of a program: start the ranks, parse, run, report. */
#include "console.h"
#include "dry_run.h"
#include "io/output/checkpoint.h"
#include "options.h"
#include "signals.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int64_t threads, memory, ranks;
    bool resume, dry_run, quiet, json, help, version;
} common_arguments;

static const cli_option resume_options[] = {
    {"resume", .incidental = true, CLI_FLAG(common_arguments, resume),
     .help =
         "go on from the saved progress, if there is any; do nothing if the output is finished"},
    {0}};

static const cli_option dry_run_options[] = {
    {"dry-run", .incidental = true, CLI_FLAG(common_arguments, dry_run),
     .help = "check the inputs, write nothing, and estimate memory, output size and time"},
    {"ranks", .incidental = true, CLI_INTEGER(common_arguments, ranks, 1, 1000000),
     .help = "with --dry-run, the ranks to estimate for [those that were started]"},
    {0}};

static const cli_option common_options[] = {
    {"threads", .incidental = true, CLI_INTEGER(common_arguments, threads, 1, 4096),
     .help = "threads a rank [OMP_NUM_THREADS, or the rank's share of the cores]"},
    {"memory", .incidental = true, CLI_SIZE(common_arguments, memory),
     .help = "most memory a rank, such as 512M or 8G [what is free]"},
    {"quiet", .incidental = true, CLI_FLAG(common_arguments, quiet),
     .help = "show only warnings and errors"},
    {"json", .incidental = true, CLI_FLAG(common_arguments, json),
     .help = "print a summary on standard output"},
    {"help", .incidental = true, CLI_FLAG(common_arguments, help), .help = "show this text"},
    {"version", .incidental = true, CLI_FLAG(common_arguments, version),
     .help = "show the version and the build"},
    {0}};

static bool mentions(int argc, char **argv, const char *word) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], word) == 0) return true;
    return false;
}

/* The command line, quoted so that a shell would read the same words back. */
static tlrs_status quote_command(cli_app *app, const char *name, int argc, char **argv) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    int64_t size = (int64_t)strlen(name) + 1;
    for (int i = 1; i < argc; i++) size += 4 * (int64_t)strlen(argv[i]) + 3;
    char *out;
    TLRS_ALLOC(&app->pool, out, size, &app->error);
    app->context.command = out;
    out = stpcpy(out, name);
    for (int i = 1; i < argc; i++) {
        const bool quoted = !*argv[i] || argv[i][strspn(argv[i], plain)];
        out = stpcpy(out, quoted ? " '" : " ");
        for (const char *in = argv[i]; *in; in++)
            out = *in == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, in, 1);
        if (quoted) *out++ = '\'';
    }
    return TLRS_OK;
}

static tlrs_status prepare(cli_app *app, const char *name, cli_options *options, int argc,
                           char **argv) {
    TLRS_ALLOC(&app->pool, app->summary, 1, &app->error);
    TLRS_TRY(cli_options_parse(&app->pool, options, argc, argv, &app->error));
    TLRS_TRY(cli_options_check_outputs(&app->pool, options, &app->error));
    return quote_command(app, name, argc, argv);
}

static tlrs_status check_address_space(tlrs_error *err) {
    if (tlrs_spare_address_space() > 0) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_ENOMEM,
                     "the limit on virtual memory is too low for the threads; raise ulimit -v, or "
                     "lower --threads and OPENBLAS_NUM_THREADS");
}

static tlrs_status open_checkpoint(cli_app *app, const char *name, const cli_options *options,
                                   bool resume, bool *finished) {
    const char *output = cli_options_output(options), *identity;
    if (!output || app->context.ranks.rank != 0) return TLRS_OK;
    TLRS_TRY(cli_options_identify(&app->pool, name, options, &identity, &app->error));
    if (identity)
        return tlrs_checkpoint_open(&app->pool, &app->context, output, identity, resume,
                                    &app->context.checkpoint, finished, &app->error);
    if (resume)
        tlrs_warn(&app->context, "%s: a job that reads a pipe cannot be resumed, and starts afresh",
                  output);
    return TLRS_OK;
}

static tlrs_status run_unless_finished(cli_app *app, const cli_program *program,
                                       const cli_options *options, bool resume,
                                       const void *arguments) {
    const tlrs_ranks *ranks = &app->context.ranks;
    bool finished = false;
    if (!program->resumable) return program->run(app, arguments);
    TLRS_TRY(tlrs_agree(ranks, open_checkpoint(app, program->name, options, resume, &finished),
                        &app->error));
    tlrs_ranks_broadcast(ranks, 0, &finished, sizeof finished);
    cli_json_bool(app, "already_finished", finished);
    if (!finished) return program->run(app, arguments);
    tlrs_note(&app->context, "%s: is finished already", cli_options_output(options));
    return TLRS_OK;
}

static tlrs_status print_summary(cli_app *app, double start) {
    cli_json_number(app, "seconds", tlrs_seconds() - start);
    cli_json_text(app, "device", app->device);
    cli_json_integer(app, "ranks", app->context.ranks.size);
    if (!app->summary) return TLRS_ENOMEM;
    printf("{%s}\n", app->summary);
    return TLRS_OK;
}

static tlrs_status execute(cli_app *app, const cli_program *program, cli_console *console, int argc,
                           char **argv, void *arguments) {
    const double start = tlrs_seconds();
    const tlrs_ranks world = app->context.ranks;
    common_arguments common = {0};
    cli_options options = {0};
    cli_options_bind(&options, program->options, arguments);
    if (program->resumable) cli_options_bind(&options, resume_options, &common);
    if (program->estimates) cli_options_bind(&options, dry_run_options, &common);
    cli_options_bind(&options, common_options, &common);
    if (mentions(argc, argv, "--help") || mentions(argc, argv, "-h")) {
        if (world.rank == 0) cli_print_help(program, &options);
        return TLRS_OK;
    }
    if (mentions(argc, argv, "--man-page")) {
        if (world.rank == 0) cli_print_manual(program, &options);
        return TLRS_OK;
    }
    if (mentions(argc, argv, "--version")) {
        if (world.rank == 0) cli_print_version(program);
        return TLRS_OK;
    }
    TLRS_TRY(tlrs_agree(&world, prepare(app, program->name, &options, argc, argv), &app->error));
    if (common.ranks > 0 && !common.dry_run)
        return TLRS_FAIL(&app->error, TLRS_EUSAGE,
                         "--ranks is for --dry-run only; start a job's ranks with mpirun or srun");
    const bool serial = program->serial || common.dry_run;
    if (serial && world.rank != 0) return TLRS_OK;
    if (serial) app->context.ranks = tlrs_ranks_alone(&world);

    console->quiet = common.quiet;
    app->json = common.json;
    app->context.memory_limit = common.memory;
    tlrs_context_use_threads(&app->context, common.threads);
    TLRS_TRY(tlrs_agree(&app->context.ranks, check_address_space(&app->error), &app->error));
    TLRS_TRY(common.dry_run
                 ? cli_dry_run(app, program, arguments, cli_options_output(&options),
                               common.ranks ? common.ranks : world.size)
                 : run_unless_finished(app, program, &options, common.resume, arguments));
    return app->json && world.rank == 0 ? print_summary(app, start) : TLRS_OK;
}

static void report_failure(cli_console *console, const tlrs_error *error, bool saved) {
    if (error->status != TLRS_ESTOPPED)
        cli_console_say(console, "error: ", error->text);
    else
        cli_console_say(console, "",
                        saved ? CLI_STOPPED_ADVICE : "stopped by a signal, with nothing to save");
}

int cli_main(const cli_program *program, int argc, char **argv, void *arguments) {
    cli_console console = {.program = program->name};
    cli_app app = {.context.listener = cli_console_listener(&console), .device = "cpu"};
    tlrs_spell_settings_with("--", '-');
    tlrs_stop *stop = cli_signals_install(program->name, program->resumable);
    tlrs_status status = tlrs_ranks_start(&app.context.ranks, &app.error);
    app.context.ranks.stop = stop;
    tlrs_ranks world = app.context.ranks;
    cli_signals_speak(world.rank == 0);
    if (status == TLRS_OK) status = execute(&app, program, &console, argc, argv, arguments);
    if (status == TLRS_OK && fflush(stdout) != 0)
        status = TLRS_FAIL(&app.error, TLRS_EIO,
                           "standard output cannot be written; check the disk or the pipe");
    tlrs_stop_ignore(stop);
    const bool saved = tlrs_checkpoint_close(app.context.checkpoint, status);
    tlrs_pool_release(&app.pool);
    status = tlrs_agree(&world, status, &app.error);
    if (status != TLRS_OK && world.rank == 0) report_failure(&console, &app.error, saved);
    tlrs_ranks_stop(&world);
    if (status == TLRS_ESTOPPED) cli_signals_exit();
    if (status == TLRS_ENOMEM) _Exit(1); /* exit waits for OpenBLAS, which may wait for memory */
    return status == TLRS_OK ? 0 : status == TLRS_EUSAGE ? 2 : 1;
}
