#include "dry_run.h"

#include "core/parallel.h"
#include "io/output/staged_file.h"

#include <errno.h>
#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

static tlrs_status check_folder(cli_app *app, const char *output) {
    const char *target;
    TLRS_TRY(tlrs_output_target(&app->pool, output, &target, &app->error));
    char *copy = tlrs_pool_format(&app->pool, &app->error, "%s", target);
    if (!copy) return TLRS_ENOMEM;
    if (access(dirname(copy), W_OK | X_OK) == 0) return TLRS_OK;
    return tlrs_output_refuse(output, errno, &app->error);
}

static void print_size(const char *label, double bytes) {
    const bool large = bytes >= 1e9;
    printf("  %-15s%.4g %s\n", label, bytes / (large ? 1e9 : 1e6), large ? "GB" : "MB");
}

static void print_words(const tlrs_estimate *estimate) {
    const bool hours = estimate->seconds >= 3600;
    printf("Estimates for %lld rank(s), each with %d thread(s) of this machine's CPU:\n",
           (long long)estimate->ranks, tlrs_thread_count());
    print_size("memory a rank", estimate->memory);
    print_size("output", estimate->output);
    printf("  %-15s%.4g %s, without reading, writing and messages\n", "time",
           estimate->seconds / (hours ? 3600 : 1), hours ? "h" : "s");
    if (estimate->batch > 0)
        printf("  %-15s%lld, in %lld group(s)\n", "batch", (long long)estimate->batch,
               (long long)estimate->groups);
    printf("They rest on %s.\n", estimate->basis);
}

static void summarise(cli_app *app, const tlrs_estimate *estimate) {
    if (app->summary) *app->summary = '\0'; /* the program's own members tell of no run */
    cli_json_bool(app, "dry_run", true);
    cli_json_integer(app, "memory_bytes_per_rank", llround(estimate->memory));
    cli_json_integer(app, "output_bytes", llround(estimate->output));
    cli_json_number(app, "expected_seconds", estimate->seconds);
    cli_json_integer(app, "planned_ranks", estimate->ranks);
    cli_json_text(app, "estimated_from", estimate->basis);
    if (estimate->batch == 0) return;
    cli_json_integer(app, "batch", estimate->batch);
    cli_json_integer(app, "groups", estimate->groups);
}

tlrs_status cli_dry_run(cli_app *app, const cli_program *program, const void *arguments,
                        const char *output, int64_t ranks) {
    tlrs_estimate *estimate;
    TLRS_TRY(check_folder(app, output));
    TLRS_ALLOC(&app->pool, estimate, 1, &app->error);
    estimate->ranks = ranks;
    app->context.estimate = estimate;
    TLRS_TRY(program->run(app, arguments));
    if (app->json)
        summarise(app, estimate);
    else
        print_words(estimate);
    return TLRS_OK;
}
