#include "cli/cli.h"
#include "commands/marchenko_options.h"
#include "problems/check/check.h"

#include <math.h>
#include <stdio.h>

#define BLIND_SPOTS                                                                                \
    "No test sees a wrong sign, a delay or a wavelet's phase, or a fault away from the middle "    \
    "shots."

typedef struct {
    tlrs_check_options check;
    const char *scale;
} arguments;

static const cli_option options[] = {
    {"reflection", CLI_INPUTS(arguments, check.reflection, "K.tlr"), .required = true,
     .help = "the compressed reflection response, or all of its parts"},
    {"output", CLI_OUTPUT(arguments, check.picture, "REPORT.png"),
     .help = "gets a picture of the tests"},
    {"scale", CLI_TEXT(arguments, scale, "X|auto"), .preset = "1",
     .help = "that the Marchenko programs will be given; auto takes the one that the test finds"},
    {"device", CLI_CHOICE(arguments, check.job.device, "auto|cpu|cuda"), .preset = "auto",
     .help = "where to run; on a GPU, --memory limits its memory"},
    {0}};

static void print(const tlrs_findings *findings) {
    static const char *const words[] = {
        [TLRS_UNTESTED] = "not tested", [TLRS_ABSENT] = "no", [TLRS_FOUND] = "FOUND"};
    for (tlrs_fault fault = 0; fault < TLRS_FAULT_COUNT; fault++)
        printf("%-18s %-11s %s\n", tlrs_fault_name(fault), words[findings->verdicts[fault]],
               tlrs_findings_describe(findings, fault).text);
    puts(BLIND_SPOTS);
}

static void list(cli_app *app, const char *key, const tlrs_findings *findings,
                 tlrs_verdict verdict) {
    const char *names[TLRS_FAULT_COUNT];
    int64_t count = 0;
    for (tlrs_fault fault = 0; fault < TLRS_FAULT_COUNT; fault++)
        if (findings->verdicts[fault] == verdict) names[count++] = tlrs_fault_name(fault);
    cli_json_texts(app, key, (tlrs_names){count, names});
}

/* A measure that was not taken is null. */
static void summarise(cli_app *app, const tlrs_findings *f) {
    const struct {
        const char *key;
        tlrs_fault fault;
        double value;
    } measures[] = {{"asymmetry", TLRS_ONE_SIDED, f->asymmetry},
                    {"nearest_offset", TLRS_GAP, f->gap},
                    {"dead_traces", TLRS_GAP, f->holes},
                    {"spectrum_range", TLRS_WAVELET, f->spectrum_range},
                    {"surface_drop", TLRS_SURFACE_MULTIPLES, f->surface_drop},
                    {"noise", TLRS_NOISE, f->noise},
                    {"aliased_from", TLRS_ALIASING, f->aliased_from > 0 ? f->aliased_from : NAN},
                    {"best_scale", TLRS_SCALE, f->best_scale != 0 ? f->best_scale : NAN}};
    list(app, "findings", f, TLRS_FOUND);
    list(app, "untested", f, TLRS_UNTESTED);
    for (size_t i = 0; i < sizeof measures / sizeof *measures; i++)
        cli_json_number(app, measures[i].key,
                        f->verdicts[measures[i].fault] == TLRS_UNTESTED ? NAN : measures[i].value);
    cli_json_number(app, "scale", f->scale);
    cli_json_number(app, "singular_value", f->singular_value);
}

static tlrs_status run(cli_app *app, const void *parsed) {
    const arguments *given = parsed;
    tlrs_check_options check = given->check;
    tlrs_findings findings;
    tlrs_job_summary job;
    TLRS_TRY(cli_marchenko_scale(given->scale, &check.scale, &app->error));
    TLRS_TRY(tlrs_check(&app->context, &check, &findings, &job, &app->error));
    app->device = job.device;
    summarise(app, &findings);
    if (!app->json && app->context.ranks.rank == 0) print(&findings);
    return TLRS_OK;
}

int main(int argc, char **argv) {
    static const cli_program program = {
        .name = "seis-check",
        .purpose = "Tell what keeps a kernel from serving as Marchenko's reflection response.",
        .details = "Findings do not change the exit status.\n" BLIND_SPOTS "\n"
                   "Example: seis-check --reflection r.tlr --scale 2 -o report.png",
        .options = options,
        .run = run};
    arguments given = {0};
    return cli_main(&program, argc, argv, &given);
}
