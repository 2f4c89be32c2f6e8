#include "survey/recorded_arrival.h"

#include "survey/fourier.h"

#include <complex.h>
#include <inttypes.h>
#include <math.h>

enum { CHECKED_TRACES = 32 };
static const double STRONG_TRACE = 0.05; /* of the gather's peak; weaker ones may be only noise */

struct tlrs_recorded {
    const tlrs_context *context;
    const char *file;
    tlrs_gather_reader *reader;
    int64_t *trace_of; /* [station] */
    int64_t trace_count;
    double dt, delay; /* the file's samples lie `delay` samples after the whole numbers */
    tlrs_span axis;
    double most_miss; /* between an envelope's peak and its traveltime */
    tlrs_fourier fourier;
    int64_t gather; /* the one in memory, or -1 */
    float *samples;
    double scale, *given_time;
    bool warned_of_miss, warned_of_dead;
};

tlrs_status tlrs_recorded_open(tlrs_pool *pool, const tlrs_context *context, const char *file,
                               const tlrs_arrival_survey *survey, tlrs_points *points,
                               tlrs_wavelet *wavelet, tlrs_recorded **recorded, tlrs_error *err) {
    TLRS_ALLOC(pool, *recorded, 1, err);
    tlrs_recorded *self = *recorded;
    *self =
        (tlrs_recorded){.context = context, .file = file, .dt = survey->sampling.dt, .gather = -1};
    TLRS_TRY(tlrs_gather_reader_open(pool, (tlrs_names){1, &self->file}, &self->reader, err));
    tlrs_gather_reader_fit_memory(self->reader, context);
    const tlrs_gather_axes *axes = tlrs_gather_reader_axes(self->reader);
    double slowness;
    TLRS_TRY(tlrs_gather_reader_label(self->reader, 0, "/slowness", &slowness, err));
    if (!isnan(slowness))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: holds plane waves, which a point's window does not fit; have them "
                         "made with {levels} and {angles} in place of {direct}",
                         file);
    TLRS_TRY(tlrs_stations_match(pool, &survey->stations, survey->name, &axes->traces, file,
                                 "traces", &self->trace_of, err));
    TLRS_TRY(tlrs_wavelet_estimate(pool, self->reader, file, &survey->sampling, wavelet, err));
    *points = (tlrs_points){.name = file, .count = axes->gathers.count, .xyz = axes->gathers.xyz};

    double start = axes->start_time / self->dt;
    if (fabs(start) > 0x1p40)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: starts at %g s; give /time in seconds from the shot",
                         file, axes->start_time);
    self->axis = (tlrs_span){llround(start), axes->sample_count};
    self->delay = start - round(start);
    self->trace_count = axes->traces.count;
    self->most_miss = fmax(tlrs_wavelet_half_length(wavelet) / 3, self->dt);
    TLRS_ALLOC(pool, self->samples, self->trace_count * self->axis.count, err);
    TLRS_ALLOC(pool, self->given_time, self->trace_count, err);
    return tlrs_fourier_make(pool, self->axis.count + self->axis.count / 2, &self->fourier, err);
}

static float *trace_at(const tlrs_recorded *self, int64_t station) {
    return self->samples + self->trace_of[station] * self->axis.count;
}

static void move_to_whole_samples(const tlrs_recorded *self, float *trace) {
    tlrs_c64 *wave = tlrs_fourier_spectrum(&self->fourier, trace, self->axis.count);
    tlrs_c64 step = cexp(-2 * M_PI * I * self->delay / (double)self->fourier.length), turn = 1;
    for (int64_t bin = 0; 2 * bin <= self->fourier.length; bin++, turn *= step) wave[bin] *= turn;
    tlrs_fourier_analytic(&self->fourier, wave);
    for (int64_t i = 0; i < self->axis.count; i++) trace[i] = (float)creal(wave[i]);
}

static tlrs_status load(tlrs_recorded *self, int64_t gather, tlrs_error *err) {
    if (gather == self->gather) return TLRS_OK;
    self->gather = -1;
    TLRS_TRY(tlrs_gather_reader_read(self->reader, gather, self->samples, &self->scale, err));
    self->gather = gather;
    if (fabs(self->delay) < TLRS_NEGLIGIBLE) return TLRS_OK;
#pragma omp parallel for num_threads(self->fourier.threads)
    for (int64_t i = 0; i < self->trace_count; i++) move_to_whole_samples(self, trace_at(self, i));
    return TLRS_OK;
}

static double power(tlrs_c64 value) {
    return creal(value) * creal(value) + cimag(value) * cimag(value);
}

