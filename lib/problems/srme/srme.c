/* P0 = cut(P + A P P0), shot by shot, and R = cut(A P0). */
#include "problems/srme/srme.h"

#include "core/scratch.h"
#include "io/text/number_list.h"
#include "problems/check/shot_tests.h"
#include "problems/marchenko/reflection.h"
#include "problems/srme/estimate.h"
#include "problems/srme/record_end.h"

#include <string.h>

enum { DATA, MULTIPLES };

static const double LEAST_DROP = 0.03, MOST_SPREAD = 0.2, LEAST_ZONES = 3;
static const double LEAST_KEPT = 0.6; /* of the long filter's drop, if it has found the wavelet */
static const double MOST_CHANGE = 0.05;
static const double MOST_GROWTH = 1.5; /* of a batch's norm; primaries are weaker than the data */

typedef struct {
    const tlrs_srme_options *options;
    tlrs_srme_summary *summary;
    tlrs_kernel kernel;
    const int64_t *source_trace;
    tlrs_survey survey; /* of the chosen shots */
    int64_t *stations;  /* of those */
    tlrs_source_filter source;
    tlrs_c64 *plain_dft; /* the factors that undo the transform's gains */
    tlrs_shot_tests tests;
    tlrs_sample sample;
    tlrs_shots shots;
    tlrs_block primaries;
    tlrs_window fade; /* only for deconvolved data */
    struct {
        tlrs_filter_estimate estimate; /* so that a resumed job keeps its filter to the last bit */
        double next_change, growth;
    } tallies;
} srme;

static tlrs_status make_review(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    return tlrs_shot_tests_make(pool, job, &((srme *)state)->tests, err);
}

static tlrs_status review(void *state, tlrs_job *job, tlrs_error *err) {
    return tlrs_shot_tests_warn(&((srme *)state)->tests, job, TLRS_WITH_WAVELET_AND_MULTIPLES, err);
}

static tlrs_status make_sample(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    return tlrs_sample_make(pool, &job->loaded, TLRS_SAMPLE_SHOTS, TLRS_SAMPLE_SHOTS,
                            &((srme *)state)->sample, err);
}

static void tell_of_filter(const srme *work, const tlrs_context *context) {
    const tlrs_filter_estimate *estimate = &work->tallies.estimate;
    if (estimate->empty)
        tlrs_note(context,
                  "the last %.3g s of the deconvolved record are empty, so the result fades out "
                  "before them",
                  (double)estimate->empty * work->survey.sampling.dt);
    tlrs_note(context,
              "the filter removes %.1f %% of a few shots' L1 norm, and differs by %.1f %% between "
              "near and far offsets and by %.1f %% between early and late multiples",
              100 * estimate->drop, 100 * estimate->spread, 100 * estimate->drift);
    if (estimate->drop < LEAST_DROP || estimate->spread > MOST_SPREAD)
        tlrs_warn(context,
                  "%s: the filter is poorly determined (it removes %.1f %% of a few shots, and "
                  "differs by %.0f %% between near and far offsets), so the result's scale and "
                  "wavelet are not reliable; check that the spread is wide and has no gap, that "
                  "the record holds surface multiples and no direct wave, and %s {signature}",
                  work->kernel.name, 100 * estimate->drop, 100 * estimate->spread,
                  work->source.has_signature ? "check" : "give");
    else if (estimate->drop < LEAST_KEPT * estimate->long_drop)
        tlrs_warn(
            context,
            "%s: the filter is poorly determined (its phase came from a fit that removed %.1f %% "
            "of a few shots, but it removes %.1f %%), as happens in shallow water or at short "
            "offsets, so the result's scale and wavelet are not reliable; give {signature}",
            work->kernel.name, 100 * estimate->long_drop, 100 * estimate->drop);
    else if (estimate->drift >
             (work->source.has_signature ? TLRS_MOST_DRIFT : TLRS_MOST_LONG_DRIFT))
        tlrs_warn(
            context,
            "%s: the filter is poorly determined (it differs by %.0f %% between early and late "
            "multiples), as happens if the spread is short beside the reflectors' depth or the "
            "multiples are weak, so the result's scale and wavelet are not reliable; use a wider "
            "spread%s, and test the scale with seis-check",
            work->kernel.name, 100 * estimate->drift,
            work->source.has_signature ? "" : tlrs_spell(" or give {signature}").text);
    else if (estimate->zones < LEAST_ZONES)
        tlrs_warn(
            context,
            "%s: the filter is poorly determined (the stations cover only %.1f Fresnel zones "
            "of the multiples, where %.0f are needed to predict them), so the result's scale "
            "and wavelet are not reliable; use a wider spread, and test the scale with seis-check",
            work->kernel.name, estimate->zones, LEAST_ZONES);
    if (!(work->summary->next_change <= MOST_CHANGE))
        tlrs_warn(context,
                  "%s: one more iteration would change a few shots by %.2g of their norm, so "
                  "multiples of high orders are left; raise {iterations} towards the record's "
                  "length over the water's two-way time",
                  work->kernel.name, work->summary->next_change);
}

