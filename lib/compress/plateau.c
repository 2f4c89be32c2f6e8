#include "compress/plateau.h"

#include <math.h>

enum { FEWEST_VALUES = 8, STEPS_OF_LAW = 256 };
static const double EDGE_MARGIN = 1.05; /* The edge is blurred, and so are the stations' levels. */
static const double TERM_MARGIN = 4.0 / 3; /* Gavish and Donoho's threshold for a square matrix */
static const double MOST_MISFIT = 0.06;    /* between the shares of values below any energy */
static const double MOST_CROWDING = 0.5;

double tlrs_noise_edge(double variance, double rows, double columns) {
    return variance * (rows + columns + 2 * sqrt(rows * columns));
}

bool tlrs_term_is_signal(double energy, double variance, double rows, double columns) {
    return energy > TERM_MARGIN * tlrs_noise_edge(variance, rows, columns);
}

static double at(const double *energy, int64_t count, int64_t k) {
    return k < count ? energy[k] : 0;
}

/* Kolmogorov's distance of `size` values from the law with their mean and this aspect ratio. The
 * law is integrated over an angle, in which it is smooth. */
static double misfit(const double *energy, int64_t count, int64_t size, double mean, double ratio) {
    double expected = 0, worst = 0;
    int64_t above = 0;
    for (int step = 0; step < STEPS_OF_LAW; step++) {
        const double width = M_PI / STEPS_OF_LAW, middle = width * (step + 0.5),
                     edge = mean * (1 + ratio + 2 * sqrt(ratio) * cos(width * (step + 1)));
        expected += width * 2 / M_PI * sin(middle) * sin(middle) /
                    (1 + ratio + 2 * sqrt(ratio) * cos(middle));
        while (above < size && at(energy, count, above) > edge) above++;
        worst = fmax(worst, fabs((double)above / (double)size - expected));
    }
    return worst;
}

tlrs_plateau tlrs_plateau_find(const double *energy, int64_t count, double rows, double columns) {
    const int64_t all = (int64_t)fmin(rows, columns);
    const double longer = fmax(rows, columns), gap = sqrt(longer) - sqrt((double)all);
    tlrs_plateau found = {.rank = all, .ceiling = INFINITY};
    double sum = 0;
    for (int64_t k = all - 1; k >= 0; k--) {
        const double size = (double)(all - k), samples = longer - (double)k;
        sum += at(energy, count, k);
        const double variance = sum / (size * samples);
        if (at(energy, count, k) > EDGE_MARGIN * tlrs_noise_edge(variance, size, samples)) continue;
        found.rank = k;
        found.variance = variance;
    }
    const int64_t size = all - found.rank;
    if (size < FEWEST_VALUES || found.variance == 0) return found;
    if (longer > 2 * (double)all) found.ceiling = at(energy, count, all - 1) / (gap * gap);

    /* A signal that decays smoothly has a tail that could pass for noise. But it has about as many
     * values just above the tail as in the tail's upper half, and noise has few. */
    const double samples = longer - (double)found.rank, *tail = energy + found.rank,
                 edge = tlrs_noise_edge(found.variance, (double)size, samples),
                 median = at(energy, count, found.rank + size / 2);
    int64_t crowd = 0;
    while (crowd < found.rank && tail[-1 - crowd] * median < edge * edge) crowd++;
    found.is_noise = (double)crowd <= MOST_CROWDING * (double)size / 2 && 8 * size >= all &&
                     misfit(tail, count - found.rank, size, found.variance * samples,
                            (double)size / samples) <= MOST_MISFIT + 2 / (double)size;
    return found;
}
