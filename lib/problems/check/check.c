#include "problems/check/check.h"

#include "core/scratch.h"
#include "problems/check/report.h"
#include "problems/check/scale_test.h"
#include "problems/marchenko/aliasing.h"
#include "problems/marchenko/reflection.h"

/* How far the scale may be from the one that the internal multiples give. That comes out too low
 * where they are predicted poorly, as under a small aperture. */
static const double SCALE_MARGIN = 0.12, POOR_FIT_MARGIN = 0.25;
static const double LEAST_SINGULAR_VALUE = 0.03; /* A water bottom alone gives more. */
static const double STEEP_RISE = 1.3;            /* within an octave */

typedef struct {
    const tlrs_check_options *options;
    tlrs_findings *findings;
    tlrs_kernel kernel;
    tlrs_shot_tests tests;
    tlrs_scale_test scale_test;
    tlrs_aliasing aliasing;
} check;

static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    check *work = state;
    TLRS_TRY(tlrs_aliasing_make(pool, job, &work->aliasing, err));
    TLRS_TRY(tlrs_shot_tests_make(pool, job, &work->tests, err));
    if (work->tests.obstacle) return TLRS_OK;
    return tlrs_scale_test_make(pool, &work->tests.sample, &work->tests.spectrum, &work->scale_test,
                                err);
}

static bool any_found(const tlrs_findings *findings, tlrs_fault first, tlrs_fault last) {
    for (tlrs_fault fault = first; fault <= last; fault++)
        if (tlrs_is_found(findings, fault)) return true;
    return false;
}

/* A small aperture also makes the singular values rise, but gently, and never above 1. */
static void judge_aliasing(const check *work) {
    tlrs_findings *findings = work->findings;
    if (any_found(findings, TLRS_WAVELET, TLRS_SURFACE_MULTIPLES)) {
        findings->reasons[TLRS_ALIASING] =
            "a wavelet or surface multiples hide it; mend them first";
        return;
    }
    const tlrs_aliasing *aliasing = &work->aliasing;
    const int64_t *bins = work->kernel.survey.bins;
    int64_t top = 0;
    double octave_below = 0;
    while (aliasing->norms[top] < aliasing->peak) top++;
    for (int64_t i = 0; 2 * bins[i] < bins[top]; i++)
        octave_below = fmax(octave_below, aliasing->norms[i]);
    if (aliasing->peak > STEEP_RISE * octave_below ||
        fabs(work->options->scale) * aliasing->peak > TLRS_MOST_SINGULAR_VALUE)
        findings->aliased_from = aliasing->onset;
    tlrs_judge(findings, TLRS_ALIASING, findings->aliased_from > 0);
}

static tlrs_status judge_scale(check *work, tlrs_error *err) {
    tlrs_findings *f = work->findings;
    const double given = work->options->scale, level = work->aliasing.usual;
    double yield = 0;
    f->scale = given != 0 ? given : 1;
    f->singular_value = fabs(f->scale) * level;
    if (any_found(f, 0, TLRS_ALIASING)) {
        f->reasons[TLRS_SCALE] = "the other faults change R's strength; mend them first";
        return TLRS_OK;
    }
    if (!work->tests.obstacle)
        TLRS_TRY(tlrs_scale_test_run(&work->scale_test, level, &f->best_scale, &yield, err));
    f->best_scale = copysign(f->best_scale, f->scale);
    if (given == 0 && f->best_scale != 0) {
        f->scale = f->best_scale;
        f->singular_value = f->scale * level;
    }
    const bool too_strong = f->singular_value > TLRS_MOST_SINGULAR_VALUE;
    const double ratio = tlrs_ratio(f->scale, f->best_scale),
                 most = too_strong ? TLRS_MOST_SINGULAR_VALUE
                                   : 1 + SCALE_MARGIN + POOR_FIT_MARGIN * (1 - yield);
    if (ratio > 0)
        tlrs_judge(f, TLRS_SCALE, ratio > most || ratio < 1 - SCALE_MARGIN);
    else if (given != 0 && (too_strong || f->singular_value < LEAST_SINGULAR_VALUE))
        tlrs_judge(f, TLRS_SCALE, true);
    else if (!work->tests.obstacle)
        f->reasons[TLRS_SCALE] =
            "the internal multiples are too weak, or too poorly predicted, to show it";
    return TLRS_OK;
}

static tlrs_status run_tests(void *state, tlrs_job *job, tlrs_error *err) {
    check *work = state;
    TLRS_TRY(tlrs_shot_tests_run(&work->tests, work->findings, err));
    TLRS_TRY(tlrs_aliasing_measure(&work->aliasing, job, err));
    if (!work->tests.obstacle) judge_aliasing(work);
    return judge_scale(work, err);
}

static tlrs_status finish(void *state, const tlrs_job *job, tlrs_error *err) {
    const check *work = state;
    if (!work->options->picture || job->context->ranks.rank > 0) return TLRS_OK;
    return tlrs_check_draw(work->options->picture, &work->kernel.survey, &work->tests,
                           work->aliasing.norms, work->findings, err);
}

static tlrs_status open_kernel(tlrs_pool *pool, check *work, const int64_t **source_trace,
                               tlrs_error *err) {
    TLRS_TRY(tlrs_kernel_open(pool, work->options->reflection, false, &work->kernel, err));
    return tlrs_reflection_match(pool, &work->kernel, source_trace, err);
}

tlrs_status tlrs_check(const tlrs_context *context, const tlrs_check_options *options,
                       tlrs_findings *findings, tlrs_job_summary *summary, tlrs_error *err) {
    TLRS_SCRATCH(pool);
    check work = {.options = options, .findings = findings};
    tlrs_problem problem = {.steps = {.make = make, .solve_batch = run_tests, .finish = finish},
                            .state = &work,
                            .kernel = &work.kernel,
                            .needs_fp32_accuracy = true,
                            .total = 1,
                            .unit = "checks"};
    TLRS_TRY(
        tlrs_agree(&context->ranks, open_kernel(pool, &work, &problem.source_trace, err), err));
    return tlrs_job_run(context, &options->job, &problem, (tlrs_destination){0}, summary, err);
}