/* The time of the envelope's first peak above half its height, and that height. */
static double pick(const tlrs_recorded *self, int64_t station, double *height) {
    int64_t count = self->axis.count, top = 0;
    tlrs_c64 *wave = tlrs_fourier_spectrum(&self->fourier, trace_at(self, station), count);
    tlrs_fourier_analytic(&self->fourier, wave);
    double most = 0, fraction = 0;
    for (int64_t i = 0; i < count; i++) most = fmax(most, power(wave[i]));
    *height = sqrt(most);
    if (most == 0) return 0;
    while (top + 1 < count &&
           (power(wave[top]) < most / 4 || power(wave[top + 1]) > power(wave[top])))
        top++;
    if (top > 0 && top + 1 < count) { /* the top of a Gaussian through three samples */
        double before = log(power(wave[top - 1]) / power(wave[top]));
        double after = log(power(wave[top + 1]) / power(wave[top]));
        if (before + after < 0 && isfinite(before + after))
            fraction = (before - after) / (2 * (before + after));
    }
    return ((double)(self->axis.first + top) + fraction) * self->dt;
}

static tlrs_status pick_traveltimes(tlrs_recorded *self, tlrs_arrival *arrival, tlrs_error *err) {
    int64_t dead = 0, early = 0;
#pragma omp parallel for num_threads(self->fourier.threads) reduction(+ : dead, early)
    for (int64_t i = 0; i < self->trace_count; i++) {
        double height, time = pick(self, i, &height);
        dead += height == 0;
        early += time < -self->most_miss;
        arrival->traveltime[i] = fmax(time, 0);
    }
    if (2 * early > self->trace_count - dead)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: gather %" PRId64
            " arrives before t = 0; give the direct arrival itself, not its time reverse",
            self->file, arrival->point);
    if (dead > 0 && !self->warned_of_dead)
        tlrs_warn(
            self->context,
            "%s: gather %" PRId64 " has %" PRId64
            " dead traces with no time to pick, so their windows stay closed; add /traveltime",
            self->file, arrival->point, dead);
    self->warned_of_dead |= dead > 0;
    return TLRS_OK;
}

static void check_traveltimes(tlrs_recorded *self, const tlrs_arrival *arrival) {
    int64_t count = tlrs_min(self->trace_count, CHECKED_TRACES), strong = 0, missed = 0;
    double worst = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t station = (2 * i + 1) * self->trace_count / (2 * count);
        double height, miss = fabs(pick(self, station, &height) - arrival->traveltime[station]);
        if (height < STRONG_TRACE) continue;
        strong++;
        missed += miss > self->most_miss;
        worst = fmax(worst, miss);
    }
    self->warned_of_miss = 5 * missed > strong;
    if (self->warned_of_miss)
        tlrs_warn(self->context,
                  "%s: the direct arrival of gather %" PRId64
                  " misses its traveltimes by up to %.3g s; check that both belong to the same "
                  "point, or leave /traveltime out to have them picked",
                  self->file, arrival->point, worst);
}

/* The reader's largest sample is at least a half. */
static tlrs_span live_samples(const tlrs_recorded *self) {
    int64_t first = self->axis.count, end = 0;
#pragma omp parallel for reduction(min : first) reduction(max : end)
    for (int64_t station = 0; station < self->trace_count; station++) {
        const float *trace = trace_at(self, station);
        for (int64_t i = 0; i < tlrs_min(first, self->axis.count); i++)
            if (fabsf(trace[i]) > TLRS_NEGLIGIBLE / 2) first = i;
        for (int64_t i = self->axis.count - 1; i >= tlrs_max(end, 0); i--)
            if (fabsf(trace[i]) > TLRS_NEGLIGIBLE / 2) end = i + 1;
    }
    return first < end ? (tlrs_span){self->axis.first + first, end - first} : (tlrs_span){0, 0};
}

tlrs_status tlrs_recorded_describe(tlrs_recorded *recorded, tlrs_arrival *arrival,
                                   tlrs_error *err) {
    bool given;
    TLRS_TRY(load(recorded, arrival->point, err));
    TLRS_TRY(tlrs_gather_reader_traveltime(recorded->reader, arrival->point, recorded->given_time,
                                           &given, err));
    arrival->scale = recorded->scale;
    arrival->samples = live_samples(recorded);
    if (!given) return pick_traveltimes(recorded, arrival, err);
    for (int64_t i = 0; i < recorded->trace_count; i++)
        arrival->traveltime[i] = recorded->given_time[recorded->trace_of[i]];
    if (!recorded->warned_of_miss) check_traveltimes(recorded, arrival);
    return TLRS_OK;
}

tlrs_status tlrs_recorded_samples(tlrs_recorded *recorded, const tlrs_arrival *arrival,
                                  tlrs_span stations, tlrs_span samples, float *out,
                                  tlrs_error *err) {
    TLRS_TRY(load(recorded, arrival->point, err));
    tlrs_span axis = recorded->axis;
    int64_t first = tlrs_max(axis.first, samples.first);
    int64_t end = tlrs_min(axis.first + axis.count, samples.first + samples.count);
#pragma omp parallel for
    for (int64_t i = 0; i < stations.count; i++) {
        const float *trace = trace_at(recorded, stations.first + i);
        for (int64_t n = first; n < end; n++)
            out[i * samples.count + n - samples.first] =
                arrival->amplitude[stations.first + i] * trace[n - axis.first];
    }
    return TLRS_OK;
}
