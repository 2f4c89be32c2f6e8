/* The two solvers that learn the atmosphere: the fit of its layers, and their Kalman filter. */
#include "bench/control.h"
#include "bench/telescope.h"
#include "control/fit.h"
#include "control/sampler.h"

#include <stdio.h>
#include <string.h>

enum { PARAMETERS = sizeof(tlrs_layers) / sizeof(double) };
enum { JUDGED_BLOCK = 256, MOST_JUDGED_BLOCKS = 1 << 16 };
enum { PUBLISHED_STATES = 28210, PUBLISHED_SLOPES = 18694 };
/* The full method stops where it has no more to gain than a sampled one could tell. */
static const double STOP = 1e-4;
static const double WORST_RESIDUAL = 1e-10;

static int cpu_residuals(void *state, const double *x, const tlrs_fit_sample *sample,
                         double *residuals) {
    tlrs_layers layers;
    memcpy(&layers, x, sizeof layers);
#pragma omp parallel for
    for (int64_t i = 0; i < sample->count; i++)
        residuals[i] = tlrs_profile_residual(state, &layers, sample, i);
    return 0;
}

static tlrs_status set_up_fit(tlrs_pool *pool, tlrs_device *device, int64_t slopes,
                              tlrs_profiling *work, tlrs_fit *fit, tlrs_error *err) {
    tlrs_telescope *telescope = &work->telescope;
    TLRS_TRY(tlrs_telescope_make(pool, slopes, telescope, err));
    slopes = 2 * TLRS_STARS * telescope->points;
    telescope->centre =
        tlrs_device_clone(pool, device, telescope->centre,
                          telescope->points * (int64_t)sizeof *telescope->centre, err);
    telescope->karman = tlrs_device_clone(pool, device, telescope->karman,
                                          TLRS_KARMAN_PIECES * sizeof *telescope->karman, err);
    if (!telescope->centre || !telescope->karman) return TLRS_ENOMEM;
    TLRS_DEVICE_ALLOC(pool, device, work->measured, TLRS_MOST_SAMPLED_AT_ONCE, err);
    work->truth = tlrs_true_layers;
    *fit = (tlrs_fit){PARAMETERS, slopes * slopes, cpu_residuals, work, TLRS_FIT_DEFAULTS};
#ifdef TLRS_HAVE_CUDA
    if (tlrs_has_own_memory(device)) fit->function = tlrs_cuda_profile_residuals;
#endif
    return TLRS_OK;
}

static tlrs_status judge(tlrs_sampler *sample, const double *x, double *misfit, tlrs_error *err) {
    double sums[TLRS_SAMPLE_GROUPS];
    TLRS_TRY(tlrs_sampler_grams(sample, x, NULL, sums, err));
    *misfit = 0;
    for (int group = 0; group < TLRS_SAMPLE_GROUPS; group++)
        *misfit += sums[group] / (double)sample->size;
    return TLRS_OK;
}

/* The start is equal layers, at rest. */
static tlrs_status time_fit(cli_app *app, const tlrs_fit *fit, tlrs_sampler *sample,
                            double true_misfit) {
    static const char *const keys[2][5] = {
        {"fit_seconds", "iterations", "misfit", "strength_error", "wind_error"},
        {"baseline_fit_seconds", "baseline_iterations", "baseline_misfit",
         "baseline_strength_error", "baseline_wind_error"}};
    const bool full = fit->fraction == 1;
    double x[PARAMETERS] = {0}, misfit, strength_error = 0, wind_error = 0;
    tlrs_fit_summary summary;
    for (int l = 0; l < TLRS_LAYERS; l++) x[3 * l] = 1.0 / TLRS_LAYERS;
    const double start = tlrs_seconds();
    TLRS_TRY(tlrs_fit_run(sample->lapack, fit, x, &summary, &app->error));
    const double seconds = tlrs_seconds() - start;
    TLRS_TRY(judge(sample, x, &misfit, &app->error));
    for (int l = 0; l < TLRS_LAYERS; l++) {
        const tlrs_layer truth = tlrs_true_layers.at[l];
        strength_error = fmax(strength_error, fabs(x[3 * l] - truth.strength));
        wind_error =
            fmax(wind_error, hypot(x[3 * l + 1] - truth.wind[0], x[3 * l + 2] - truth.wind[1]));
    }
    const double figures[] = {seconds, (double)summary.iterations, misfit, strength_error,
                              wind_error};
    for (int i = 0; i < 5; i++) cli_json_number(app, keys[full][i], figures[i]);
    if (!app->json)
        printf("%-7s %.4g s on %s for %lld steps of %lld residuals; misfit %.5f of the truth's; "
               "strengths "
               "within %.2g, winds within %.2g m/s\n",
               full ? "full" : "sampled", seconds, sample->lapack->device->name,
               (long long)summary.iterations, (long long)summary.sampled, misfit / true_misfit,
               strength_error, wind_error);
    return TLRS_OK;
}

