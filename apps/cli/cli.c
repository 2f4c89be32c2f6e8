/* The life of a program: start the ranks, parse, run, report. */
#include "console.h"
#include "core/launcher.h"
#include "dry_run.h"
#include "io/output/checkpoint.h"
#include "options.h"
#include "signals.h"
#include "tasks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    cli_resources resources;
    int64_t ranks;
    bool resume, dry_run, quiet, json, help, version;
} common_arguments;

static const cli_option resume_options[] = {
    {"resume", .incidental = true, CLI_FLAG(common_arguments, resume),
     .help =
         "go on from the saved progress, if there is any; do nothing if the output is finished"},
    {0}};

static const cli_option skip_options[] = {
    {"resume", .incidental = true, CLI_FLAG(common_arguments, resume),
     .help = "do nothing if the outputs are finished; a job that was stopped starts afresh"},
    {0}};

static const cli_option dry_run_options[] = {
    {"dry-run", .incidental = true, CLI_FLAG(common_arguments, dry_run),
     .help = "check the inputs, write nothing, and estimate memory, output size and time"},
    {"ranks", .incidental = true, CLI_INTEGER(common_arguments, ranks, 1, 1000000),
     .help = "with --dry-run, the ranks to estimate for [those that were started]"},
    {0}};

static const cli_option common_options[] = {
    {CLI_GROUP(common_arguments, resources, cli_resource_options)},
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

static tlrs_status check_outputs(cli_app *app, const char *name, const cli_options *options,
                                 bool resume, bool *finished) {
    if (app->context.ranks.rank != 0) return TLRS_OK;
    TLRS_TRY(cli_options_identify(&app->pool, name, options, &app->identity, &app->error));
    *finished = resume && app->identity;
    for (int i = 0; i < options->count && *finished; i++)
        if (options->items[i].option->kind == CLI_KIND_OUTPUT && options->items[i].given)
            *finished = tlrs_output_is_finished(
                &app->context, *(const char **)options->items[i].field, app->identity);
    return TLRS_OK;
}

static tlrs_status run_unless_finished(cli_app *app, const cli_program *program,
                                       const cli_options *options, bool resume,
                                       const void *arguments) {
    const tlrs_ranks *ranks = &app->context.ranks;
    bool finished = false;
    if (!program->resumable && !program->skips_if_finished) return program->run(app, arguments);
    TLRS_TRY(tlrs_agree(ranks,
                        (program->resumable ? open_checkpoint : check_outputs)(
                            app, program->name, options, resume, &finished),
                        &app->error));
    tlrs_ranks_broadcast(ranks, 0, &finished, sizeof finished);
    cli_json_bool(app, "already_finished", finished);
    if (!finished) return program->run(app, arguments);
    tlrs_note(&app->context, "%s: is finished already", cli_options_output(options));
    return TLRS_OK;
}

static tlrs_status print_summary(cli_app *app, double start) {
    cli_json_run(app, tlrs_seconds() - start);
    if (!app->summary) return TLRS_ENOMEM;
    printf("{%s}\n", app->summary);
    return TLRS_OK;
}

/* One run of a program. */
typedef struct {
    const cli_program *program;
    void *arguments;
    common_arguments common;
    cli_options options;
    cli_console console;
    tlrs_pool lasting; /* It is released after the ranks have agreed on the outcome. */
    tlrs_ranks job;    /* These ranks have the same command, and end with the same status. */
} invocation;

static void bind_options(invocation *call) {
    const cli_program *program = call->program;
    cli_options_bind(&call->options, program->options, call->arguments);
    if (program->resumable) cli_options_bind(&call->options, resume_options, &call->common);
    if (program->skips_if_finished) cli_options_bind(&call->options, skip_options, &call->common);
    if (program->estimates) cli_options_bind(&call->options, dry_run_options, &call->common);
    cli_options_bind(&call->options, common_options, &call->common);
}

/* Answers --help and its like, if one is given. They do not start MPI, so they always work. */
static bool describe_program(const invocation *call, int argc, char **argv) {
    const bool help = mentions(argc, argv, "--help") || mentions(argc, argv, "-h");
    const bool manual = mentions(argc, argv, "--man-page");
    if (!help && !manual && !mentions(argc, argv, "--version")) return false;
    const tlrs_launcher launcher = tlrs_launcher_find();
    if (launcher.has_mpi && launcher.task != 0) return true;
    if (help)
        cli_print_help(call->program, &call->options);
    else if (manual)
        cli_print_manual(call->program, &call->options);
    else
        cli_print_version(call->program);
    return true;
}

static tlrs_status start_job(cli_app *app, invocation *call, int argc, char **argv) {
    tlrs_ranks *ranks = &app->context.ranks;
    tlrs_stop *stop = ranks->stop;
    tlrs_status status = tlrs_ranks_start(ranks, &app->error);
    ranks->stop = stop;
    cli_signals_speak(ranks->rank == 0);
    if (status == TLRS_OK)
        status = tlrs_agree(ranks, prepare(app, call->program->name, &call->options, argc, argv),
                            &app->error);
    if (status == TLRS_OK)
        status = cli_join_job(&call->lasting, app, call->program, &call->options);
    call->job = *ranks;
    cli_signals_speak(ranks->rank == 0);
    return status;
}

static tlrs_status execute(cli_app *app, invocation *call, int argc, char **argv) {
    const cli_program *program = call->program;
    const common_arguments *common = &call->common;
    TLRS_TRY(start_job(app, call, argc, argv));
    const double start = tlrs_seconds();
    if (common->ranks > 0 && !common->dry_run)
        return TLRS_FAIL(&app->error, TLRS_EUSAGE,
                         "--ranks is for --dry-run only; start a job's ranks with mpirun or srun");
    const bool serial = program->serial || common->dry_run;
    if (serial && call->job.rank != 0) return TLRS_OK;
    if (serial) app->context.ranks = tlrs_ranks_alone(&call->job);
    if (!serial) cli_warn_of_lone_copies(app, &call->options);

    call->console.quiet = common->quiet;
    app->json = common->json;
    app->context.memory_limit = common->resources.memory;
    tlrs_context_use_threads(&app->context, common->resources.threads);
    TLRS_TRY(tlrs_agree(&app->context.ranks, check_address_space(&app->error), &app->error));
    TLRS_TRY(
        common->dry_run
            ? cli_dry_run(app, program, call->arguments, cli_options_output(&call->options),
                          common->ranks ? common->ranks : call->job.size)
            : run_unless_finished(app, program, &call->options, common->resume, call->arguments));
    return app->json && call->job.rank == 0 ? print_summary(app, start) : TLRS_OK;
}

static void report_failure(cli_console *console, const tlrs_error *error, bool saved) {
    if (error->status != TLRS_ESTOPPED)
        cli_console_say(console, "error: ", error->text);
    else
        cli_console_say(console, "",
                        saved ? CLI_STOPPED_ADVICE : "stopped by a signal, with nothing to save");
}

int cli_main(const cli_program *program, int argc, char **argv, void *arguments) {
    invocation call = {.program = program,
                       .arguments = arguments,
                       .console.program = program->name,
                       .job.size = 1};
    tlrs_stop *stop = cli_signals_install(program->name, program->resumable);
    cli_app app = {.context = {.ranks.stop = stop, .listener = cli_console_listener(&call.console)},
                   .device = "cpu"};
    tlrs_spell_settings_with("--", '-');
    bind_options(&call);
    tlrs_status status =
        describe_program(&call, argc, argv) ? TLRS_OK : execute(&app, &call, argc, argv);
    if (status == TLRS_OK && fflush(stdout) != 0)
        status = TLRS_FAIL(&app.error, TLRS_EIO,
                           "standard output cannot be written; check the disk or the pipe");
    tlrs_stop_ignore(stop);
    const bool saved = tlrs_checkpoint_close(app.context.checkpoint, status);
    tlrs_pool_release(&app.pool);
    status = tlrs_agree(&call.job, status, &app.error);
    if (status != TLRS_OK && call.job.rank == 0) report_failure(&call.console, &app.error, saved);
    tlrs_pool_release(&call.lasting);
    tlrs_ranks_stop(&call.job);
    if (status == TLRS_ESTOPPED) cli_signals_exit();
    if (status == TLRS_ENOMEM) _Exit(1); /* exit waits for OpenBLAS, which may wait for memory */
    return status == TLRS_OK ? 0 : status == TLRS_EUSAGE ? 2 : 1;
}
