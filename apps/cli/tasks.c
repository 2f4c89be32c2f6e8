#include "tasks.h"

#include "core/checksum.h"
#include "core/launcher.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

static uint64_t add_text(uint64_t key, const char *text) {
    return tlrs_random_bits(key, tlrs_checksum(0, text, (int64_t)strlen(text)));
}

static uint64_t add_path(uint64_t key, const char *path) {
    char folder[PATH_MAX];
    if (path[0] != '/' && getcwd(folder, sizeof folder)) key = add_text(key, folder);
    return add_text(key, path);
}

static uint64_t job_key(const cli_app *app, const cli_program *program,
                        const cli_options *options) {
    const char *output = cli_options_output(options);
    if (output) return add_path(0, output);
    return program->serial ? add_path(0, app->context.command) : add_text(0, program->name);
}

static tlrs_status check_one_command(cli_app *app, const cli_program *program,
                                     const cli_options *options, const tlrs_ranks *job) {
    const char *output = cli_options_output(options);
    uint32_t sum = 0;
    tlrs_rank_set alike;
    TLRS_TRY(
        tlrs_agree(job, cli_options_checksum(&app->pool, options, &sum, &app->error), &app->error));
    TLRS_TRY(tlrs_ranks_with_key(job, add_text(sum, program->name), &alike, &app->error));
    if (alike.count == job->size) return TLRS_OK;
    return TLRS_FAIL(&app->error, TLRS_EUSAGE,
                     "%s: its ranks see different inputs or options; give all ranks of a job the "
                     "same command and files, or each task an output of its own",
                     output ? output : program->name);
}

tlrs_status cli_join_job(tlrs_pool *lasting, cli_app *app, const cli_program *program,
                         const cli_options *options) {
    const tlrs_ranks world = app->context.ranks;
    tlrs_rank_set alike;
    if (world.size == 1) return TLRS_OK;
    TLRS_TRY(tlrs_ranks_with_key(&world, job_key(app, program, options), &alike, &app->error));
    if (alike.count < world.size)
        TLRS_TRY(tlrs_ranks_split(lasting, &world, alike.first, &app->context.ranks, &app->error));
    return check_one_command(app, program, options, &app->context.ranks);
}

/* Tasks whose --part follows their own number are meant to work apart. */
static bool takes_own_part(const cli_options *options, tlrs_launcher launcher) {
    for (int i = 0; i < options->count; i++) {
        if (options->items[i].option->kind != CLI_KIND_PART) continue;
        const cli_part *part = options->items[i].field;
        return part->count > 1 && part->index % launcher.task_count == launcher.task;
    }
    return false;
}

void cli_warn_of_lone_copies(const cli_app *app, const cli_options *options) {
    const tlrs_launcher launcher = tlrs_launcher_find();
    if (launcher.has_mpi || launcher.task_count == 1 || takes_own_part(options, launcher)) return;
    tlrs_warn(&app->context,
              "srun started %d tasks without MPI, so each does its whole job alone; to share one "
              "job among them, start them with srun --mpi=pmix",
              launcher.task_count);
}
