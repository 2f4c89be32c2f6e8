#include "problems/check/scale_test.h"

#include <string.h>

enum { WIDTH = 8, TIMES = 3 * WIDTH, ROUNDS = 3, REWEIGHTINGS = 20, NEAREST = 48 };
static const double FIRST_TIME = 0.15, LAST_TIME = 0.92; /* of the record */
static const double PULSE = 2.2;       /* in periods of the band's highest frequency */
static const double FIRST_LEVEL = 0.6; /* of R's singular values; every solve converges there */
static const double HIGHEST_LEVEL = 1.15;
/* Multiples grow with the square of the scale, and those of higher orders faster. */
static const double GROWTH = 2.5;
static const double CORNER = 0.01;      /* of the mean magnitude, below which the norm is L2 */
static const double LEAST_YIELD = 0.25; /* A fit with less is by chance. */

tlrs_status tlrs_scale_test_make(tlrs_pool *pool, const tlrs_sample *sample,
                                 const tlrs_spectrum *spectrum, tlrs_scale_test *test,
                                 tlrs_error *err) {
    const tlrs_sampling *sampling = &spectrum->survey->sampling;
    const tlrs_solver_settings settings = {.method = TLRS_GMRES, .iterations = 8, .stop = 1e-2};
    const tlrs_span record = {0, sampling->nt};
    tlrs_equations *e = &test->equations;
    *test = (tlrs_scale_test){.sample = sample,
                              .pulse = PULSE / (spectrum->high * sampling->dt),
                              .traces = tlrs_min(NEAREST, sample->choice.traces / 4)};
    const tlrs_equations_shape shape = {.width = WIDTH,
                                        .most_samples = record.count,
                                        .usual_samples = record.count,
                                        .taper = test->pulse / 2,
                                        .has_centres = true};
    TLRS_TRY(tlrs_equations_make(pool, sample->shots.mdc.loaded, &shape, &settings, e, err));
    TLRS_TRY(tlrs_equations_size(e, record.count, err));
    TLRS_TRY(
        tlrs_mirror_make(pool, e->space.device, tlrs_space_size(&e->space), &test->field, err));
    TLRS_ALLOC(pool, test->data, test->traces * record.count, err);
    TLRS_ALLOC(pool, test->multiples, test->traces * record.count, err);
    return tlrs_block_make(pool, &e->space, record, &test->shot, err);
}

/* The samples that one window's solve stands for. */
static tlrs_span times_of(const tlrs_scale_test *test, int64_t window) {
    const double nt = (double)test->shot.samples.count;
    tlrs_span times = tlrs_share((int64_t)((LAST_TIME - FIRST_TIME) * nt), window, TIMES);
    times.first += (int64_t)(FIRST_TIME * nt);
    return times;
}

static int64_t field_bytes(const tlrs_scale_test *test) {
    return tlrs_space_size(&test->equations.space) * (int64_t)sizeof(float);
}

/* Copies the field's columns, which are the windows from `first` on, each at its own times. Other
 * ranks' traces become zero. */
static void fetch(const tlrs_scale_test *test, int64_t first, double *traces) {
    const tlrs_space *space = &test->equations.space;
    const int64_t own = tlrs_own_traces(test->equations.r.loaded, TLRS_RECEIVERS).first;
    tlrs_device_transfer(space->device, test->field.host, test->field.device, field_bytes(test));
    for (int64_t i = 0; i < test->traces * WIDTH; i++) {
        const int64_t trace = test->sample->choice.receivers[i / WIDTH] - own;
        const tlrs_span times = times_of(test, first + i % WIDTH);
        for (int64_t t = times.first; t < times.first + times.count; t++)
            traces[i / WIDTH * space->most_samples + t] =
                trace >= 0 && trace < space->traces
                    ? test->field.host[(t * space->traces + trace) * WIDTH + i % WIDTH]
                    : 0;
    }
}

