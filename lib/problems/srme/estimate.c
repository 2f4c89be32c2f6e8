#include "problems/srme/estimate.h"

#include "problems/srme/record_end.h"

#include <complex.h>
#include <math.h>
#include <strings.h>

enum { STEPS = 6 };
/* How far the filters reach, in periods of the band's highest frequency. */
static const double SIGNATURE_REACH = 1.4, SHORT_REACH = 0.35;
static const double SMALL_SPREAD = 0.15;

tlrs_status tlrs_source_filter_open(tlrs_pool *pool, const tlrs_kernel *kernel,
                                    const char *signature, tlrs_source_filter *source,
                                    tlrs_error *err) {
    source->has_signature = signature != NULL;
    source->is_deconvolved = signature && strcasecmp(signature, "spike") == 0;
    TLRS_TRY(tlrs_spectrum_measure(pool, kernel, &source->spectrum, err));
    TLRS_ALLOC(pool, source->filter, kernel->survey.bin_count, err);
    return signature
               ? tlrs_signature_inverse(pool, signature, &source->spectrum, &source->base, err)
               : tlrs_spectrum_whitener(pool, &source->spectrum, &source->base, err);
}

static void build_base(const tlrs_source_filter *source, const tlrs_filter_estimate *estimate) {
    const tlrs_survey *survey = source->spectrum.survey;
    for (int64_t i = 0; i < survey->bin_count; i++) {
        source->filter[i] = source->base[i];
        if (!source->has_signature)
            source->filter[i] *=
                cexp(I * carg(tlrs_short_filter_at(&estimate->phase, &survey->sampling,
                                                   survey->bins[i])));
    }
}

void tlrs_source_filter_build(const tlrs_source_filter *source,
                              const tlrs_filter_estimate *estimate) {
    const tlrs_survey *survey = source->spectrum.survey;
    build_base(source, estimate);
    for (int64_t i = 0; i < survey->bin_count; i++) {
        source->filter[i] *=
            tlrs_short_filter_at(&estimate->last, &survey->sampling, survey->bins[i]);
        if (tlrs_bin_is_real(&survey->sampling, survey->bins[i]))
            source->filter[i] = creal(source->filter[i]);
    }
}

/* Fits the near and the far offsets apart. They agree unless the spread is too small to predict the
 * multiples, or primaries are taken for them. Frequencies count by the filtered data's power. */
static tlrs_status measure_spread(const tlrs_source_filter *source, tlrs_matching matching,
                                  tlrs_filter_estimate *estimate, tlrs_error *err) {
    const tlrs_survey *survey = source->spectrum.survey;
    tlrs_short_filter halves[2] = {estimate->last, estimate->last};
    const int64_t traces = matching.used.count;
    double difference = 0, sum = 0;
    for (int half = 0; half < 2 && traces > 1; half++) {
        matching.used = tlrs_share(traces, half, 2);
        for (int i = 0; i < 2; i++) TLRS_TRY(tlrs_matching_improve(&matching, &halves[half], err));
    }
    for (int64_t i = 0; i < survey->bin_count; i++) {
        const tlrs_c64 a = tlrs_short_filter_at(&halves[0], &survey->sampling, survey->bins[i]),
                       b = tlrs_short_filter_at(&halves[1], &survey->sampling, survey->bins[i]);
        const double weight = source->spectrum.power[i] * pow(cabs(source->base[i]), 2);
        difference += weight * pow(cabs(a - b), 2);
        sum += weight * pow(cabs(a + b) / 2, 2);
    }
    estimate->spread = sqrt(tlrs_ratio(difference, sum));
    return TLRS_OK;
}

static tlrs_status fit_last(const tlrs_source_filter *source, tlrs_sample *sample,
                            tlrs_filter_estimate *estimate, tlrs_error *err) {
    const tlrs_ranks *ranks = sample->shots.space.ranks;
    tlrs_matching matching;
    TLRS_TRY(tlrs_sample_fit(sample, source->filter, STEPS, &estimate->last, &matching, err));
    estimate->drop = tlrs_matching_drop(&matching, &estimate->last);
    if (source->is_deconvolved) estimate->empty = tlrs_empty_samples(&matching, &estimate->last);
    TLRS_TRY(tlrs_agree(ranks, measure_spread(source, matching, estimate, err), err));
    tlrs_ranks_broadcast(ranks, 0, estimate, sizeof *estimate);
    return TLRS_OK;
}

tlrs_status tlrs_source_filter_estimate(const tlrs_source_filter *source, tlrs_sample *sample,
                                        tlrs_filter_estimate *estimate, tlrs_error *err) {
    const tlrs_spectrum *spectrum = &source->spectrum;
    const double period = 1 / spectrum->high;
    tlrs_matching matching;
    *estimate = (tlrs_filter_estimate){
        .phase = tlrs_long_filter_for(spectrum),
        .last = tlrs_short_filter_for(
            spectrum, period * (source->has_signature ? SIGNATURE_REACH : SHORT_REACH))};
    if (!source->has_signature) {
        TLRS_TRY(tlrs_sample_fit(sample, NULL, STEPS, &estimate->phase, &matching, err));
        estimate->long_drop = tlrs_matching_drop(&matching, &estimate->phase);
    }
    build_base(source, estimate);
    TLRS_TRY(fit_last(source, sample, estimate, err));
    /* A filter that reaches from a multiple to a primary takes from both, and a shorter may not. */
    for (int64_t reach = estimate->last.reach / 2; reach > 0 && estimate->spread > SMALL_SPREAD;
         reach /= 2) {
        tlrs_filter_estimate shorter = *estimate;
        shorter.last = (tlrs_short_filter){.reach = reach, .step = estimate->last.step};
        TLRS_TRY(fit_last(source, sample, &shorter, err));
        if (shorter.spread < estimate->spread) *estimate = shorter;
    }
    return TLRS_OK;
}