static tlrs_status find_filter(void *state, tlrs_job *job, tlrs_error *err) {
    srme *work = state;
    tlrs_filter_estimate *estimate = &work->tallies.estimate;
    const double start = tlrs_seconds();
    const bool fits = job->group_index == 0 && job->resumed == 0;
    TLRS_TRY(tlrs_job_agree(
        job,
        fits ? tlrs_source_filter_estimate(&work->source, &work->sample, estimate, err) : TLRS_OK,
        err));
    tlrs_ranks_broadcast(&job->context->ranks, 0, estimate, sizeof *estimate);
    tlrs_source_filter_build(&work->source, estimate);
    if (fits)
        work->tallies.next_change =
            tlrs_sample_next_change(&work->sample, work->source.filter, work->options->iterations);
    tlrs_ranks_broadcast(&job->context->ranks, 0, &work->tallies.next_change, sizeof(double));
    work->summary->next_change = work->tallies.next_change;
    work->summary->filter_seconds = tlrs_seconds() - start;
    work->summary->drop = estimate->drop;
    work->summary->spread = estimate->spread;
    work->summary->drift = estimate->drift;
    work->summary->zones = estimate->zones;
    if (estimate->last.taps[estimate->last.reach] == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: the middle shots predict no surface multiple within the record, so "
                         "no filter can be found; check that they hold data",
                         work->kernel.name);
    tell_of_filter(work, job->context);
    return TLRS_OK;
}

static tlrs_status make(tlrs_pool *pool, void *state, tlrs_job *job, tlrs_error *err) {
    srme *work = state;
    const tlrs_space *space = &work->shots.space;
    TLRS_TRY(tlrs_shots_make(pool, &job->loaded, job->width, &work->shots, err));
    if (work->source.is_deconvolved)
        TLRS_TRY(tlrs_window_make(pool, space, 0, false, &work->fade, err));
    return tlrs_block_make(pool, space, space->samples, &work->primaries, err);
}

static void unweight(const tlrs_shots *shots, tlrs_block block, double gain) {
    tlrs_space_mix(&shots->space, (tlrs_mix){.out = block,
                                             .terms = {{block, .gain = (float)gain}},
                                             .trace_weight = shots->unweight});
}

static tlrs_status write_gathers(srme *work, tlrs_job *job, tlrs_error *err) {
    const tlrs_shots *shots = &work->shots;
    double scales[TLRS_WIDEST_BLOCK];
    for (int64_t c = 0; c < job->width; c++) scales[c] = shots->scale;
    TLRS_SUM(&shots->space, shots->data, {shots->data, .gain = 1}, {work->primaries, .gain = -1});
    unweight(shots, work->primaries, 1);
    unweight(shots, shots->data, 1);
    TLRS_TRY(tlrs_job_write(job, DATA, work->primaries, scales, err));
    return tlrs_job_write(job, MULTIPLES, shots->data, scales, err);
}

