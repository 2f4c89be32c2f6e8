/* A step is sound if one ten times as long, or a tenth as long, gives its column of J the same
 * size. */
#include "control/differences.h"

#include "core/scratch.h"

#include <math.h>

enum { MOST_DECADES = 16 };
static const double AGREEMENT = 0.05;
static const double SHORTEST = 1e-14, LONGEST = 1e-2; /* shares of a parameter */

typedef struct {
    double h, slope;
} trial;

typedef struct {
    trial last[2]; /* among the shorter steps, and among the longer ones */
    double usual, longest;
    bool settled;
} parameter;

tlrs_status tlrs_differences_make(tlrs_pool *pool, int64_t count, double difference,
                                  const double *x, tlrs_differences *made, tlrs_error *err) {
    *made = (tlrs_differences){.count = count, .difference = difference};
    TLRS_ALLOC(pool, made->least, count, err);
    TLRS_ALLOC(pool, made->share, count, err);
    for (int64_t j = 0; j < count; j++) {
        made->least[j] = difference * (isnormal(x[j]) ? fabs(x[j]) : 1);
        made->share[j] = difference;
    }
    return TLRS_OK;
}

void tlrs_differences_at(const tlrs_differences *self, const double *x, double *h) {
    for (int64_t j = 0; j < self->count; j++)
        h[j] = (x[j] + fmax(self->share[j] * fabs(x[j]), self->least[j])) - x[j];
}

static trial trial_of(const tlrs_differences *self, const double *grams, int64_t j, double h) {
    const int64_t order = self->count + 1;
    double sum = 0;
    for (int64_t group = 0; group < TLRS_SAMPLE_GROUPS; group++)
        sum += grams[group * order * order + (j + 1) * (order + 1)];
    return (trial){h, sqrt(sum) / h};
}

/* Sets the next steps on one side, and tells whether there are any. The rest keep their usual. */
static bool choose_steps(int64_t count, const parameter *all, const double *x, int side,
                         double *h) {
    bool any = false;
    for (int64_t j = 0; j < count; j++) {
        const double next = (x[j] + all[j].last[side].h * (side ? 10 : 0.1)) - x[j];
        const bool tries =
            !all[j].settled && next > SHORTEST * fabs(x[j]) && next <= all[j].longest;
        h[j] = tries ? next : all[j].usual;
        any |= tries;
    }
    return any;
}

tlrs_status tlrs_differences_revise(tlrs_differences *self, tlrs_sampler *sampler, const double *x,
                                    double *grams, bool *revised, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    parameter *all;
    double *h;
    *revised = false;
    TLRS_ALLOC(scratch, all, self->count, err);
    TLRS_ALLOC(scratch, h, self->count, err);
    tlrs_differences_at(self, x, h);
    TLRS_TRY(tlrs_sampler_grams(sampler, x, h, grams, err));
    for (int64_t j = 0; j < self->count; j++) {
        const trial first = trial_of(self, grams, j, h[j]);
        /* The model is never asked far from x, except by the step that a start at 0 would have. */
        const double longest = fmax(h[j] * fmax(1, LONGEST / self->difference), self->difference);
        all[j] = (parameter){{first, first}, h[j], .longest = 1.5 * longest};
    }
    for (int turn = 0; turn < 2 * MOST_DECADES; turn++) {
        const int side = turn % 2;
        if (!choose_steps(self->count, all, x, side, h)) continue;
        TLRS_TRY(tlrs_sampler_grams(sampler, x, h, grams, err));
        for (int64_t j = 0; j < self->count; j++) {
            if (h[j] == all[j].usual) continue;
            const trial before = all[j].last[side], now = trial_of(self, grams, j, h[j]);
            all[j].last[side] = now;
            all[j].settled = fabs(now.slope - before.slope) < AGREEMENT * before.slope;
            if (!all[j].settled || before.h == all[j].usual) continue;
            self->least[j] = h[j];
            self->share[j] = fmin(self->difference, h[j] / fabs(x[j]));
            *revised = true;
        }
    }
    return TLRS_OK;
}
