#include "problems/srme/estimate.h"

#include "problems/srme/record_end.h"

#include <complex.h>
#include <math.h>
#include <strings.h>

enum { UNFITTED_ORDERS = 2 }; /* The last ones are too weak to matter to the filter. */
/* How far the filters reach, in periods of the band's highest frequency. */
static const double SIGNATURE_REACH = 1.4, SHORT_REACH = 0.35;
static const double KEPT_DROP =
    0.95; /* that a shorter filter must keep, to replace one that drifts */
static const double SMALL_SPREAD = 0.15, WATER_VELOCITY = 1500;

tlrs_status tlrs_source_filter_open(tlrs_pool *pool, const tlrs_kernel *kernel,
                                    const char *signature, int64_t iterations,
                                    tlrs_source_filter *source, tlrs_error *err) {
    /* Multiples that the fit leaves in bias the filter, so it follows the solve to higher orders.
     */
    source->most_steps = tlrs_max(TLRS_LEAST_STEPS, iterations - UNFITTED_ORDERS);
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

/* Fits the filter anew to each of two parts of the sample, and gives the results' distance over
 * their mean. Frequencies count by the filtered data's power, and with `mid_band` those at the ends
 * of the band count less. */
static tlrs_status compare_parts(const tlrs_source_filter *source, const tlrs_matching parts[2],
                                 const tlrs_short_filter *filter, bool mid_band, double *distance,
                                 tlrs_error *err) {
    const tlrs_spectrum *spectrum = &source->spectrum;
    const tlrs_survey *survey = spectrum->survey;
    tlrs_short_filter fits[2] = {*filter, *filter};
    double difference = 0, sum = 0;
    *distance = 0;
    for (int part = 0; part < 2; part++) {
        if (parts[part].used.count == 0 || parts[part].fitted.count == 0) return TLRS_OK;
        for (int i = 0; i < 2; i++) TLRS_TRY(tlrs_matching_improve(&parts[part], &fits[part], err));
    }
    for (int64_t i = 0; i < survey->bin_count; i++) {
        const tlrs_c64 a = tlrs_short_filter_at(&fits[0], &survey->sampling, survey->bins[i]),
                       b = tlrs_short_filter_at(&fits[1], &survey->sampling, survey->bins[i]);
        const double gain = cabs(source->base[i]) *
                            (mid_band ? tlrs_smooth_band(spectrum, spectrum->hertz[i]) : 1),
                     weight = spectrum->power[i] * gain * gain;
        difference += weight * pow(cabs(a - b), 2);
        sum += weight * pow(cabs(a + b) / 2, 2);
    }
    *distance = sqrt(tlrs_ratio(difference, sum));
    return TLRS_OK;
}

/* The near and the far offsets agree unless primaries are taken for multiples. */
static tlrs_status measure_spread(const tlrs_source_filter *source, const tlrs_matching *matching,
                                  const tlrs_short_filter *filter, double *spread,
                                  tlrs_error *err) {
    tlrs_matching parts[2] = {*matching, *matching};
    for (int half = 0; half < 2; half++)
        parts[half].used = tlrs_share(matching->used.count, half, 2);
    return compare_parts(source, parts, filter, false, spread, err);
}

/* A small aperture spoils the prediction at all offsets alike, but the more the later a multiple
 * comes, since its Fresnel zone grows with time. So the early and the late multiples disagree. */
static tlrs_status measure_drift(const tlrs_source_filter *source, const tlrs_matching *matching,
                                 const tlrs_short_filter *filter, double *drift, tlrs_error *err) {
    const int64_t middle = tlrs_matching_median_time(matching, filter);
    tlrs_matching parts[2] = {*matching, *matching};
    parts[0].fitted.count = middle;
    parts[1].fitted = (tlrs_span){middle, matching->fitted.count - middle};
    return compare_parts(source, parts, filter, true, drift, err);
}

/* Half the length of a line, or half the lesser width of an area, from the stations' covariance. */
static double half_width(const tlrs_stations *stations, bool is_area) {
    const double count = (double)stations->count;
    tlrs_c64 centre = 0, elongation = 0;
    double variance = 0;
    for (int64_t i = 0; i < stations->count; i++)
        centre += (stations->xyz[3 * i] + I * stations->xyz[3 * i + 1]) / count;
    for (int64_t i = 0; i < stations->count; i++) {
        const tlrs_c64 place = stations->xyz[3 * i] + I * stations->xyz[3 * i + 1] - centre;
        variance += creal(place * conj(place)) / count;
        elongation += place * place / count;
    }
    return sqrt(3 * fmax(0, variance + (is_area ? -1 : 1) * cabs(elongation)) / 2);
}

/* Where the stations are too few even for the early multiples, those agree with the late ones. A
 * multiple at the time T bounces within a zone of radius sqrt(wavelength velocity T) / 2. It is
 * taken at the middle of the band and in water, where it is smallest. */
static double count_zones(const tlrs_source_filter *source, const tlrs_kernel *kernel,
                          const tlrs_matching *matching, const tlrs_short_filter *filter) {
    const double wavelength = 2 * WATER_VELOCITY / (source->spectrum.low + source->spectrum.high),
                 time = kernel->survey.sampling.dt *
                        (double)tlrs_matching_median_time(matching, filter);
    return tlrs_ratio(pow(half_width(&kernel->survey.receivers, kernel->dimensions == 3), 2),
                      wavelength * WATER_VELOCITY * time / 4);
}

static tlrs_status fit_phase(const tlrs_source_filter *source, tlrs_sample *sample,
                             tlrs_filter_estimate *estimate, tlrs_error *err) {
    tlrs_matching matching;
    TLRS_TRY(tlrs_sample_fit(sample, NULL, TLRS_LEAST_STEPS, &estimate->phase, &matching, err));
    estimate->long_drop = tlrs_matching_drop(&matching, &estimate->phase);
    return tlrs_agree(sample->shots.space.ranks,
                      measure_drift(source, &matching, &estimate->phase, &estimate->drift, err),
                      err);
}

static tlrs_status fit_last(const tlrs_source_filter *source, tlrs_sample *sample, bool is_longest,
                            tlrs_filter_estimate *estimate, tlrs_error *err) {
    const tlrs_ranks *ranks = sample->shots.space.ranks;
    const tlrs_short_filter *last = &estimate->last;
    tlrs_matching matching;
    TLRS_TRY(tlrs_sample_fit(sample, source->filter, source->most_steps, &estimate->last, &matching,
                             err));
    estimate->drop = tlrs_matching_drop(&matching, last);
    estimate->zones = count_zones(source, sample->shots.mdc.loaded->kernel, &matching, last);
    if (source->is_deconvolved) estimate->empty = tlrs_empty_samples(&matching, last);
    TLRS_TRY(
        tlrs_agree(ranks, measure_spread(source, &matching, last, &estimate->spread, err), err));
    if (is_longest)
        TLRS_TRY(
            tlrs_agree(ranks, measure_drift(source, &matching, last, &estimate->drift, err), err));
    tlrs_ranks_broadcast(ranks, 0, estimate, sizeof *estimate);
    return TLRS_OK;
}

tlrs_status tlrs_source_filter_estimate(const tlrs_source_filter *source, tlrs_sample *sample,
                                        tlrs_filter_estimate *estimate, tlrs_error *err) {
    const tlrs_spectrum *spectrum = &source->spectrum;
    const double period = 1 / spectrum->high;
    *estimate = (tlrs_filter_estimate){
        .phase = tlrs_long_filter_for(spectrum),
        .last = tlrs_short_filter_for(
            spectrum, period * (source->has_signature ? SIGNATURE_REACH : SHORT_REACH))};
    if (!source->has_signature) TLRS_TRY(fit_phase(source, sample, estimate, err));
    build_base(source, estimate);
    TLRS_TRY(fit_last(source, sample, source->has_signature, estimate, err));
    /* A filter that reaches from a multiple to a primary takes from both, and a shorter may not. */
    for (int64_t reach = estimate->last.reach / 2; reach > 0 && estimate->spread > SMALL_SPREAD;
         reach /= 2) {
        tlrs_filter_estimate shorter = *estimate;
        shorter.last = (tlrs_short_filter){.reach = reach, .step = estimate->last.step};
        TLRS_TRY(fit_last(source, sample, false, &shorter, err));
        if (shorter.spread < estimate->spread) *estimate = shorter;
    }
    /* Where the multiples cannot settle the taps, those that remove little only add error. */
    const double least_drop = KEPT_DROP * estimate->drop;
    while (source->has_signature && estimate->drift > TLRS_MOST_DRIFT && estimate->last.reach > 1) {
        tlrs_filter_estimate shorter = *estimate;
        shorter.last =
            (tlrs_short_filter){.reach = estimate->last.reach / 2, .step = estimate->last.step};
        TLRS_TRY(fit_last(source, sample, false, &shorter, err));
        if (shorter.drop < least_drop) break;
        *estimate = shorter;
    }
    return TLRS_OK;
}
