/* Every step draws a new sample, and judges its trial points on that same sample. The normal
 * equations are means over the sample, in units that give each column of J a size near 1. */
#include "control/fit.h"

#include "control/differences.h"
#include "core/scratch.h"

#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <string.h>

enum {
    GROUPS = TLRS_SAMPLE_GROUPS,
    LEAST_RESIDUALS = 128, /* in a sample, for each parameter */
    LEAST_BLOCKS = 64,     /* likewise */
    LONGEST_BLOCK = 256,
    AVERAGED_STEPS = 4,
    MOST_REVERSALS = 8,
    MOST_GROWTH = 256, /* of a sample, in search of a parameter's residuals */
    MOST_REVISIONS = 3 /* of the differences */
};
static const double FIRST_DAMPING = 1e-3, LEAST_DAMPING = 1e-10, MOST_DAMPING = 1e10;
static const double FINEST_DAMPING = 1e-15;      /* J'J is rounded at about this. */
static const double FAINT = 1e-9, COARSE = 0.03; /* changes of the residuals, by a difference */
static const double NOISE_MARGIN = 3; /* Between the minima of two samples it would be 2. */
/* Shares of the misfit. */
static const double MOST_NOISE = 0.01;  /* that one sample's minimum may lie above the true one */
static const double NEGLIGIBLE = 1e-10; /* a fall that is not worth a step */
static const double UNRESOLVED = 1e-4;  /* a fall that finite differences may promise in vain */

typedef struct {
    const tlrs_fit *fit;
    tlrs_sampler sampler;
    int p;
    double *x;
    double *grams, *normal, *factor; /* [group][p + 1][p + 1], and two of [p][p] */
    tlrs_differences differences;
    double *h, *slope; /* Slopes are the sizes of J's columns. */
    double *gradient, *step, *last_move, *spare;
    double misfit, damping, least_damping, steepest;
    double fall, noise; /* that Gauss-Newton promises, and the part that sampling explains */
    int averaged, reversals, revisions;
    int64_t most_blocks;
    bool was_sparse;
} search;

static double unit_of(const search *work, int j) {
    return work->slope[j] > 0 ? work->slope[j] : 1;
}

static const double *gram_of(const search *work, int64_t group) {
    return work->grams + group * (work->p + 1) * (work->p + 1);
}

static double over_groups(const search *work, int i, int j) {
    double sum = 0;
    for (int group = 0; group < GROUPS; group++) sum += gram_of(work, group)[j * (work->p + 1) + i];
    return sum / (double)work->sampler.size;
}

/* Whether the sample all but misses the residuals of some parameter: one group has most of its
 * column, or it has none although an earlier sample had. A step would then fit those few. */
static bool is_too_sparse(const search *work) {
    for (int j = 1; j <= work->p; j++) {
        const double sum = over_groups(work, j, j) * (double)work->sampler.size;
        if (sum == 0 && work->slope[j - 1] > 0) return true;
        for (int group = 0; group < GROUPS; group++)
            if (gram_of(work, group)[j * (work->p + 2)] > sum / 2) return true;
    }
    return false;
}

static tlrs_status draw_sample(search *work, tlrs_error *err) {
    tlrs_sampler *sampler = &work->sampler;
    tlrs_differences_at(&work->differences, work->x, work->h);
    for (;; sampler->blocks = tlrs_min(2 * sampler->blocks, work->most_blocks)) {
        TLRS_TRY(tlrs_sampler_grams(sampler, work->x, work->h, work->grams, err));
        if (sampler->blocks >= work->most_blocks || !is_too_sparse(work)) return TLRS_OK;
        work->was_sparse = true;
    }
}

static tlrs_status linearise(search *work, tlrs_error *err) {
    const int p = work->p;
    TLRS_TRY(draw_sample(work, err));
    for (int j = 0; j <= p; j++)
        if (!isfinite(over_groups(work, j, j)))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "residual: gives NaN or Inf at or just beside the present x; repair "
                             "the data, or start elsewhere");
    /* A column may be faint in one sample by chance, so its size fades only with the misfit. */
    const double misfit = over_groups(work, 0, 0),
                 kept = misfit < work->misfit ? sqrt(misfit / work->misfit) / 2 : 0.5;
    work->misfit = misfit;
    for (int j = 0; j < p; j++)
        work->slope[j] =
            fmax(sqrt(over_groups(work, j + 1, j + 1)) / work->h[j], kept * work->slope[j]);
    for (int j = 0; j < p; j++) work->spare[j] = 1 / (work->h[j] * unit_of(work, j));
    for (int j = 0; j < p; j++) {
        work->gradient[j] = over_groups(work, j + 1, 0) * work->spare[j];
        for (int i = 0; i < p; i++)
            work->normal[j * p + i] =
                over_groups(work, i + 1, j + 1) * work->spare[i] * work->spare[j];
    }
    return TLRS_OK;
}

