#include "problems/check/shot_tests.h"

#include "core/neighbours.h"

enum { SHOTS = 4, LEAST_STATIONS = 16, LEAST_SAMPLES = 48, LEAST_SLICES = 16 };
enum { OFFSET_GROUPS = 4, TIME_WINDOWS = 16, STRONGER_TRACES = 3 };

/* These are shares of the band. Its own tapers may take what lies outside the inner part, and noise
 * raises the power of the lowest frequencies. */
static const double SMOOTHING = 0.15, INNER_LOW = 0.08, PEAK_LOW = 0.25, INNER_HIGH = 0.83;
static const double BAND_EDGE = -20, MOST_RANGE = 5.5; /* decibels */
static const double DEAD =
    3e-3; /* of the energy of traces farther out, beside the kernel's error */
static const double MOST_ASYMMETRY = 0.3, MOST_HOLES = 0.1;
static const double MOST_DROP = 0.04, NO_DROP = 0.01, SURE_DROP = 0.1;
static const double GAIN_SHARE = 0.7; /* of a filter's drop, that a plain gain must reach */
/* A long filter can take this much from primaries alone, on a line and on an area, whose offsets
 * are usually shorter. */
static const double MOST_LONG_DROP[] = {0.1, 0.25};
static const double MOST_NOISE = 0.06;

static const char *find_obstacle(const tlrs_kernel *kernel) {
    const tlrs_survey *survey = &kernel->survey;
    const int64_t first = survey->bins[0], last = survey->bins[survey->bin_count - 1];
    if (survey->receivers.count < LEAST_STATIONS) return "there are too few stations";
    if (survey->sampling.nt < LEAST_SAMPLES) return "the record is too short";
    if (last - first + 1 > survey->bin_count) return "frequencies are missing inside the band";
    if (survey->bin_count < LEAST_SLICES || last < 3 * first) return "the band is too narrow";
    return kernel->norm > 0 ? NULL : "the kernel is zero";
}

tlrs_status tlrs_shot_tests_make(tlrs_pool *pool, const tlrs_job *job, tlrs_shot_tests *tests,
                                 tlrs_error *err) {
    const tlrs_kernel *kernel = job->loaded.kernel;
    *tests = (tlrs_shot_tests){.obstacle = find_obstacle(kernel)};
    if (tests->obstacle || job->group_index > 0) return TLRS_OK;
    TLRS_TRY(tlrs_spectrum_measure(pool, kernel, &tests->spectrum, err));
    TLRS_TRY(tlrs_spectrum_whitener(pool, &tests->spectrum, &tests->whitener, err));
    TLRS_TRY(tlrs_sample_make(pool, &job->loaded, SHOTS, 1, &tests->sample, err));
    const int64_t traces = tests->sample.choice.shots * tests->sample.choice.traces;
    TLRS_ALLOC(pool, tests->level, kernel->survey.bin_count, err);
    TLRS_ALLOC(pool, tests->band, kernel->survey.bin_count, err);
    TLRS_ALLOC(pool, tests->energy, traces, err);
    TLRS_ALLOC(pool, tests->reciprocal, traces, err);
    TLRS_ALLOC(pool, tests->sorted, traces, err);
    for (int64_t i = 0; i < kernel->survey.bin_count; i++)
        tests->band[i] = tlrs_smooth_band(&tests->spectrum, tests->spectrum.hertz[i]);
    return TLRS_OK;
}

/* Smoothing takes out the ripples that come from the earth's layers. */
static void find_level(const tlrs_shot_tests *tests) {
    const tlrs_spectrum *spectrum = &tests->spectrum;
    const int64_t count = spectrum->survey->bin_count;
    const double reach = SMOOTHING * spectrum->high;
    double peak = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        double sum = 0, weights = 0;
        for (int64_t j = 0; j < count; j++) {
            const double weight =
                fmax(0, 1 - fabs(spectrum->hertz[j] - spectrum->hertz[i]) / reach);
            sum += weight * spectrum->power[j];
            weights += weight;
        }
        tests->level[i] = 10 * log10(sum / weights + 1e-12);
        peak = fmax(peak, tests->level[i]);
    }
    for (int64_t i = 0; i < count; i++) tests->level[i] -= peak;
}

