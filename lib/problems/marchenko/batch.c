/* The solve of one batch, and what the run learns from its outcome. */
#include "problems/marchenko/reflection.h"
#include "problems/marchenko/run.h"

static const double MOST_DIVERGED = 0.1; /* of an image's points; more are no local fault */
static const double STALLED = 1e-2;      /* a relative residual */

static tlrs_status load_and_solve(tlrs_marchenko_run *run, tlrs_error *err) {
    tlrs_arrival_loader *direct = &run->focusing.direct;
    const tlrs_span segments = tlrs_job_batch(run->job);
    const bool is_last = run->step + 1 == run->steps;
    for (int64_t c = 0; run->turned && c < direct->count; c++)
        tlrs_arrivals_turn(direct->source, &direct->arrivals[c]);
    if (!run->turned)
        TLRS_TRY(tlrs_agree(direct->space.ranks,
                            tlrs_arrival_loader_take(direct, segments, run->step, err), err));
    TLRS_TRY(tlrs_focusing_load(&run->focusing, run->step > 0, err));
    if (!run->turned)
        tlrs_arrival_loader_look_ahead(direct, is_last ? tlrs_job_next_batch(run->job) : segments,
                                       is_last ? 0 : run->step + 1);
    return tlrs_focusing_solve(&run->focusing, run->summary->scale, err);
}

/* Collective. Counts the points of all groups at which R gained energy, and those that diverged. */
static void count_gains(const tlrs_marchenko_run *run, double *indefinite, double *diverged) {
    const tlrs_outcome *outcomes = run->focusing.equations.solver.outcomes;
    *indefinite = *diverged = 0;
    for (int64_t c = 0; c < run->focusing.direct.count; c++) {
        *indefinite += outcomes[c].indefinite;
        *diverged += tlrs_diverges(&outcomes[c]);
    }
    *indefinite = tlrs_job_sum(run->job, *indefinite);
    *diverged = tlrs_job_sum(run->job, *diverged);
}

/* Under a free surface, total reflection leaves the true system barely definite. A small error in R
 * then stalls a solve close to its answer, which is warned of but kept. Collective. */
static void keep_stalled(tlrs_marchenko_run *run) {
    tlrs_outcome *outcomes = run->focusing.equations.solver.outcomes;
    double kept = 0;
    for (int64_t c = 0; c < run->focusing.direct.count; c++) {
        if (!tlrs_diverges(&outcomes[c]) || outcomes[c].residual > STALLED) continue;
        outcomes[c].indefinite = false;
        kept++;
    }
    run->tallies.indefinite += tlrs_job_sum(run->job, kept);
}

static tlrs_status name_divergence(const tlrs_marchenko_run *run, tlrs_error *err) {
    const tlrs_focusing *f = &run->focusing;
    for (int64_t c = 0; c < f->direct.count; c++) {
        const double *xyz = f->direct.arrivals[c].xyz;
        if (!tlrs_diverges(&f->equations.solver.outcomes[c])) continue;
        tlrs_error_set(err, TLRS_ENUMERIC, "at (%g, %g, %g) a round trip through R gains energy",
                       xyz[0], xyz[1], xyz[2]);
        return tlrs_reflection_explain(TLRS_ENUMERIC, &run->kernel, run->summary->scale, err);
    }
    return TLRS_OK;
}

/* An R that is far too weak converges at once, to single scattering. */
static void tally_strength(tlrs_marchenko_run *run) {
    const tlrs_focusing *f = &run->focusing;
    double *strength = &run->tallies.strength, direct[TLRS_WIDEST_BLOCK], echo[TLRS_WIDEST_BLOCK];
    if (*strength >= TLRS_LEAST_STRENGTH) return;
    tlrs_block_dot(&f->equations.space, f->direct.block, f->direct.block, direct);
    tlrs_block_dot(f->equations.fields, f->f_minus, f->f_minus, echo);
    for (int64_t c = 0; c < f->direct.count; c++)
        *strength = fmax(*strength, sqrt(tlrs_ratio(echo[c], direct[c])));
    tlrs_ranks_max(&f->job->context->ranks, strength, 1);
}

/* Collective. A guess takes one product more. */
static void tally_applications(const tlrs_marchenko_run *run) {
    const tlrs_focusing *f = &run->focusing;
    tlrs_job_summary *summary = run->job->summary;
    double most = (double)(tlrs_solves_a_batch(run) *
                           tlrs_focusing_applications(run->options->method, run->shape.free_surface,
                                                      summary->iterations));
    for (int64_t c = 0; c < f->direct.count; c++)
        if (f->guess.made[c])
            most = fmax(most, (double)tlrs_focusing_applications(
                                  TLRS_GMRES, false, f->equations.solver.outcomes[c].iterations) +
                                  1);
    if (f->shape.guesses) {
        most = fmax(most, (double)summary->applications);
        tlrs_ranks_max(&run->job->context->ranks, &most, 1);
    }
    summary->applications = (int64_t)most;
}

static tlrs_status solve_and_tally(tlrs_marchenko_run *run, tlrs_error *err) {
    tlrs_focusing *f = &run->focusing;
    tlrs_job *job = run->job;
    double indefinite, diverged;
    bool mended = false;
    const tlrs_status status = tlrs_job_agree(job, load_and_solve(run, err), err);
    tlrs_rank_warnings_flush(&run->warnings);
    TLRS_TRY(status);
    if (run->shape.free_surface) keep_stalled(run);
    count_gains(run, &indefinite, &diverged);
    if (indefinite > 0 && !run->shape.free_surface)
        TLRS_TRY(tlrs_aliasing_mend(&run->aliasing, job, run->summary->scale, &mended, err));
    if (mended) {
        tlrs_focusing_scatter(f);
        TLRS_TRY(tlrs_job_agree(job, tlrs_focusing_solve(f, run->summary->scale, err), err));
        count_gains(run, &indefinite, &diverged);
    }
    const double total = (double)run->points->count,
                 spared = run->makes_image ? fmin(total - 1, fmax(1, MOST_DIVERGED * total)) : 0;
    run->tallies.indefinite += indefinite - diverged;
    run->tallies.diverged += diverged;
    if (run->tallies.diverged > spared)
        TLRS_TRY(tlrs_job_agree(job, name_divergence(run, err), err));

    /* The points that diverged are told of apart. */
    tlrs_outcome others[TLRS_WIDEST_BLOCK];
    int64_t count = 0;
    for (int64_t c = 0; c < f->direct.count; c++)
        if (!tlrs_diverges(&f->equations.solver.outcomes[c]))
            others[count++] = f->equations.solver.outcomes[c];
    run->tallies.unconverged += tlrs_job_tally(job, others, count, &run->tallies.residual);
    job->summary->converged = job->summary->converged && diverged == 0;
    tally_applications(run);
    tally_strength(run);
    return TLRS_OK;
}

tlrs_status tlrs_marchenko_solve(tlrs_marchenko_run *run, int64_t step, tlrs_error *err) {
    const tlrs_job *job = run->job;
    const tlrs_point_rounds rounds = {tlrs_job_two_rounds(job), tlrs_job_batch(job),
                                      tlrs_job_next_batch(job)};
    run->turned = false;
    run->step = step;
    run->steps = tlrs_segment_length(run->points, rounds.all.first);
    if (run->times && step == 0)
        TLRS_TRY(tlrs_traveltimes_share(run->times, &job->context->ranks, rounds, err));
    return solve_and_tally(run, err);
}

tlrs_status tlrs_marchenko_solve_turned(tlrs_marchenko_run *run, tlrs_error *err) {
    run->turned = true;
    return solve_and_tally(run, err);
}
