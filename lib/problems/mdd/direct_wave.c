#include "problems/mdd/direct_wave.h"

#include "core/numeric.h"

#include <math.h>

static const double SLOWEST = 1000, SPEED_STEP = 1.005; /* m/s, and up to six times that */
enum { SPEEDS = 360, DELAYS_A_PERIOD = 16 };
enum { EARLIEST = -1, LATEST = 6 }; /* of the delays, in periods */
enum { SHARES = 64, MOST_SHARE = 3, PROFILE = 8 * SHARES };
/* An arrival counts as a multiple from this share on, which allows for errors of the fit. It must
 * have this part of the energy of the strongest after it, and rise this far from its notch. */
enum { EARLIEST_MULTIPLE = 7 * SHARES / 8 };
static const double LOUD = 0.25, RISE = 1.5;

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

static bool is_loud(const double profile[PROFILE], int steps, int after) {
    for (int i = after; i < PROFILE; i++)
        if (profile[steps] <= LOUD * profile[i]) return false;
    return true;
}

static double direct_time(const tlrs_direct_wave *wave, tlrs_ray ray) {
    return wave->delay + distance(ray) / wave->step;
}

static double energy_behind_direct(const sample *of, const tlrs_direct_wave *wave, double lag) {
    double energy = 0;
    for (int64_t i = 0; i < of->count; i++)
        energy += pow(envelope_at(of, i, direct_time(wave, of->rays[i]) + lag), 2);
    return energy;
}

/* A bubble keeps its lag behind the direct wave, and a multiple closes in with the offset. */
static bool is_bubble(const sample *of, tlrs_direct_wave wave, int steps) {
    double energy = 0, moment = 0;
    wave.share = (double)steps / SHARES;
    for (int64_t i = 0; i < of->count; i++) {
        const double time = tlrs_direct_wave_end(&wave, of->rays[i]),
                     own = pow(envelope_at(of, i, time), 2);
        energy += own, moment += own * (time - direct_time(&wave, of->rays[i]));
    }
    return energy_behind_direct(of, &wave, moment / energy) > energy;
}

/* The last minimum of the energy before the first multiple, or PROFILE if none stands out. */
static int notch_before_multiple(const sample *of, tlrs_direct_wave wave,
                                 const double profile[PROFILE]) {
    for (int i = 1, notch = 0; i + 1 < PROFILE; i++) {
        if (profile[i] <= profile[i - 1])
            notch = i;
        else if (i >= EARLIEST_MULTIPLE && profile[i] >= profile[i + 1] &&
                 profile[i] > RISE * profile[notch] && is_loud(profile, i, i) &&
                 !is_bubble(of, wave, i))
            return notch;
    }
    return PROFILE;
}

/* A quiet time must last, for the notch between a pulse and its bubble is none. Under nodes that
 * hang in the water the multiples come later, so the cut moves on while it gets quieter. In shallow
 * water the first lasting quiet follows a multiple, and the notch before that must serve. */
tlrs_direct_wave tlrs_direct_wave_fit(const tlrs_ray *rays, const float *envelopes, int64_t count,
                                      int64_t samples, double dt, double period) {
    const sample of = {rays, envelopes, count, samples};
    tlrs_direct_wave wave = stack_best(&of, dt, period);
    double least = INFINITY, profile[PROFILE];
    int best = 0;
    for (int steps = 0; steps <= SHARES || (best == steps - 1 && steps <= MOST_SHARE * SHARES);
         steps++) {
        const double energy = energy_along_cut(&of, wave, steps, llround(period));
        if (energy < least) least = energy, best = steps;
    }
    for (int i = 0; i < PROFILE; i++) profile[i] = energy_along_cut(&of, wave, i, 0);
    best = (int)tlrs_min(best, notch_before_multiple(&of, wave, profile));
    const double peak = energy_behind_direct(&of, &wave, 0);
    wave.share = (double)best / SHARES;
    wave.overlap = peak > 0 ? profile[best] / peak : 1;
    wave.may_cut_multiple = best >= EARLIEST_MULTIPLE && is_loud(profile, SHARES, best);
    return wave;
}