static void test_spectrum(const tlrs_shot_tests *tests, tlrs_findings *findings) {
    const double *level = tests->level, *power = tests->spectrum.power;
    int64_t low = 0, high = tests->spectrum.survey->bin_count - 1;
    double least = INFINITY, most = -INFINITY;
    find_level(tests);
    const double edge = pow(10, BAND_EDGE / 10);
    while (low < high && power[low] < edge) low++;
    while (low < high && power[high] < edge) high--;
    for (int64_t i = low; i <= high; i++) {
        const double share = tlrs_ratio((double)(i - low), (double)(high - low));
        if (share >= INNER_LOW && share <= INNER_HIGH) least = fmin(least, level[i]);
        if (share >= PEAK_LOW && share <= INNER_HIGH) most = fmax(most, level[i]);
    }
    findings->spectrum_range = most >= least ? most - least : -BAND_EDGE;
    tlrs_judge(findings, TLRS_WAVELET, findings->spectrum_range > MOST_RANGE);
}

/* Fills the sample's arrays with the shots and their multiples, or else the second with the
 * reciprocal traces. */
static void fetch(tlrs_shot_tests *tests, bool reciprocal, const tlrs_c64 *predictor) {
    tlrs_sample *sample = &tests->sample;
    tlrs_shots *shots = &sample->shots;
    for (int64_t first = 0; first < sample->choice.shots; first++) {
        const tlrs_span some = {first, 1};
        tlrs_shots_use_filter(shots, tests->band);
        tlrs_shots_load(shots, sample->choice.stations + first, some.count, reciprocal);
        tlrs_sample_fetch(sample, shots->data, some, reciprocal ? sample->multiples : sample->data);
        if (reciprocal) continue;
        tlrs_shots_use_filter(shots, predictor);
        tlrs_op_apply(shots->predict, shots->data, sample->predicted);
        tlrs_sample_fetch(sample, sample->predicted, some, sample->multiples);
    }
}

static double energy_of(const double *values, tlrs_span samples) {
    double sum = 0;
    for (int64_t t = samples.first; t < samples.first + samples.count; t++)
        sum += values[t] * values[t];
    return sum;
}

static void measure_energies(const tlrs_shot_tests *tests, const double *traces, double *energies) {
    const tlrs_sample_choice *choice = &tests->sample.choice;
    const int64_t nt = tests->spectrum.survey->sampling.nt;
    for (int64_t i = 0; i < choice->shots * choice->traces; i++)
        energies[i] = energy_of(traces, (tlrs_span){i * nt, nt});
}

/* Energies are compared rather than traces, which noise and a dipole's directivity also set apart.
 */
static void test_reciprocity(const tlrs_shot_tests *tests, tlrs_findings *findings) {
    const tlrs_sample_choice *choice = &tests->sample.choice;
    const double *weight = tests->spectrum.survey->receiver_weight;
    double difference = 0, sum = 0;
    for (int64_t i = 0; i < choice->shots * choice->traces; i++) {
        tests->reciprocal[i] *= pow(
            tlrs_ratio(weight[choice->receivers[i]], weight[choice->stations[i / choice->traces]]),
            2);
        difference += fabs(tests->energy[i] - tests->reciprocal[i]);
        sum += tests->energy[i] + tests->reciprocal[i];
    }
    findings->asymmetry = tlrs_ratio(difference, sum);
    tlrs_judge(findings, TLRS_ONE_SIDED, findings->asymmetry > MOST_ASYMMETRY);
}

static double dead_share(const tlrs_shot_tests *tests) {
    return DEAD + pow(2 * tests->sample.shots.mdc.loaded->kernel->error, 2);
}

/* A trace is dead if it and its reciprocal are far weaker than several traces farther out. The end
 * of a cable is therefore no gap. */
