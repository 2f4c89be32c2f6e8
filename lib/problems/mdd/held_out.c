#include "problems/mdd/held_out.h"

#include "problems/mdd/system.h"

enum { ONE_IN = 10, SAMPLE = 8, DAMPINGS = 7, USUAL_DAMPINGS = 3 };
static const double DAMP_STEP = 1.778279410; /* Four of these make a factor of ten. */

typedef struct {
    tlrs_virtual_sources sample;
    tlrs_mdd_system system;
} trial;

/* In the order of the tiles, so that those held out are spread evenly over the survey. */
static tlrs_status hold_out(tlrs_pool *pool, const tlrs_deconvolution *mdd, const double **held_out,
                            tlrs_error *err) {
    const tlrs_tiling *order = tlrs_kernel_tiling(mdd->down, 0);
    int64_t *live, count = 0;
    double *held;
    TLRS_ALLOC(pool, live, order->station_count, err);
    TLRS_ALLOC(pool, held, order->station_count, err);
    for (int64_t i = 0; i < order->station_count; i++)
        if (!mdd->source_weights || mdd->source_weights[order->station[i]] > 0)
            live[count++] = order->station[i];
    if (count < 2)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: has too few sources to hold one out; give {iterations} and {damp} as numbers",
            mdd->down->name);
    const int64_t chosen = tlrs_max(1, (count + ONE_IN / 2) / ONE_IN);
    for (int64_t i = 0; i < chosen; i++) held[live[(2 * i + 1) * count / (2 * chosen)]] = 1;
    *held_out = held;
    return TLRS_OK;
}

/* The sample does not depend on the virtual sources that are listed, so neither does the choice. */
static tlrs_status take_sample(tlrs_pool *pool, const tlrs_virtual_sources *all,
                               tlrs_virtual_sources *sample, tlrs_error *err) {
    const int64_t count = tlrs_min(SAMPLE, all->stations.count);
    *sample = (tlrs_virtual_sources){.stations.count = count};
    TLRS_ALLOC(pool, sample->stations.xyz, 3 * count, err);
    TLRS_ALLOC(pool, sample->column, count, err);
    TLRS_ALLOC(pool, sample->receiver, count, err);
    for (int64_t i = 0; i < count; i++) {
        /* Multiples of the golden ratio do not line up with the rows of a grid. */
        const tlrs_span part = tlrs_share(all->stations.count, i, count);
        const int64_t item =
            part.first + (int64_t)(fmod(0.618034 * (double)(i + 1), 1) * (double)part.count);
        for (int axis = 0; axis < 3; axis++)
            sample->stations.xyz[3 * i + axis] = all->stations.xyz[3 * item + axis];
        sample->column[i] = all->column[item];
        sample->receiver[i] = all->receiver ? all->receiver[item] : 0;
    }
    return TLRS_OK;
}

static tlrs_status make_trial(tlrs_pool *pool, const tlrs_deconvolution *mdd, tlrs_job *job,
                              double damp, trial **made, tlrs_error *err) {
    TLRS_ALLOC(pool, *made, 1, err);
    tlrs_virtual_sources *sample = &(*made)->sample;
    *sample = *tlrs_upgoing_all(mdd->up);
    if (!tlrs_mdd_is_joint(mdd->options))
        TLRS_TRY(take_sample(pool, tlrs_upgoing_all(mdd->up), sample, err));
    const bool at_once = mdd->options->reciprocal || mdd->options->solver == TLRS_MDD_DIRECT;
    tlrs_mdd_shape shape = {
        .items = sample,
        .width = at_once ? sample->stations.count : tlrs_min(job->width, sample->stations.count),
        .regularisation = {damp, .iterations = mdd->regularisation->iterations}};
    TLRS_TRY(hold_out(pool, mdd, &shape.held_out, err));
    return tlrs_mdd_system_make(pool, mdd, job, &shape, &(*made)->system, err);
}

tlrs_status tlrs_held_out_count(tlrs_pool *pool, const tlrs_deconvolution *mdd, tlrs_job *job,
                                tlrs_error *err) {
    trial *made;
    return make_trial(pool, mdd, job, mdd->regularisation->damp, &made, err);
}

/* Gives the best count of iterations for this damping, and its misfit. */
static tlrs_status try_damping(tlrs_pool *scratch, tlrs_deconvolution *mdd, tlrs_job *job,
                               tlrs_regularisation *candidate, double *misfit, tlrs_error *err) {
    double misfits[TLRS_MOST_AUTO_ITERATIONS] = {0};
    trial *made = NULL;
    TLRS_TRY(tlrs_job_agree(job, make_trial(scratch, mdd, job, candidate->damp, &made, err), err));
    tlrs_mdd_system *system = &made->system;
    const int64_t total = made->sample.stations.count,
                  iterations = system->solver.settings.iterations,
                  counts = mdd->options->iterations == TLRS_MDD_AUTO ? iterations : 1;
    for (int64_t first = 0; first < total; first += system->shape.width) {
        const tlrs_span batches[2] = {{first, tlrs_min(system->shape.width, total - first)}};
        TLRS_TRY(tlrs_mdd_system_load(system, batches, err));
        TLRS_TRY(tlrs_mdd_system_solve(system, err));
        for (int64_t c = 0; c < batches[0].count; c++)
            for (int64_t i = 0; i < counts; i++)
                misfits[i] += pow(system->history[(c + 1) * iterations - counts + i], 2);
    }
    mdd->regularisation->applications += 3 * iterations + 1;
    tlrs_ranks_broadcast(&job->context->ranks, 0, misfits, sizeof misfits);
    int64_t best = 0;
    for (int64_t i = 1; i < counts; i++)
        if (misfits[i] < misfits[best]) best = i;
    if (counts > 1) candidate->iterations = best + 1;
    *misfit = misfits[best];
    return TLRS_OK;
}

/* The misfit falls and then rises with the damping, so the search ends where it rises. */
tlrs_status tlrs_held_out_choose(tlrs_deconvolution *mdd, tlrs_job *job, tlrs_error *err) {
    const int dampings = mdd->options->damp == TLRS_MDD_AUTO ? DAMPINGS : 1;
    tlrs_regularisation best = *mdd->regularisation;
    double least = INFINITY;
    for (int i = 0; i < dampings; i++) {
        tlrs_regularisation candidate = {mdd->regularisation->damp * pow(DAMP_STEP, i),
                                         mdd->regularisation->iterations, .settled = true};
        tlrs_pool scratch = {0};
        double misfit = 0;
        TLRS_TRY(
            tlrs_pool_finish(&scratch, try_damping(&scratch, mdd, job, &candidate, &misfit, err)));
        if (!(misfit < least)) break;
        best = candidate, least = misfit;
    }
    best.applications = mdd->regularisation->applications;
    *mdd->regularisation = best;
    return TLRS_OK;
}

void tlrs_held_out_effort(const tlrs_deconvolution *mdd, double *products, double *factors) {
    const tlrs_mdd_options *options = mdd->options;
    const int64_t all = tlrs_upgoing_all(mdd->up)->stations.count;
    const double trials = !tlrs_mdd_chooses(options)       ? 0
                          : options->damp == TLRS_MDD_AUTO ? USUAL_DAMPINGS
                                                           : 1;
    *products = trials * 3 * (double)mdd->regularisation->iterations *
                (double)(tlrs_mdd_is_joint(options) ? all : tlrs_min(SAMPLE, all));
    *factors = trials / (double)tlrs_mdd_trial_step(mdd->down);
}
