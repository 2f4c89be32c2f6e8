/* The benchmarks of docs/control.md. Each runs on one process, and prints its own figures. */
#ifndef TLRS_APPS_BENCH_CONTROL_H
#define TLRS_APPS_BENCH_CONTROL_H

#include "bench/bench.h"
#include "cli/cli.h"

/* The products of a real reconstructor, one by one, beside dense BLAS. */
tlrs_status tlrs_bench_reconstructor(cli_app *app, const tlrs_bench_options *options);

/* The layers' strengths and winds from a noisy covariance; with a baseline, by the full method too.
 */
tlrs_status tlrs_bench_fit(cli_app *app, const tlrs_bench_options *options);

/* The layers' Kalman filter. */
tlrs_status tlrs_bench_riccati(cli_app *app, const tlrs_bench_options *options);

static inline void tlrs_bench_name_device(cli_app *app, const tlrs_device *device) {
    app->device = device->ops->name;
    cli_json_text(app, "device_name", device->name);
}

#endif
