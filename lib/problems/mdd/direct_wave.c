#include "problems/mdd/direct_wave.h"

#include "core/numeric.h"

#include <math.h>

static const double SLOWEST = 1000, SPEED_STEP = 1.005; /* m/s, and up to six times that */
enum { SPEEDS = 360, DELAYS_A_PERIOD = 16 };
enum { EARLIEST = -1, LATEST = 6 }; /* of the delays, in periods */
enum { SHARES = 64, MOST_SHARE = 3 };

typedef struct {
    const tlrs_ray *rays;
    const float *envelopes;
    int64_t count, samples;
} sample;

static double envelope_at(const sample *of, int64_t ray, double time) {
    if (!(time >= 0 && time < (double)(of->samples - 1))) return 0;
    const float *at = of->envelopes + ray * of->samples + (int64_t)time;
    return at[0] + (time - floor(time)) * (at[1] - at[0]);
}

static double distance(tlrs_ray ray) {
    return hypot(ray.offset, ray.node_depth - ray.source_depth);
}

/* The ghost comes from the source's image above the surface. The earliest multiple has met a sea
 * bed at the node, and then the surface. */
double tlrs_direct_wave_end(const tlrs_direct_wave *wave, tlrs_ray ray) {
    const double ghost = ray.node_depth + ray.source_depth,
                 multiple = 3 * ray.node_depth - ray.source_depth;
    return wave->delay + hypot(ray.offset, ghost + wave->share * (multiple - ghost)) / wave->step;
}

static tlrs_direct_wave stack_best(const sample *of, double dt, double period) {
    enum { DELAYS = (LATEST - EARLIEST) * DELAYS_A_PERIOD };
    tlrs_direct_wave best = {.step = SLOWEST * dt};
    double most = 0;
    for (int speed = 0; speed < SPEEDS; speed++) {
        const double step = SLOWEST * pow(SPEED_STEP, speed) * dt;
        double stacks[DELAYS] = {0};
        for (int64_t i = 0; i < of->count; i++) {
            const double first = distance(of->rays[i]) / step + EARLIEST * period;
            for (int k = 0; k < DELAYS; k++)
                stacks[k] += envelope_at(of, i, first + period * k / DELAYS_A_PERIOD);
        }
        for (int k = 0; k < DELAYS; k++)
            if (stacks[k] > most) {
                most = stacks[k];
                best = (tlrs_direct_wave){step, .delay = period *
                                                         (EARLIEST + (double)k / DELAYS_A_PERIOD)};
            }
    }
    return best;
}

/* The mean within `reach` samples of the cut. */
static double energy_along_cut(const sample *of, tlrs_direct_wave wave, int steps, int64_t reach) {
    double energy = 0;
    wave.share = (double)steps / SHARES;
    for (int64_t i = 0; i < of->count; i++) {
        const double cut = tlrs_direct_wave_end(&wave, of->rays[i]);
        for (int64_t lag = -reach; lag <= reach; lag++)
            energy += pow(envelope_at(of, i, cut + (double)lag), 2);
    }
    return energy / (double)(2 * reach + 1);
}

/* A quiet time must last, for the notch between a pulse and its bubble is none. Under nodes that
 * hang in the water the multiples come later, so the cut moves on while it gets quieter. */
tlrs_direct_wave tlrs_direct_wave_fit(const tlrs_ray *rays, const float *envelopes, int64_t count,
                                      int64_t samples, double dt, double period) {
    const sample of = {rays, envelopes, count, samples};
    tlrs_direct_wave wave = stack_best(&of, dt, period);
    double least = INFINITY, peak = 0;
    int best = 0;
    for (int steps = 0; steps <= SHARES || (best == steps - 1 && steps <= MOST_SHARE * SHARES);
         steps++) {
        const double energy = energy_along_cut(&of, wave, steps, llround(period));
        if (energy < least) least = energy, best = steps;
    }
    for (int64_t i = 0; i < count; i++)
        peak += pow(envelope_at(&of, i, wave.delay + distance(rays[i]) / wave.step), 2);
    wave.share = (double)best / SHARES;
    wave.overlap = peak > 0 ? energy_along_cut(&of, wave, best, 0) / peak : 1;
    return wave;
}