/* The shot is R's response to a Ricker wavelet at the station. */
static void load(const tlrs_scale_test *test) {
    const tlrs_equations *e = &test->equations;
    const int64_t nt = e->space.most_samples,
                  reach = tlrs_min((int64_t)(2 * test->pulse), (nt - 1) / 2),
                  station = test->sample->choice.stations[0] -
                            tlrs_own_traces(e->r.loaded, TLRS_RECEIVERS).first;
    const tlrs_block field = {test->field.device, test->shot.samples, WIDTH, false};
    memset(test->field.host, 0, (size_t)field_bytes(test));
    for (int64_t t = -reach; station >= 0 && station < e->space.traces && t <= reach; t++) {
        const double squared = pow(2.5 * (double)t / test->pulse, 2);
        for (int64_t c = 0; c < WIDTH; c++)
            test->field.host[((t + reach) * e->space.traces + station) * WIDTH + c] =
                (float)((1 - 2 * squared) * exp(-squared));
    }
    tlrs_device_transfer(e->space.device, test->field.device, test->field.host, field_bytes(test));
    tlrs_op_apply(&e->r.op, tlrs_block_on(field, (tlrs_span){-reach, 2 * reach + 1}), test->shot);
    TLRS_SUM(&e->space, field, {test->shot, .gain = 1});
    for (int64_t first = 0; first < TIMES; first += WIDTH) fetch(test, first, test->data);
    tlrs_ranks_sum(e->space.ranks, test->data, test->traces * nt);
}

static tlrs_status predict(tlrs_scale_test *test, double scale, tlrs_error *err) {
    tlrs_equations *e = &test->equations;
    const tlrs_block field = {test->field.device, test->shot.samples, WIDTH, false};
    e->gain = (float)(scale * e->r.loaded->unit);
    for (int64_t first = 0; first < TIMES; first += WIDTH) {
        for (int64_t i = 0; i < e->space.traces * WIDTH; i++) {
            const double end = (double)times_of(test, first + i % WIDTH).first - test->pulse;
            tlrs_window_set(&e->window, i / WIDTH, i % WIDTH, (end + test->pulse) / 2,
                            (end - test->pulse) / 2);
        }
        tlrs_equations_use_windows(e, (tlrs_span){0, times_of(test, first + WIDTH - 1).first});
        const tlrs_block rhs = tlrs_block_in(&e->space, e->solver.rhs);
        TLRS_WINDOWED_SUM(&e->window, rhs, {test->shot, .window_gain = 1});
        tlrs_op_apply(e->w_r_star, rhs, rhs);
        TLRS_TRY(tlrs_solver_run(&e->solver, err));
        e->r.op.apply(&e->r.op, (tlrs_call){.gain = e->gain,
                                            .x = tlrs_block_in(&e->space, e->solver.solution),
                                            .y = field});
        fetch(test, first, test->multiples);
    }
    tlrs_ranks_sum(e->space.ranks, test->multiples, test->traces * field.samples.count);
    return tlrs_device_check(e->space.device, e->space.ranks, err);
}

typedef struct {
    double before, after, subtracted; /* mean magnitudes */
    double next_gain;                 /* after one more step of reweighted least squares */
} fit;

static fit try_gain(const tlrs_scale_test *test, double gain, double corner) {
    const int64_t count = test->traces * test->shot.samples.count;
    double product = 0, energy = 0;
    fit means = {0};
    for (int64_t i = 0; i < count; i++) {
        const double d = test->data[i], m = test->multiples[i], residual = fabs(d + gain * m),
                     weight = tlrs_ratio(1, residual + corner);
        product -= weight * d * m;
        energy += weight * m * m;
        means.before += fabs(d) / (double)count;
        means.after += residual / (double)count;
        means.subtracted += fabs(gain * m) / (double)count;
    }
    means.next_gain = tlrs_ratio(product, energy);
    return means;
}

tlrs_status tlrs_scale_test_run(tlrs_scale_test *test, double level, double *scale, double *yield,
                                tlrs_error *err) {
    load(test);
    *scale = tlrs_ratio(FIRST_LEVEL, level);
    for (int round = 0; round<ROUNDS && * scale> 0; round++) {
        *scale = fmin(*scale, HIGHEST_LEVEL / level);
        TLRS_TRY(predict(test, *scale, err));
        fit best = try_gain(test, 1, 0);
        const double corner = CORNER * best.before;
        for (int i = 0; i < REWEIGHTINGS; i++)
            best = try_gain(test, i ? best.next_gain : 1, corner);
        *yield = tlrs_ratio(best.before - best.after, best.subtracted);
        const bool tells = best.next_gain > 0 && *yield > LEAST_YIELD;
        *scale *= tells ? pow(best.next_gain, 1 / GROWTH) : 0;
        tlrs_ranks_broadcast(test->equations.space.ranks, 0, scale, sizeof *scale);
    }
    return TLRS_OK;
}
