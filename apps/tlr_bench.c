#include "bench/bench.h"
#include "cli/cli.h"
#include "commands/job_options.h"
#include "problems/mdd/mdd.h"

#include <stdio.h>

static const cli_option options[] = {
    {NULL, CLI_INPUTS(tlrs_bench_options, kernel, "K.tlr"),
     .help = "the kernel, or all of its parts"},
    {"rhs", CLI_INTEGER(tlrs_bench_options, columns, 1, TLRS_WIDEST_BLOCK), .preset = "1",
     .help = "right-hand sides a pass"},
    {"repeats", CLI_INTEGER(tlrs_bench_options, repeats, 1, 1000000), .preset = "51",
     .help = "timed passes in each direction"},
    {"baseline", CLI_FLAG(tlrs_bench_options, baseline),
     .help =
         "also time the published method (plain fp32 tiles through BLAS) and the dense product"},
    {"dense", CLI_FLAG(tlrs_bench_options, dense),
     .help = "also time the dense product alone, which needs no second compression"},
    {"in-time", CLI_FLAG(tlrs_bench_options, in_time),
     .help = "also time the whole MDC, from nfft samples to as many"},
    {"direct-mdd", CLI_NUMBER(tlrs_bench_options, direct_damp, "DAMP", 1e-6, 1e6),
     .help = "instead, time direct MDD for all virtual sources, with the kernel as both fields and "
             "no output"},
    {"triangular", CLI_INTEGER(tlrs_bench_options, triangular, 1, 1 << 16),
     .help = "instead, and with no kernel, time HERK, TRSM and TRMM of this order beside BLAS"},
    {CLI_GROUP(tlrs_bench_options, job, cli_device_options)},
    {0}};

static void print_pass(const char *name, const tlrs_timing *timing,
                       const tlrs_bench_summary *summary) {
    const double columns = (double)summary->job.batch, rate = summary->bytes / timing->median;
    printf("%-9s %9.4f ms a right-hand side (%.4f to %.4f; 95 %% under %.4f), %.4g GB/s = %.0f %% "
           "of reading, %.4g GFLOP/s\n",
           name, 1e3 * timing->median / columns, 1e3 * timing->fastest / columns,
           1e3 * timing->slowest / columns, 1e3 * timing->percentile_95 / columns, 1e-9 * rate,
           100 * rate / summary->read_rate, 1e-9 * summary->flops * columns / timing->median);
}

static void print_table(const tlrs_bench_summary *summary) {
    const double columns = (double)summary->job.batch, ours = summary->forward.median / columns;
    printf("%.4g GB on %s, which reads %.4g GB/s; results checked to %.2g\n", 1e-9 * summary->bytes,
           summary->device_name, 1e-9 * summary->read_rate, summary->error);
    print_pass("forward", &summary->forward, summary);
    print_pass("adjoint", &summary->adjoint, summary);
    if (summary->in_time.median > 0)
        printf("in time   %9.4f ms, with both transforms\n",
               1e3 * summary->in_time.median / columns);
    if (summary->baseline_seconds > 0)
        printf("published %9.4f ms, %.3g times as long, for %.4g GB\n",
               1e3 * summary->baseline_seconds, summary->baseline_seconds / ours,
               1e-9 * summary->baseline_bytes);
    if (summary->dense_slices > 0)
        printf("dense     %9.4f ms, %.3g times as long, scaled up from %.0f slices\n",
               1e3 * summary->dense_seconds / columns, summary->dense_seconds / columns / ours,
               summary->dense_slices);
    if (summary->gemm_rate > 0)
        printf("a large cgemm runs at %.4g GFLOP/s; forward reaches %.0f %% of that\n",
               1e-9 * summary->gemm_rate, 100 * summary->flops / ours / summary->gemm_rate);
}

static bool prints(const cli_app *app) {
    return !app->json && app->context.ranks.rank == 0;
}

static tlrs_status time_triangular(cli_app *app, const tlrs_bench_options *arguments) {
    static const char *const keys[TLRS_ROUTINE_COUNT][3] = {
        {"herk_seconds", "herk_baseline_seconds", "herk_error"},
        {"trsm_seconds", "trsm_baseline_seconds", "trsm_error"},
        {"trmm_seconds", "trmm_baseline_seconds", "trmm_error"}};
    tlrs_triangular_summary summary;
    TLRS_TRY(tlrs_bench_triangular(&app->context, arguments, &summary, &app->error));
    app->device = summary.device;
    cli_json_text(app, "device_name", summary.device_name);
    for (int routine = 0; routine < TLRS_ROUTINE_COUNT; routine++) {
        const double *seconds = summary.seconds[routine], error = summary.error[routine];
        cli_json_number(app, keys[routine][0], seconds[0]);
        cli_json_number(app, keys[routine][1], seconds[1]);
        cli_json_number(app, keys[routine][2], error);
        if (prints(app))
            printf("%.4s %9.3f ms on %s; BLAS %.3f ms, %.3g times as long; they differ by %.2g\n",
                   keys[routine][0], 1e3 * seconds[0], summary.device_name, 1e3 * seconds[1],
                   seconds[1] / seconds[0], error);
    }
    return TLRS_OK;
}