/* Leaves the filtered spectrum of the primaries in the MDC's workspace, and gives it. */
static tlrs_block filter_primaries(srme *work, const tlrs_c64 *filter) {
    const tlrs_mdc *mdc = &work->shots.mdc;
    const tlrs_block spectrum = mdc->spectrum[TLRS_RECEIVERS];
    tlrs_shots_use_filter(&work->shots, filter);
    tlrs_transform_to_spectrum(mdc->transform[0], work->primaries.samples, work->primaries.values,
                               spectrum.values);
    tlrs_mdc_filter(mdc, TLRS_RECEIVERS, TLRS_FORWARD, spectrum.values);
    return spectrum;
}

static tlrs_status write_slices(srme *work, tlrs_job *job, tlrs_error *err) {
    const tlrs_shots *shots = &work->shots;
    tlrs_transform_to_time(shots->mdc.transform[0], work->primaries.samples,
                           filter_primaries(work, work->source.filter).values,
                           work->primaries.values);
    unweight(shots, work->primaries, shots->scale / job->loaded.unit);
    return tlrs_job_write_spectrum(job, DATA, filter_primaries(work, work->plain_dft), err);
}

static void tally_growth(srme *work, const tlrs_job *job) {
    double before[TLRS_WIDEST_BLOCK], after[TLRS_WIDEST_BLOCK], *growth = &work->tallies.growth;
    tlrs_block_dot(&work->shots.space, work->shots.data, work->shots.data, before);
    tlrs_block_dot(&work->shots.space, work->primaries, work->primaries, after);
    for (int64_t c = 1; c < job->width; c++) before[0] += before[c], after[0] += after[c];
    *growth = fmax(*growth, sqrt(tlrs_ratio(after[0], before[0])));
    tlrs_ranks_max(&job->context->ranks, growth, 1);
}

static tlrs_status solve_batch(void *state, tlrs_job *job, tlrs_error *err) {
    srme *work = state;
    tlrs_shots *shots = &work->shots;
    const tlrs_span batch = tlrs_job_batch(job);
    const int64_t iterations = work->options->iterations;
    tlrs_shots_use_filter(shots, NULL);
    const tlrs_block recorded =
        tlrs_shots_load(shots, work->stations + batch.first, batch.count, false);
    tlrs_shots_use_filter(shots, work->source.filter);
    for (int64_t i = 0; i < iterations; i++) {
        tlrs_shots_subtract_multiples(shots, i == 0 ? recorded : work->primaries, work->primaries);
        TLRS_TRY(tlrs_device_check(job->device, &job->context->ranks, err));
        tlrs_job_report(job, (double)(i + 1) / (double)(iterations + 1), -1);
    }
    if (work->tallies.estimate.empty) {
        tlrs_fade_before_end(&work->fade, work->tallies.estimate.empty);
        TLRS_WINDOWED_SUM(&work->fade, work->primaries, {work->primaries, .window_gain = 1});
    }
    tally_growth(work, job);
    job->summary->iterations = iterations;
    job->summary->applications = iterations + 1;
    return (work->options->to == TLRS_SRME_GATHERS ? write_gathers : write_slices)(work, job, err);
}

static tlrs_status finish(void *state, const tlrs_job *job, tlrs_error *err) {
    const srme *work = state;
    const tlrs_srme_options *options = work->options;
    const int64_t count = work->survey.bin_count;
    if (work->tallies.growth > MOST_GROWTH)
        tlrs_warn(job->context,
                  "%s: some shots come out %.2g times as strong as they went in, so the series has "
                  "not converged; change {iterations}, and check the data with seis-check",
                  work->kernel.name, work->tallies.growth);
    for (int64_t i = 0; i < count; i++) work->source.filter[i] /= job->loaded.unit;
    const tlrs_curve filter = {"undoes the wavelet and the scale of the recorded slices",
                               "frequency",
                               count,
                               work->source.spectrum.hertz,
                               (const double *)work->source.filter,
                               true};
    const tlrs_parameter parameters[] = {
        {"source_filter", .curve = &filter},
        {"signature", .text = options->signature ? options->signature : ""},
        {"iterations", .number = (double)options->iterations},
        {"filter_drop", .number = work->summary->drop},
        {"filter_spread", .number = work->summary->spread},
        {"filter_drift", .number = work->summary->drift},
        {"kernel_error", .number = work->kernel.error},
        {0}};
    return tlrs_sink_record(&job->sink, parameters, err);
}

