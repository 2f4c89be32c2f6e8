#include "problems/check/scale_test.h"

#include <string.h>

enum { TIMES = 8, ROUNDS = 3, REWEIGHTINGS = 20, NEAREST = 48 };
static const double FIRST_TIME = 0.12, LAST_TIME = 0.7, FITTED = 0.92; /* of the record */
static const double PULSE = 2.2;       /* in periods of the band's highest frequency */
static const double FIRST_LEVEL = 0.6; /* of R's singular values; every solve converges there */
static const double HIGHEST_LEVEL = 1.15;
/* Multiples grow with the square of the scale, and those of higher orders faster. */
static const double GROWTH = 2.5;
/* Of what is subtracted, this much must come off the shot's norm, or the fit is by chance. */
static const double LEAST_YIELD = 0.25;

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
    const tlrs_equations_shape shape = {.width = TIMES,
                                        .most_samples = record.count,
                                        .usual_samples = record.count,
                                        .taper = test->pulse / 2,
                                        .has_centres = true};
    TLRS_TRY(tlrs_equations_make(pool, sample->shots.mdc.loaded, &shape, &settings, e, err));
    TLRS_TRY(tlrs_equations_size(e, record.count, err));
    TLRS_TRY(
        tlrs_mirror_make(pool, e->space.device, tlrs_space_size(&e->space), &test->field, err));
    TLRS_RESERVE(pool, test->multiples, (TIMES + 1) * test->traces * record.count, err);
    return tlrs_block_make(pool, &e->space, record, &test->shot, err);
}

static double end_of_window(int64_t nt, int64_t column) {
    return (double)nt * (FIRST_TIME + (LAST_TIME - FIRST_TIME) * (double)column / (TIMES - 1));
}

static int64_t field_bytes(const tlrs_scale_test *test) {
    return tlrs_space_size(&test->equations.space) * (int64_t)sizeof(float);
}

/* Gives every rank traces[column][trace][nt] of the field. */
static void fetch(const tlrs_scale_test *test, int64_t columns, double *traces) {
    const tlrs_space *space = &test->equations.space;
    const int64_t nt = space->samples.count,
                  first = tlrs_own_traces(test->equations.r.loaded, TLRS_RECEIVERS).first;
    tlrs_device_transfer(space->device, test->field.host, test->field.device, field_bytes(test));
    for (int64_t i = 0; i < columns * test->traces; i++) {
        const int64_t trace = test->sample->choice.receivers[i % test->traces] - first;
        for (int64_t t = 0; t < nt; t++)
            traces[i * nt + t] =
                trace >= 0 && trace < space->traces
                    ? test->field.host[(t * space->traces + trace) * TIMES + i / test->traces]
                    : 0;
    }
    tlrs_ranks_sum(space->ranks, traces, columns * test->traces * nt);
}

/* The shot is R's response to a Ricker wavelet at the station. */
static void load(tlrs_scale_test *test, double *shot) {
    tlrs_equations *e = &test->equations;
    const int64_t nt = e->space.most_samples,
                  reach = tlrs_min((int64_t)(2 * test->pulse), (nt - 1) / 2),
                  station = test->sample->choice.stations[0] -
                            tlrs_own_traces(e->r.loaded, TLRS_RECEIVERS).first;
    for (int64_t i = 0; i < e->space.traces * TIMES; i++) {
        const double end = end_of_window(nt, i % TIMES);
        tlrs_window_set(&e->window, i / TIMES, i % TIMES, (end + test->pulse) / 2,
                        (end - test->pulse) / 2);
    }
    tlrs_equations_use_windows(e, (tlrs_span){0, nt});
    memset(test->field.host, 0, (size_t)field_bytes(test));
    for (int64_t t = -reach; station >= 0 && station < e->space.traces && t <= reach; t++) {
        const double squared = pow(2.5 * (double)t / test->pulse, 2);
        for (int64_t c = 0; c < TIMES; c++)
            test->field.host[((t + reach) * e->space.traces + station) * TIMES + c] =
                (float)((1 - 2 * squared) * exp(-squared));
    }
    tlrs_device_transfer(e->space.device, test->field.device, test->field.host, field_bytes(test));
    const tlrs_block field = tlrs_block_in(&e->space, test->field.device);
    tlrs_op_apply(&e->r.op, tlrs_block_on(field, (tlrs_span){-reach, 2 * reach + 1}), test->shot);
    TLRS_SUM(&e->space, field, {test->shot, .gain = 1});
    fetch(test, 1, shot);
}

static tlrs_status predict(tlrs_scale_test *test, double scale, tlrs_error *err) {
    tlrs_equations *e = &test->equations;
    const tlrs_block field = tlrs_block_in(&e->space, test->field.device);
    e->gain = (float)(scale * e->r.loaded->unit);
    tlrs_op_apply(&e->window.op, test->shot, field);
    tlrs_op_apply(e->w_r_star, field, tlrs_block_in(&e->space, e->solver.rhs));
    TLRS_TRY(tlrs_solver_run(&e->solver, err));
    e->r.op.apply(&e->r.op, (tlrs_call){.gain = e->gain,
                                        .x = tlrs_block_in(&e->space, e->solver.solution),
                                        .y = field});
    fetch(test, TIMES, test->multiples);
    return tlrs_device_check(e->space.device, e->space.ranks, err);
}

typedef struct {
    double before, after, subtracted; /* L1 norms */
    double count, next_gain;          /* The second is one step of reweighted least squares on. */
} fit;

static fit try_gain(const tlrs_scale_test *test, const double *shot, double gain, double corner) {
    const int64_t nt = test->equations.space.samples.count;
    double product = 0, energy = 0;
    fit sums = {0};
    for (int64_t i = 0; i < TIMES * test->traces; i++)
        for (int64_t t = (int64_t)(end_of_window(nt, i / test->traces) + test->pulse);
             (double)t < FITTED * (double)nt; t++) {
            const double d = shot[i % test->traces * nt + t], m = test->multiples[i * nt + t],
                         residual = fabs(d + gain * m), weight = tlrs_ratio(1, residual + corner);
            product -= weight * d * m;
            energy += weight * m * m;
            sums.before += fabs(d);
            sums.after += residual;
            sums.subtracted += fabs(gain * m);
            sums.count++;
        }
    sums.next_gain = tlrs_ratio(product, energy);
    return sums;
}

tlrs_status tlrs_scale_test_run(tlrs_scale_test *test, double level, double *scale,
                                tlrs_error *err) {
    double *shot = test->multiples + TIMES * test->traces * test->equations.space.most_samples;
    load(test, shot);
    *scale = tlrs_ratio(FIRST_LEVEL, level);
    for (int round = 0; round<ROUNDS && * scale> 0; round++) {
        *scale = fmin(*scale, HIGHEST_LEVEL / level);
        TLRS_TRY(predict(test, *scale, err));
        fit best = try_gain(test, shot, 0, 0);
        const double corner = 0.02 * tlrs_ratio(best.before, best.count);
        for (int i = 0; i < REWEIGHTINGS; i++)
            best = try_gain(test, shot, i ? best.next_gain : 1, corner);
        const bool tells =
            best.next_gain > 0 && best.before - best.after > LEAST_YIELD * best.subtracted;
        *scale *= tells ? pow(best.next_gain, 1 / GROWTH) : 0;
        tlrs_ranks_broadcast(test->equations.space.ranks, 0, scale, sizeof *scale);
    }
    return TLRS_OK;
}