static void test_gaps(const tlrs_shot_tests *tests, tlrs_findings *findings) {
    const tlrs_sample_choice *choice = &tests->sample.choice;
    const double share = dead_share(tests);
    double gaps[SHOTS] = {0}, dead = 0, within = 0;
    for (int64_t shot = 0; shot < choice->shots; shot++) {
        const int64_t first = shot * choice->traces;
        double *energy = tests->sorted, strongest = 0;
        for (int64_t i = 0; i < choice->traces; i++) {
            energy[i] = fmax(tests->energy[first + i], tests->reciprocal[first + i]);
            strongest = fmax(strongest, energy[i]);
        }
        int64_t count = choice->traces;
        while (count > 1 && energy[count - 1] <= share * strongest) count--;
        bool begun = false;
        for (int64_t i = 0; i < count; i++) {
            int64_t stronger = 0;
            for (int64_t j = i + 1; j < count; j++) stronger += share * energy[j] > energy[i];
            const bool is_dead = stronger >= STRONGER_TRACES || strongest == 0;
            if (!is_dead && !begun) gaps[shot] = choice->offsets[first + i], begun = true;
            dead += is_dead;
            within++;
        }
    }
    findings->gap = tlrs_quantile(gaps, choice->shots, 0.5);
    findings->holes = dead / within;
    tlrs_judge(findings, TLRS_GAP, findings->gap > 0 || findings->holes > MOST_HOLES);
}

/* Noise lasts through the record, while reflections leave some windows of time and offset quiet.
 * The last windows are left out, since a record may be tapered there. */
static void test_noise(const tlrs_shot_tests *tests, tlrs_findings *findings) {
    const tlrs_sample_choice *choice = &tests->sample.choice;
    const int64_t nt = tests->spectrum.survey->sampling.nt, traces = choice->shots * choice->traces;
    double powers[OFFSET_GROUPS * TIME_WINDOWS], mean = 0;
    int64_t count = 0, live = 0;
    for (int64_t i = 0; i < traces; i++) mean += tests->energy[i] / (double)traces;
    for (int64_t i = 0; i < traces; i++) live += tests->energy[i] > dead_share(tests) * mean;
    for (int window = 0; window < OFFSET_GROUPS * TIME_WINDOWS; window++) {
        const tlrs_span offsets = tlrs_share(choice->traces, window / TIME_WINDOWS, OFFSET_GROUPS),
                        times = tlrs_share(nt, window % TIME_WINDOWS, TIME_WINDOWS);
        double sum = 0, samples = 0;
        for (int64_t i = 0; i < choice->shots * offsets.count; i++) {
            const int64_t trace =
                i / offsets.count * choice->traces + offsets.first + i % offsets.count;
            if (tests->energy[trace] <= dead_share(tests) * mean) continue;
            sum += energy_of(tests->sample.data + trace * nt, times);
            samples += (double)times.count;
        }
        if (samples > 0 && window % TIME_WINDOWS < TIME_WINDOWS - 2)
            powers[count++] = sum / samples;
    }
    if (count > 0)
        findings->noise =
            sqrt(tlrs_quantile(powers, count, 0) * (double)(live * nt) / (mean * (double)traces));
    tlrs_judge(findings, TLRS_NOISE, findings->noise > MOST_NOISE);
}

/* Without a wavelet, a plain gain matches surface multiples nearly as well as a filter does. At
 * short offsets a filter can also shape the prediction to a primary that comes at about its time.
 */
static tlrs_status doubt_small_drop(const tlrs_matching *matching, tlrs_findings *findings,
                                    int64_t step, tlrs_error *err) {
    tlrs_short_filter gain = {.step = step};
    for (int i = 0; i < 2; i++) TLRS_TRY(tlrs_matching_improve(matching, &gain, err));
    if (tlrs_matching_drop(matching, &gain) >= GAIN_SHARE * findings->surface_drop) return TLRS_OK;
    findings->verdicts[TLRS_SURFACE_MULTIPLES] = TLRS_UNTESTED;
    findings->reasons[TLRS_SURFACE_MULTIPLES] =
        "the offsets are too short to tell them from primaries";
    return TLRS_OK;
}