static tlrs_status open_inputs(tlrs_pool *pool, const tlrs_context *context, srme *work,
                               tlrs_error *err) {
    const tlrs_survey *survey = &work->kernel.survey;
    tlrs_stations *sources = &work->survey.sources;
    tlrs_number_list listed;
    TLRS_TRY(tlrs_kernel_open(pool, work->options->kernel, false, &work->kernel, err));
    TLRS_TRY(tlrs_reflection_match(pool, &work->kernel, &work->source_trace, err));
    TLRS_TRY(tlrs_number_list_parse(pool, tlrs_spell("{shots}").text, work->options->shots,
                                    survey->sources.count, &listed, err));
    TLRS_TRY(tlrs_source_filter_open(pool, &work->kernel, work->options->signature,
                                     work->options->iterations, &work->source, err));
    work->survey = *survey;
    work->stations = listed.items;
    sources->count = listed.count;
    TLRS_ALLOC(pool, sources->xyz, 3 * listed.count, err);
    for (int64_t i = 0; i < listed.count; i++) {
        memcpy(sources->xyz + 3 * i, survey->sources.xyz + 3 * listed.items[i], 3 * sizeof(double));
        work->stations[i] = work->source_trace[listed.items[i]];
    }
    TLRS_ALLOC(pool, work->plain_dft, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++)
        work->plain_dft[i] = 1 / tlrs_transform_gain(&survey->sampling, survey->bins[i]);
    if (2 * survey->sampling.nt - 1 > survey->sampling.nfft)
        tlrs_warn(context,
                  "%s: nfft is below 2 nt - 1, so late multiples wrap round to early times; make "
                  "the slices with a longer nfft",
                  work->kernel.name);
    return TLRS_OK;
}

tlrs_status tlrs_srme(const tlrs_context *context, const tlrs_srme_options *options,
                      tlrs_srme_summary *summary, tlrs_error *err) {
    static const tlrs_field slice_fields[] = {{.name = "slices"}, {0}},
                            gather_fields[] = {
                                [DATA] = {.name = "data",
                                          .description = "the shots without surface multiples"},
                                [MULTIPLES] = {.name = "multiples",
                                               .description = "what was taken from them"},
                                {0}};
    srme work = {.options = options, .summary = summary};
    TLRS_SCRATCH(pool);
    *summary = (tlrs_srme_summary){0};
    TLRS_TRY(tlrs_agree(&context->ranks, open_inputs(pool, context, &work, err), err));
    const tlrs_survey *survey = &work.survey;
    const tlrs_gather_axes axes = {survey->sources, survey->receivers, survey->sampling.dt, 0,
                                   survey->sampling.nt};
    const tlrs_problem problem = {
        .steps = {.make_preliminary = make_sample,
                  .preliminary = find_filter,
                  .make = make,
                  .solve_batch = solve_batch,
                  .finish = finish,
                  .make_review = make_review,
                  .review = review},
        .state = &work,
        .kernel = &work.kernel,
        .source_trace = work.source_trace,
        .total = survey->sources.count,
        .unit = "shots",
        .output = options->to == TLRS_SRME_GATHERS
                      ? (tlrs_layout){.gathers = &axes, .fields = gather_fields}
                      : (tlrs_layout){.slices = survey, .fields = slice_fields, .by_source = true},
        .effort = {options->iterations, options->iterations + 1, 2 * options->iterations + 4,
                   .samples = survey->sampling.nt},
        .tallies = &work.tallies,
        .tally_bytes = sizeof work.tallies};
    return tlrs_job_run(context, &options->job, &problem,
                        (tlrs_destination){.path = options->output}, &summary->job, err);
}