/* Gives the damping that was used, which is raised if rounding leaves no factor. */
static double find_step(search *work, double damping) {
    const int p = work->p;
    for (;;) {
        memcpy(work->factor, work->normal, (size_t)p * (size_t)p * sizeof *work->factor);
        for (int j = 0; j < p; j++) {
            work->factor[j * p + j] += damping;
            work->step[j] = -work->gradient[j];
        }
        if (LAPACKE_dposv_work(LAPACK_COL_MAJOR, 'L', p, 1, work->factor, p, work->step, p) == 0 ||
            damping > MOST_DAMPING)
            return damping;
        damping *= 10;
    }
}

/* Finds a step, and gives the fall of the misfit that the linear model promises for it. */
static double promise(search *work, double damping) {
    damping = find_step(work, damping);
    return damping * cblas_ddot(work->p, work->step, 1, work->step, 1) -
           cblas_ddot(work->p, work->gradient, 1, work->step, 1);
}

/* Measures the fall of the sample's misfit that the step brings. */
static tlrs_status try_step(search *work, double *fall, tlrs_error *err) {
    double sums[GROUPS], misfit = 0;
    for (int j = 0; j < work->p; j++)
        work->spare[j] = work->x[j] + work->step[j] / unit_of(work, j);
    TLRS_TRY(tlrs_sampler_grams(&work->sampler, work->spare, NULL, sums, err));
    for (int group = 0; group < GROUPS; group++) misfit += sums[group] / (double)work->sampler.size;
    *fall = work->misfit - misfit;
    return TLRS_OK;
}

/* The least damping keeps redundant parameters from drifting. It also hides what nearly parallel
 * columns could gain, as those of a slope and an intercept far from the origin. So it is lowered if
 * a trial bears that gain out. */
static tlrs_status lower_least_damping(search *work, tlrs_error *err) {
    const double usual = promise(work, work->least_damping),
                 wanted = usual + fmax(usual / 2, UNRESOLVED * work->misfit);
    double damping = FINEST_DAMPING, fall;
    while (damping < work->least_damping && promise(work, damping) > wanted) {
        TLRS_TRY(try_step(work, &fall, err));
        if (fall > wanted) work->damping = work->least_damping = damping;
        damping *= 10;
    }
    return TLRS_OK;
}

/* After the sample's Gauss-Newton step, the groups' gradients add up to nothing. Their scatter
 * estimates that of the whole sample's, whatever the correlation within a block. */
static void measure_noise(search *work) {
    const int p = work->p;
    const double size = (double)work->sampler.size;
    find_step(work, work->least_damping);
    work->fall = -cblas_ddot(p, work->gradient, 1, work->step, 1);
    work->noise = 0;
    for (int group = 0; group < GROUPS; group++) {
        for (int j = 0; j < p; j++) {
            const double *column = gram_of(work, group) + (int64_t)(j + 1) * (p + 1);
            double sum = column[0];
            for (int i = 0; i < p; i++)
                sum += column[i + 1] * work->step[i] / (work->h[i] * unit_of(work, i));
            work->spare[j] = sum / (size * work->h[j] * unit_of(work, j));
        }
        cblas_dtrsv(CblasColMajor, CblasLower, CblasNoTrans, CblasNonUnit, p, work->factor, p,
                    work->spare, 1);
        work->noise += cblas_ddot(p, work->spare, 1, work->spare, 1);
    }
    work->noise *= (1 - size / (double)work->fit->count) * GROUPS / (GROUPS - 1);
}