/* The filter is left free, so the test needs no scale. With a wavelet in R, it must be long. */
static tlrs_status test_multiples(const tlrs_shot_tests *tests, tlrs_findings *findings,
                                  tlrs_error *err) {
    const bool has_wavelet = tlrs_is_found(findings, TLRS_WAVELET);
    tlrs_short_filter filter = has_wavelet ? tlrs_long_filter_for(&tests->spectrum)
                                           : tlrs_short_filter_for(&tests->spectrum, 0);
    tlrs_matching matching = tlrs_sample_matching(&tests->sample, &filter);
    matching.used.count = tlrs_matching_live_traces(&matching);
    if (has_wavelet) tlrs_matching_limit_advance(&matching, &filter);
    /* Where plain least squares finds next to nothing, the costlier L1 fit is spared. */
    for (int i = 0; i < 2; i++) {
        if (i > 0 && !has_wavelet && findings->surface_drop < NO_DROP / 2) break;
        TLRS_TRY(tlrs_matching_improve(&matching, &filter, err));
        findings->surface_drop = fmax(0, tlrs_matching_drop(&matching, &filter));
    }
    tlrs_judge(findings, TLRS_SURFACE_MULTIPLES, findings->surface_drop > MOST_DROP);
    if (!has_wavelet && findings->surface_drop > MOST_DROP && findings->surface_drop < SURE_DROP)
        return doubt_small_drop(&matching, findings, filter.step, err);
    if (has_wavelet && findings->surface_drop > MOST_DROP &&
        findings->surface_drop <
            MOST_LONG_DROP[tests->sample.shots.mdc.loaded->kernel->dimensions == 3]) {
        findings->verdicts[TLRS_SURFACE_MULTIPLES] = TLRS_UNTESTED;
        findings->reasons[TLRS_SURFACE_MULTIPLES] =
            "the wavelet leaves it in doubt; mend that first";
    }
    return TLRS_OK;
}

tlrs_status tlrs_shot_tests_run(tlrs_shot_tests *tests, tlrs_findings *findings, tlrs_error *err) {
    const tlrs_space *space = &tests->sample.shots.space;
    *findings = (tlrs_findings){0};
    for (int fault = 0; fault < TLRS_FAULT_COUNT; fault++)
        findings->reasons[fault] = tests->obstacle;
    if (tests->obstacle) return TLRS_OK;
    /* A source filter has taken the wavelet out, though the slices' norms still show it. */
    if (!tests->sample.shots.mdc.loaded->filter) test_spectrum(tests, findings);
    fetch(tests, true, NULL);
    measure_energies(tests, tests->sample.multiples, tests->reciprocal);
    fetch(tests, false, tlrs_is_found(findings, TLRS_WAVELET) ? tests->whitener : NULL);
    TLRS_TRY(tlrs_device_check(space->device, space->ranks, err));
    measure_energies(tests, tests->sample.data, tests->energy);
    test_reciprocity(tests, findings);
    test_gaps(tests, findings);
    test_noise(tests, findings);
    TLRS_TRY(tlrs_agree(space->ranks, test_multiples(tests, findings, err), err));
    tlrs_ranks_broadcast(space->ranks, 0, findings->verdicts, sizeof findings->verdicts);
    return TLRS_OK;
}

tlrs_status tlrs_shot_tests_warn(tlrs_shot_tests *tests, const tlrs_job *job,
                                 tlrs_kernel_content expected, tlrs_error *err) {
    static const tlrs_fault last[] = {[TLRS_PURE_REFLECTION] = TLRS_SURFACE_MULTIPLES,
                                      [TLRS_WITH_SURFACE_MULTIPLES] = TLRS_WAVELET,
                                      [TLRS_WITH_WAVELET_AND_MULTIPLES] = TLRS_GAP};
    const char *name = job->loaded.kernel->name;
    tlrs_findings findings;
    if (job->group_index > 0) return TLRS_OK;
    TLRS_TRY(tlrs_shot_tests_run(tests, &findings, err));
    for (tlrs_fault fault = 0; fault <= last[expected]; fault++)
        if (tlrs_is_found(&findings, fault))
            tlrs_warn(job->context, "%s: %s (seis-check: %s)", name,
                      tlrs_findings_describe(&findings, fault).text, tlrs_fault_name(fault));
    if (expected == TLRS_WITH_SURFACE_MULTIPLES && !tests->obstacle &&
        findings.surface_drop < NO_DROP)
        tlrs_warn(
            job->context,
            "%s: shows no surface multiples; if they have been removed, leave out {free-surface}",
            name);
    return TLRS_OK;
}
