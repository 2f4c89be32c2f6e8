/* The life of a program: start the ranks, parse, run, report. */
#include "console.h"
#include "io/staged_file.h"
#include "options.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int64_t threads, memory;
    bool quiet, json, help, version;
} common_arguments;

static const cli_option common_options[] = {
    {"threads", CLI_INTEGER(common_arguments, threads, 1, 4096),
     .help = "threads a rank [OMP_NUM_THREADS, or the rank's share of the cores]"},
    {"memory", CLI_SIZE(common_arguments, memory),
     .help = "most memory a rank, such as 512M or 8G [what is free]"},
    {"quiet", CLI_FLAG(common_arguments, quiet), .help = "show only warnings and errors"},
    {"json", CLI_FLAG(common_arguments, json), .help = "print a summary on standard output"},
    {"help", CLI_FLAG(common_arguments, help), .help = "show this text"},
    {"version", CLI_FLAG(common_arguments, version), .help = "show the version and the build"},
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

static void leave_no_trace(int signal_number) {
    tlrs_staged_files_abandon();
    raise(signal_number);
}

static void handle_signals(void) {
    const struct sigaction once = {.sa_handler = leave_no_trace, .sa_flags = SA_RESETHAND};
    const int endings[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        struct sigaction inherited;
        sigaction(endings[i], NULL, &inherited);
        if (inherited.sa_handler != SIG_IGN) sigaction(endings[i], &once, NULL); /* keeps nohup */
    }
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then an ordinary failed write */
}

static tlrs_status prepare(cli_app *app, const char *name, cli_options *options, int argc,
                           char **argv) {
    TLRS_ALLOC(&app->pool, app->summary, 1, &app->error);
    TLRS_TRY(cli_options_parse(&app->pool, options, argc, argv, &app->error));
    TLRS_TRY(cli_options_check_outputs(&app->pool, options, &app->error));
    return quote_command(app, name, argc, argv);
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
    cli_options_bind(&options, common_options, &common);
    if (mentions(argc, argv, "--help") || mentions(argc, argv, "-h")) {
        if (world.rank == 0) cli_print_help(program, &options);
        return TLRS_OK;
    }
    if (mentions(argc, argv, "--version")) {
        if (world.rank == 0) cli_print_version(program);
        return TLRS_OK;
    }
    TLRS_TRY(tlrs_agree(&world, prepare(app, program->name, &options, argc, argv), &app->error));
    if (program->serial && world.rank != 0) return TLRS_OK;
    if (program->serial) app->context.ranks = tlrs_ranks_alone(&world);

    console->quiet = common.quiet;
    app->json = common.json;
    app->context.memory_limit = common.memory;
    tlrs_context_use_threads(&app->context, common.threads);
    TLRS_TRY(program->run(app, arguments));
    return app->json && world.rank == 0 ? print_summary(app, start) : TLRS_OK;
}

int cli_main(const cli_program *program, int argc, char **argv, void *arguments) {
    cli_console console = {.program = program->name};
    cli_app app = {.context.listener = cli_console_listener(&console), .device = "cpu"};
    tlrs_status status = tlrs_ranks_start(&app.context.ranks, &app.error);
    tlrs_ranks world = app.context.ranks;
    handle_signals();
    if (status == TLRS_OK) status = execute(&app, program, &console, argc, argv, arguments);
    if (status == TLRS_OK && fflush(stdout) != 0)
        status = TLRS_FAIL(&app.error, TLRS_EIO,
                           "standard output cannot be written; check the disk or the pipe");
    tlrs_pool_release(&app.pool);
    status = tlrs_agree(&world, status, &app.error);
    if (status != TLRS_OK && world.rank == 0) cli_console_say(&console, "error: ", app.error.text);
    tlrs_ranks_stop(&world);
    return status == TLRS_OK ? 0 : status == TLRS_EUSAGE ? 2 : 1;
}