/* Raises the damping until a step lowers the sample's misfit, and says whether one did. */
static tlrs_status descend(search *work, bool *found, tlrs_error *err) {
    for (*found = false; !*found && work->damping < MOST_DAMPING;) {
        const double promised = promise(work, work->damping);
        double fall;
        TLRS_TRY(try_step(work, &fall, err));
        const double share = fall / promised;
        *found = share > 0.05;
        work->damping *= share > 0.75 ? 0.1 : share > 0.25 ? 1 : 6;
        work->damping = fmax(work->damping, work->least_damping);
    }
    return TLRS_OK;
}

/* Step k among those that see only noise goes 1 / k of its way, which averages their minima. */
static void move(search *work) {
    double along_last = 0;
    for (int j = 0; j < work->p; j++) {
        along_last -= work->gradient[j] * unit_of(work, j) * work->last_move[j];
        work->last_move[j] = work->step[j] / unit_of(work, j) / fmax(1, work->averaged);
        work->x[j] += work->last_move[j];
    }
    work->reversals += along_last < 0 && work->averaged == 0;
}

/* A sample is too small if its noise matters, or if it keeps undoing the step before. The second
 * shows the noise of residuals so rare that one group has them all. */
static void adapt_sample(search *work) {
    tlrs_sampler *sampler = &work->sampler;
    const bool too_noisy = work->averaged > 1 && work->noise > MOST_NOISE * work->misfit;
    if (!too_noisy && work->reversals < MOST_REVERSALS) return;
    sampler->blocks = tlrs_min(2 * sampler->blocks, tlrs_sampler_all_blocks(sampler));
    work->averaged = work->reversals = 0;
}

/* Whether the step is at most this share of x, when each parameter counts by its effect. */
static bool step_is_within(const search *work, double share) {
    double size = 0;
    for (int j = 0; j < work->p; j++) size = hypot(size, work->x[j] * work->slope[j]);
    return cblas_dnrm2(work->p, work->step, 1) <= share * size;
}

/* Whether a search that finds no descent is as near a minimum as its differences can tell. */
static bool is_at_minimum(search *work) {
    find_step(work, FIRST_DAMPING);
    return step_is_within(work, work->fit->difference) ||
           work->fall <= fmax(UNRESOLVED * work->misfit, NOISE_MARGIN * work->noise);
}

/* After a very bad start the gradient falls far while the fit is still poor. Its fall therefore
 * counts only if the Gauss-Newton step is short, or would gain little. */
static bool has_fallen(search *work) {
    const double stop = work->fit->stop, gradient = cblas_dnrm2(work->p, work->gradient, 1);
    work->steepest = fmax(work->steepest, gradient);
    return gradient <= stop * work->steepest &&
           (work->fall <= MOST_NOISE * work->misfit || step_is_within(work, sqrt(stop)));
}

/* With new differences, the search starts afresh from the present x. */
static tlrs_status revise(search *work, bool *revised, tlrs_error *err) {
    TLRS_TRY(tlrs_differences_revise(&work->differences, &work->sampler, work->x, work->grams,
                                     revised, err));
    if (!*revised) return TLRS_OK;
    memset(work->slope, 0, (size_t)work->p * sizeof *work->slope);
    work->damping = FIRST_DAMPING;
    work->steepest = 0;
    work->averaged = 0;
    return TLRS_OK;
}

/* A difference that changes the first residuals much may be far too long. One step with it could
 * throw its parameter out of the data's reach. */
static tlrs_status review_start(search *work, tlrs_error *err) {
    bool doubtful = false, revised;
    for (int j = 0; j < work->p; j++)
        doubtful |= work->slope[j] * work->h[j] > COARSE * sqrt(work->misfit);
    if (!doubtful) return TLRS_OK;
    TLRS_TRY(revise(work, &revised, err));
    return linearise(work, err);
}

typedef enum { GOING_ON, ENDED, STUCK } outcome;

static tlrs_status take_step(search *work, bool is_first, outcome *result, tlrs_error *err) {
    bool found;
    TLRS_TRY(linearise(work, err));
    if (is_first) TLRS_TRY(review_start(work, err));
    TLRS_TRY(lower_least_damping(work, err));
    measure_noise(work);
    *result = ENDED;
    if (has_fallen(work) || work->fall <= NEGLIGIBLE * work->misfit) return TLRS_OK;
    work->averaged = work->fall <= NOISE_MARGIN * work->noise ? work->averaged + 1 : 0;
    TLRS_TRY(descend(work, &found, err));
    if (!found) {
        if (!is_at_minimum(work)) *result = STUCK;
        return TLRS_OK;
    }
    move(work);
    adapt_sample(work);
    if (work->averaged < AVERAGED_STEPS) *result = GOING_ON;
    return TLRS_OK;
}

