#include "survey/regular/velocity_scan.h"

#include "core/scratch.h"

#include <complex.h>
#include <string.h>

enum { MOST_PAIRS = 96, TRIALS = 32 };
static const double SLOWEST_SHARE = 0.8;              /* of the water's velocity */
static const double LEAST_CHANGE = 0.2, FURTHEST = 4; /* spacings */

typedef struct {
    double spacing;
    int64_t seen;
    int64_t traces[MOST_PAIRS][2];
} pair_sample;

/* Each pair of neighbours has an equal chance of a place in the sample. */
static tlrs_status collect(void *state, const tlrs_trace_ends *ends, int64_t count,
                           tlrs_error *err) {
    (void)err;
    pair_sample *sample = state;
    for (int64_t i = 1; i < count; i++) {
        const double(*a)[3] = ends[i - 1].at, (*b)[3] = ends[i].at;
        const double change = tlrs_map_distance(a[0], a[1]) - tlrs_map_distance(b[0], b[1]);
        if (fabs(change) < LEAST_CHANGE * sample->spacing ||
            tlrs_map_distance(a[0], b[0]) + tlrs_map_distance(a[1], b[1]) >
                FURTHEST * sample->spacing)
            continue;
        const int64_t seen = sample->seen++;
        const int64_t slot = seen < MOST_PAIRS
                                 ? seen
                                 : (int64_t)(tlrs_random_bits(0, seen) % (uint64_t)sample->seen);
        if (slot >= MOST_PAIRS) continue;
        sample->traces[slot][0] = ends[i - 1].trace;
        sample->traces[slot][1] = ends[i].trace;
    }
    return TLRS_OK;
}

static double misfit_of(const tlrs_c32 *a, const tlrs_c32 *b, int64_t count) {
    double difference = 0, sum = 0;
    for (int64_t i = 0; i < count; i++) {
        const tlrs_c64 x = a[i], y = b[i];
        difference += creal((x - y) * conj(x - y));
        sum += creal(x * conj(x) + y * conj(y));
    }
    return sum > 0 ? difference / sum : 0;
}

/* The trials are evenly spaced in the square of the slowness, as the moveout is. */
static double velocity_of(const tlrs_assembly *assembly, double trial) {
    return SLOWEST_SHARE * assembly->job->regular.water_velocity * sqrt(TRIALS / (trial + 0.5));
}

tlrs_status tlrs_velocity_scan(const tlrs_recorded_traces *recorded, tlrs_moveout *moveout,
                               double *velocity, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_assembly *assembly = recorded->assembly;
    const tlrs_trace_header *headers = recorded->headers;
    const int64_t bins = recorded->axis.bins.count;
    pair_sample sample = {.spacing = assembly->regular->map.spacing};
    double misfit[TRIALS] = {0};
    tlrs_c32 *moved;
    TLRS_ALLOC(scratch, moved, bins, err);
    TLRS_TRY(tlrs_trace_index_visit_ends(assembly->index, collect, &sample, err));
    for (int64_t i = 0; i < tlrs_min(sample.seen, MOST_PAIRS); i++) {
        TLRS_TRY(tlrs_recorded_traces_read(recorded, sample.traces[i], 2, err));
        const tlrs_move move = {.from = tlrs_map_distance(headers[0].source, headers[0].receiver),
                                .to = tlrs_map_distance(headers[1].source, headers[1].receiver)};
        for (int trial = 0; trial < TRIALS; trial++) {
            tlrs_moveout_use(moveout,
                             &(tlrs_rms_velocity){1, (double[]){0, velocity_of(assembly, trial)}});
            memcpy(moved, recorded->spectra, (size_t)bins * sizeof *moved);
            tlrs_moveout_apply(moveout, move, moved);
            misfit[trial] += misfit_of(moved, recorded->spectra + bins, bins);
        }
    }
    int best = 0;
    for (int trial = 1; trial < TRIALS; trial++) best = misfit[trial] < misfit[best] ? trial : best;
    double refined = best;
    if (best > 0 && best < TRIALS - 1)
        refined += (misfit[best - 1] - misfit[best + 1]) /
                   (2 * (misfit[best - 1] - 2 * misfit[best] + misfit[best + 1]));
    *velocity = sample.seen ? velocity_of(assembly, refined) : 0;
    return TLRS_OK;
}