tlrs_status tlrs_bench_fit(cli_app *app, const tlrs_bench_options *options) {
    tlrs_error *err = &app->error;
    tlrs_lapack lapack;
    tlrs_profiling work;
    tlrs_fit fit;
    double truth[PARAMETERS], true_misfit;
    TLRS_TRY(tlrs_lapack_open(&app->pool, options->job.device, NULL, &lapack, err));
    TLRS_TRY(set_up_fit(&app->pool, lapack.device, options->fit, &work, &fit, err));
    tlrs_sampler sample = {&lapack,    fit.function, &work,
                           PARAMETERS, fit.count,    .block_length = JUDGED_BLOCK};
    sample.blocks = tlrs_min(MOST_JUDGED_BLOCKS, tlrs_sampler_all_blocks(&sample));
    TLRS_TRY(tlrs_sampler_make(&app->pool, &sample, err));
    memcpy(truth, &tlrs_true_layers, sizeof truth);
    TLRS_TRY(judge(&sample, truth, &true_misfit, err));
    tlrs_bench_name_device(app, lapack.device);
    cli_json_number(app, "true_misfit", true_misfit);
    tlrs_fit warm_up = fit; /* One step has a GPU load its kernels, and is bound not to settle. */
    warm_up.iterations = 1;
    tlrs_fit_run(&lapack, &warm_up, truth, &(tlrs_fit_summary){0}, &(tlrs_error){0});
    TLRS_TRY(time_fit(app, &fit, &sample, true_misfit));
    fit.fraction = 1, fit.stop = STOP;
    return options->baseline ? time_fit(app, &fit, &sample, true_misfit) : TLRS_OK;
}

tlrs_status tlrs_bench_riccati(cli_app *app, const tlrs_bench_options *options) {
    static const char *const parts[TLRS_RICCATI_PARTS] = {"check_seconds",        "copy_seconds",
                                                          "product_seconds",      "factor_seconds",
                                                          "substitution_seconds", "sweep_seconds"};
    const int64_t sizes[2] = {options->riccati,
                              options->riccati * PUBLISHED_SLOPES / PUBLISHED_STATES};
    tlrs_error *err = &app->error;
    tlrs_lapack lapack;
    tlrs_riccati equation;
    tlrs_riccati_report report;
    TLRS_TRY(tlrs_telescope_filter(&app->pool, sizes[0], sizes[1], &equation, err));
    const double start = tlrs_seconds();
    TLRS_TRY(tlrs_lapack_open(&app->pool, options->job.device, sizes, &lapack, err));
    const double opened = tlrs_seconds();
    TLRS_TRY(tlrs_riccati_solve(&lapack, &equation, &report, err));
    const double seconds = tlrs_seconds() - start;
    tlrs_bench_name_device(app, lapack.device);
    cli_json_number(app, "solve_seconds", seconds);
    cli_json_integer(app, "iterations", report.doublings);
    cli_json_number(app, "residual", report.residual);
    if (!app->json)
        printf("%lld states and %lld measurements on %s: %.4g s, of which %.3g s open the device; "
               "%lld "
               "doublings in %lld round(s); residual %.2g\n",
               (long long)sizes[0], (long long)sizes[1], lapack.device->name, seconds,
               opened - start, (long long)report.doublings, (long long)report.rounds,
               report.residual);
    for (int part = 0; part < TLRS_RICCATI_PARTS; part++) {
        cli_json_number(app, parts[part], report.seconds[part]);
        if (app->json) continue;
        printf("%-20s %9.3f", parts[part], report.seconds[part]);
        if (report.flops[part] > 0)
            printf(" at %.3g TFLOP/s", 1e-12 * report.flops[part] / report.seconds[part]);
        putchar('\n');
    }
    return report.residual <= WORST_RESIDUAL
               ? TLRS_OK
               : TLRS_FAIL(err, TLRS_ENUMERIC,
                           "the Riccati residual is %.2g; do not use this build or machine",
                           report.residual);
}