/* A search may seem to end because J is wrong. The signs are steps that fell short of their
 * promise, and a column so sparse or faint that it may be rounding. */
static tlrs_status review_end(search *work, outcome *result, tlrs_error *err) {
    bool doubtful = work->damping > FIRST_DAMPING || work->was_sparse, revised = false;
    for (int j = 0; j < work->p; j++)
        doubtful |= work->slope[j] * work->h[j] < FAINT * sqrt(work->misfit);
    if (doubtful && work->revisions++ < MOST_REVISIONS) TLRS_TRY(revise(work, &revised, err));
    if (revised) *result = GOING_ON;
    return TLRS_OK;
}

static tlrs_status iterate(search *work, tlrs_fit_summary *summary, tlrs_error *err) {
    const tlrs_fit *fit = work->fit;
    while ((double)summary->iterations < fit->iterations) {
        outcome result;
        work->sampler.seed = tlrs_random_bits((uint64_t)fit->seed, (uint64_t)summary->iterations++);
        TLRS_TRY(take_step(work, summary->iterations == 1, &result, err));
        if (result != GOING_ON) TLRS_TRY(review_end(work, &result, err));
        if (result == ENDED) return TLRS_OK;
        if (result == STUCK)
            return TLRS_FAIL(
                err, TLRS_ENUMERIC,
                "residual: no step lowers the misfit; make it smooth in x and the same "
                "at every call, or raise {difference} above its rounding");
    }
    return TLRS_FAIL(
        err, TLRS_ENUMERIC,
        "the fit has not settled in %lld step(s); raise {iterations} or {fraction}, or "
        "start nearer",
        (long long)summary->iterations);
}

static void size_sample(const tlrs_fit *fit, tlrs_sampler *sampler) {
    const int64_t size = tlrs_max((int64_t)ceil(fit->fraction * (double)fit->count),
                                  LEAST_RESIDUALS * fit->parameters);
    sampler->block_length = fit->block > 0
                                ? (int64_t)fit->block
                                : tlrs_min(LONGEST_BLOCK, size / (LEAST_BLOCKS * fit->parameters));
    sampler->blocks = tlrs_min(tlrs_max(tlrs_ceil_div(size, sampler->block_length), GROUPS),
                               tlrs_sampler_all_blocks(sampler));
}

tlrs_status tlrs_fit_run(const tlrs_lapack *lapack, const tlrs_fit *fit, double *x,
                         tlrs_fit_summary *summary, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int64_t p = fit->parameters;
    search work = {fit,
                   {lapack, fit->function, fit->state, p, .count = fit->count},
                   (int)p,
                   .damping = FIRST_DAMPING,
                   .least_damping = LEAST_DAMPING};
    double **const vectors[] = {&work.h,    &work.slope,     &work.gradient,
                                &work.step, &work.last_move, &work.spare};
    *summary = (tlrs_fit_summary){.unseen = -1};
    work.x = x;
    size_sample(fit, &work.sampler);
    work.most_blocks =
        tlrs_min(MOST_GROWTH * work.sampler.blocks, tlrs_sampler_all_blocks(&work.sampler));
    TLRS_TRY(tlrs_sampler_make(scratch, &work.sampler, err));
    TLRS_ALLOC(scratch, work.grams, GROUPS * (p + 1) * (p + 1), err);
    TLRS_ALLOC(scratch, work.normal, p * p, err);
    TLRS_ALLOC(scratch, work.factor, p * (p + 1), err);
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++)
        TLRS_ALLOC(scratch, *vectors[i], 2 * p, err);
    TLRS_TRY(tlrs_differences_make(scratch, p, fit->difference, x, &work.differences, err));
    const tlrs_status status = iterate(&work, summary, err);
    summary->misfit = work.misfit;
    summary->evaluated = work.sampler.evaluated;
    summary->sampled = work.sampler.size;
    for (int64_t j = p - 1; j >= 0; j--)
        if (work.normal[j * p + j] == 0) summary->unseen = j;
    return status;
}