static tlrs_status time_direct_mdd(cli_app *app, const tlrs_bench_options *arguments) {
    const tlrs_mdd_options job = {.down = arguments->kernel,
                                  .up = arguments->kernel,
                                  .form = TLRS_MDD_SLICES,
                                  .solver = TLRS_MDD_DIRECT,
                                  .damp = arguments->direct_damp,
                                  .job = arguments->job};
    tlrs_mdd_summary summary = {0};
    TLRS_TRY(tlrs_mdd(&app->context, &job, &summary, &app->error));
    cli_json_job(app, &summary.job);
    cli_json_number(app, "residual", summary.job.residual);
    cli_json_integer(app, "single_precision_fallbacks", summary.fallbacks);
    if (prints(app))
        printf("direct MDD takes %.4g s, files aside; residual %.3g; %lld factor(s) made again in "
               "single precision\n",
               summary.job.solve_seconds, summary.job.residual, (long long)summary.fallbacks);
    return TLRS_OK;
}

static tlrs_status time_product(cli_app *app, const tlrs_bench_options *arguments) {
    tlrs_bench_summary summary;
    TLRS_TRY(tlrs_bench(&app->context, arguments, &summary, &app->error));
    if (prints(app)) print_table(&summary);
    const double columns = (double)summary.job.batch;
    app->device = summary.job.device;
    cli_json_text(app, "device_name", summary.device_name);
    cli_json_integer(app, "batch", summary.job.batch);
    cli_json_integer(app, "stored_bytes", (int64_t)summary.bytes);
    cli_json_number(app, "seconds_per_rhs", summary.forward.median / columns);
    cli_json_number(app, "fastest_seconds_per_rhs", summary.forward.fastest / columns);
    cli_json_number(app, "slowest_seconds_per_rhs", summary.forward.slowest / columns);
    cli_json_number(app, "percentile_95_seconds_per_rhs", summary.forward.percentile_95 / columns);
    cli_json_number(app, "adjoint_seconds_per_rhs", summary.adjoint.median / columns);
    cli_json_number(app, "bytes_per_second", summary.bytes / summary.forward.median);
    cli_json_number(app, "flops_per_second", summary.flops * columns / summary.forward.median);
    cli_json_number(app, "read_bytes_per_second", summary.read_rate);
    cli_json_number(app, "product_error", summary.error);
    if (arguments->in_time)
        cli_json_number(app, "in_time_seconds_per_rhs", summary.in_time.median / columns);
    cli_json_number(app, "balance", summary.balance);
    if (summary.baseline_seconds > 0)
        cli_json_number(app, "baseline_seconds_per_rhs", summary.baseline_seconds);
    if (summary.baseline_seconds > 0)
        cli_json_number(app, "baseline_bytes", summary.baseline_bytes);
    if (summary.dense_slices > 0)
        cli_json_number(app, "dense_seconds_per_rhs", summary.dense_seconds / columns);
    if (summary.dense_slices > 0) cli_json_number(app, "dense_slices", summary.dense_slices);
    if (summary.gemm_rate > 0) cli_json_number(app, "gemm_flops_per_second", summary.gemm_rate);
    return TLRS_OK;
}

static tlrs_status run(cli_app *app, const void *given) {
    const tlrs_bench_options *arguments = given;
    if ((arguments->kernel.count > 0) == (arguments->triangular > 0))
        return TLRS_FAIL(&app->error, TLRS_EUSAGE,
                         "give either K.tlr or --triangular N; see --help");
    if (arguments->triangular > 0) return time_triangular(app, arguments);
    return arguments->direct_damp > 0 ? time_direct_mdd(app, arguments)
                                      : time_product(app, arguments);
}

int main(int argc, char **argv) {
    static const cli_program program = {.name = "tlr-bench",
                                        .purpose =
                                            "Time one pass over a kernel, and check its result.",
                                        .options = options,
                                        .run = run};
    tlrs_bench_options arguments = {0};
    return cli_main(&program, argc, argv, &arguments);
}
