#include "survey/regular/moveout.h"

#include "core/fast_length.h"
#include "core/parallel.h"
#include "io/text/table.h"

#include <complex.h>
#include <fftw3.h>
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

/* Slower is in km/s, faster is no rock's, and later is in milliseconds. */
static const double SLOWEST = 20, FASTEST_IN_TABLE = 2e4, LATEST = 60;

static tlrs_status check_table(const char *path, const tlrs_rms_velocity *velocity,
                               tlrs_error *err) {
    for (int64_t i = 0; i < velocity->count; i++) {
        const double *row = velocity->pairs + 2 * i;
        if (row[0] > LATEST || (i > 0 && row[0] <= row[-2]) || row[1] < SLOWEST ||
            row[1] > FASTEST_IN_TABLE)
            return TLRS_FAIL(
                err, TLRS_EDATA,
                "%s: has a velocity of %g at the time %g; give rising times in seconds, "
                "each followed by an rms velocity in m/s",
                path, row[1], row[0]);
    }
    return TLRS_OK;
}

tlrs_status tlrs_rms_velocity_open(tlrs_pool *pool, const char *setting, const char *text,
                                   tlrs_rms_velocity *velocity, tlrs_error *err) {
    char *end;
    double *pairs;
    const double constant = strtod(text, &end);
    if (*end) {
        TLRS_TRY(tlrs_pairs_read(pool, text, &pairs, &velocity->count, err));
        velocity->pairs = pairs;
        return check_table(text, velocity, err);
    }
    if (!(constant >= SLOWEST && isfinite(constant)))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: cannot use '%s'; give metres a second, at least %g, or a table of "
                         "time and velocity",
                         setting, text, SLOWEST);
    TLRS_ALLOC(pool, pairs, 2, err);
    pairs[1] = constant;
    *velocity = (tlrs_rms_velocity){1, pairs};
    return TLRS_OK;
}

/* A trace is read with a cubic from eight samples to its shortest period, and written with four, so
 * that a move to a longer offset may double its frequencies. */
typedef struct {
    tlrs_c32 *bins;
    float *fine, *coarse;
} workspace;

struct tlrs_moveout {
    tlrs_trace_target axis;
    int64_t length, recorded; /* of the coarse samples; there are twice as many fine ones */
    double step, water_velocity;
    double *slowness_squared; /* [recorded] */
    workspace *workspaces;    /* [thread] */
    fftwf_plan to_fine, from_coarse;
};

static void destroy_plans(void *object) {
    const tlrs_moveout *moveout = object;
    fftwf_destroy_plan(moveout->to_fine);
    fftwf_destroy_plan(moveout->from_coarse);
}

tlrs_status tlrs_moveout_make(tlrs_pool *pool, const tlrs_trace_target *axis, double water_velocity,
                              tlrs_moveout **made, tlrs_error *err) {
    const int64_t length = tlrs_fast_length(4 * axis->bins.count);
    TLRS_ALLOC(pool, *made, 1, err);
    tlrs_moveout *moveout = *made;
    *moveout = (tlrs_moveout){.axis = *axis,
                              .length = length,
                              .recorded = tlrs_ceil_div(axis->recorded * length, axis->nfft),
                              .step = axis->dt * (double)axis->nfft / (double)length,
                              .water_velocity = water_velocity};
    TLRS_ALLOC(pool, moveout->slowness_squared, moveout->recorded, err);
    TLRS_ALLOC(pool, moveout->workspaces, tlrs_thread_count(), err);
    for (workspace *own = moveout->workspaces; own < moveout->workspaces + tlrs_thread_count();
         own++) {
        TLRS_ALLOC(pool, own->bins, length + 1, err);
        TLRS_ALLOC(pool, own->fine, 2 * length + 2, err);
        TLRS_ALLOC(pool, own->coarse, length, err);
    }
    const workspace *first = moveout->workspaces;
    moveout->to_fine =
        fftwf_plan_dft_c2r_1d(2 * (int)length, first->bins, first->fine, FFTW_ESTIMATE);
    moveout->from_coarse =
        fftwf_plan_dft_r2c_1d((int)length, first->coarse, first->bins, FFTW_ESTIMATE);
    return tlrs_pool_defer(pool, destroy_plans, moveout, err);
}

void tlrs_moveout_use(tlrs_moveout *moveout, const tlrs_rms_velocity *velocity) {
    const double *row = velocity->pairs, *last = row + 2 * (velocity->count - 1);
    for (int64_t i = 0; i < moveout->recorded; i++) {
        const double t = moveout->axis.origin + (double)i * moveout->step;
        while (row < last && row[2] <= t) row += 2;
        const double speed = row == last || t <= row[0]
                                 ? row[1]
                                 : row[1] + (row[3] - row[1]) * (t - row[0]) / (row[2] - row[0]);
        moveout->slowness_squared[i] = 1 / (speed * speed);
    }
}

/* The time at the old place, or a negative one. The ray's angle in the water follows from the
 * hyperbola's slope. */
static double time_before(const tlrs_moveout *moveout, tlrs_move move, int64_t sample) {
    const double t = moveout->axis.origin + (double)sample * moveout->step;
    const double slowness_squared = moveout->slowness_squared[sample];
    const double squared = t * t + (move.from * move.from - move.to * move.to) * slowness_squared;
    if (t < 0 || squared <= 0) return -1;
    if (move.rise == 0) return sqrt(squared);
    const double vertical = 1 / (moveout->water_velocity * moveout->water_velocity) -
                            move.from * move.from * slowness_squared * slowness_squared / squared;
    return sqrt(squared) - (vertical > 0 ? move.rise * sqrt(vertical) : 0);
}

void tlrs_moveout_apply(const tlrs_moveout *moveout, tlrs_move move, tlrs_c32 *spectrum) {
    const workspace *own = moveout->workspaces + omp_get_thread_num();
    const int64_t bins = moveout->axis.bins.count, length = moveout->length;
    const bool has_nyquist = 2 * (bins - 1) == moveout->axis.nfft;
    const double rate = 2 / moveout->step;
    float *fine = own->fine;
    for (int64_t i = 0; i < bins; i++) own->bins[i] = spectrum[i] / (float)length;
    memset(own->bins + bins, 0, (size_t)(length + 1 - bins) * sizeof *own->bins);
    if (has_nyquist) own->bins[bins - 1] /= 2;
    fftwf_execute_dft_c2r(moveout->to_fine, own->bins, fine);
    memcpy(fine + 2 * length, fine, 2 * sizeof *fine);
    memset(own->coarse, 0, (size_t)length * sizeof *own->coarse);
    for (int64_t i = 0; i < moveout->recorded; i++) {
        const double time = time_before(moveout, move, i),
                     place = (time - moveout->axis.origin) * rate;
        if (!(time >= 0 && place >= 0 && place < 2 * (double)moveout->recorded)) continue;
        const int64_t n = (int64_t)place;
        const float u = (float)(place - (double)n), before = fine[n ? n - 1 : 2 * length - 1];
        own->coarse[i] = u * (u - 1) * ((u + 1) * fine[n + 2] - (u - 2) * before) / 6 +
                         (u + 1) * (u - 2) * ((u - 1) * fine[n] - u * fine[n + 1]) / 2;
    }
    fftwf_execute_dft_r2c(moveout->from_coarse, own->coarse, own->bins);
    memcpy(spectrum, own->bins, (size_t)bins * sizeof *spectrum);
    if (has_nyquist) spectrum[bins - 1] = 2 * crealf(spectrum[bins - 1]);
}
