#include "survey/separation/smooth_response.h"

#include <complex.h>
#include <lapacke.h>
#include <math.h>

enum { MOST_TERMS = 6, ROUNDS = 5, DELAY_STEPS = 64 };
static const double WORTHWHILE = 0.7; /* a richer model must cut the misfit to this share */

static double misfit_of(tlrs_moments total) {
    const double energy = total.energy[0] + total.energy[1];
    return energy > 0 ? 1 - 2 * creal(total.cross) / energy : 1;
}

static tlrs_status measure(tlrs_pool *pool, const tlrs_trace_pairs *pairs, const tlrs_c64 *response,
                           double *misfit, double *least, tlrs_error *err) {
    tlrs_moments *pooled;
    TLRS_ALLOC(pool, pooled, pairs->survey->bin_count, err);
    TLRS_TRY(tlrs_match_sample(pairs, response, pooled, err));
    const tlrs_moments total = tlrs_moments_total(pooled, pairs->survey->bin_count);
    *misfit = misfit_of(total);
    *least = total.cross == 0 ? 1 : 1 - cabs(total.cross) / sqrt(total.energy[0] * total.energy[1]);
    return TLRS_OK;
}

tlrs_status tlrs_response_misfit(const tlrs_trace_pairs *pairs, const tlrs_c64 *response,
                                 double *misfit, double *least, tlrs_error *err) {
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, measure(&scratch, pairs, response, misfit, least, err));
}

static double frequency_of(const tlrs_trace_pairs *pairs, int64_t index) {
    return tlrs_bin_frequency(&pairs->survey->sampling, pairs->survey->bins[index]);
}

/* Gives the response the signed gain and the delay at the peak of the correlation. */
static void align(const tlrs_trace_pairs *pairs, const tlrs_moments *pooled, double most_delay,
                  tlrs_c64 *response) {
    const int64_t bins = pairs->survey->bin_count;
    const tlrs_moments total = tlrs_moments_total(pooled, bins);
    double peak = 0, delay = 0;
    for (int step = -DELAY_STEPS; step <= DELAY_STEPS; step++) {
        const double lag = most_delay * step / DELAY_STEPS;
        double sum = 0;
        for (int64_t i = 0; i < bins; i++)
            sum += creal(pooled[i].cross * cexp(-2 * M_PI * I * frequency_of(pairs, i) * lag));
        if (fabs(sum) > fabs(peak)) peak = sum, delay = lag;
    }
    for (int64_t i = 0; peak != 0 && i < bins; i++)
        response[i] *= copysign(sqrt(total.energy[0] / total.energy[1]), peak) *
                       cexp(2 * M_PI * I * frequency_of(pairs, i) * delay);
}

/* Fills the terms of the log amplitude or of the phase, and returns their count. Of degree 0 they
 * are a gain and a delay. Outside the band the polynomials stay at their last values. */
static int find_terms(const tlrs_trace_pairs *pairs, int64_t index, int degree, bool of_phase,
                      double terms[MOST_TERMS]) {
    const double frequency = frequency_of(pairs, index), reach = 3 * pairs->bandwidth;
    const double lowest = fmax(pairs->centre - reach, pairs->centre / 4);
    const double x = log(fmin(fmax(frequency, lowest), pairs->centre + reach) / pairs->centre);
    int count = 0;
    if (of_phase) terms[count++] = frequency / pairs->centre;
    for (int power = 0; power <= degree && (degree > 0 || !of_phase); power++)
        terms[count++] = pow(x, power);
    return count;
}

/* One Gauss-Newton step on the log amplitude or on the phase. */
static void take_step(const tlrs_trace_pairs *pairs, const tlrs_moments *pooled, int degree,
                      bool of_phase, tlrs_c64 *response) {
    double normal[MOST_TERMS + 1][MOST_TERMS] = {{0}}, step[2 * MOST_TERMS] = {0};
    double terms[MOST_TERMS] = {0};
    int count = 0;
    for (int64_t i = 0; i < pairs->survey->bin_count; i++) {
        const double *energy = pooled[i].energy;
        count = find_terms(pairs, i, degree, of_phase, terms);
        for (int j = 0; j < count; j++) {
            step[j] += terms[j] * (of_phase ? 2 * cimag(pooled[i].cross) : energy[0] - energy[1]);
            for (int k = 0; k < count; k++)
                normal[j][k] += (energy[0] + energy[1]) * (terms[j] * terms[k] + (j == k) * 1e-4);
        }
    }
    if (LAPACKE_dposv_work(LAPACK_COL_MAJOR, 'U', count, 1, normal[0], MOST_TERMS, step, count))
        return;
    for (int64_t i = 0; i < pairs->survey->bin_count; i++) {
        double change = 0;
        count = find_terms(pairs, i, degree, of_phase, terms);
        for (int j = 0; j < count; j++) change += step[j] * terms[j];
        response[i] *= cexp(of_phase ? I * change : change);
    }
}

/* In order of the freedom that they have. Each starts where the last of its kind ended. */
static const struct {
    bool on_guess;
    int degree;
} models[] = {{false, 0}, {true, 0}, {false, 2}, {true, 2}, {false, 4}};

tlrs_status tlrs_smooth_response_fit(tlrs_pool *pool, const tlrs_trace_pairs *pairs,
                                     const tlrs_c64 *guess, double most_delay,
                                     tlrs_fitted_response *fitted, tlrs_error *err) {
    const int64_t bins = pairs->survey->bin_count;
    tlrs_moments *pooled;
    tlrs_c64 *latest[2]; /* [on_guess] */
    TLRS_ALLOC(pool, pooled, bins, err);
    TLRS_ALLOC(pool, fitted->response, bins, err);
    for (int k = 0; k < 2; k++) {
        TLRS_ALLOC(pool, latest[k], bins, err);
        for (int64_t i = 0; i < bins; i++) latest[k][i] = k ? guess[i] : 1;
    }
    fitted->misfit = INFINITY;
    for (size_t m = 0; m < sizeof models / sizeof *models; m++) {
        tlrs_c64 *response = latest[models[m].on_guess];
        for (int round = 0; round <= ROUNDS; round++) {
            TLRS_TRY(tlrs_match_sample(pairs, response, pooled, err));
            if (round == 0 && models[m].degree == 0)
                align(pairs, pooled, most_delay, response);
            else if (round < ROUNDS)
                for (int k = 0; k < 2; k++) take_step(pairs, pooled, models[m].degree, k, response);
        }
        const double misfit = misfit_of(tlrs_moments_total(pooled, bins));
        if (!(misfit < WORTHWHILE * fitted->misfit)) continue;
        fitted->misfit = misfit;
        for (int64_t i = 0; i < bins; i++) fitted->response[i] = response[i];
    }
    return TLRS_OK;
}
