#include "survey/direct_arrival.h"

#include "core/parallel.h"
#include "io/text/table.h"
#include "survey/aperture.h"
#include "survey/grid_line.h"
#include "survey/plane_waves.h"
#include "survey/point_source.h"
#include "survey/recorded_arrival.h"

#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <string.h>

struct tlrs_arrivals {
    const tlrs_context *context;
    tlrs_arrival_survey survey;
    tlrs_points points;
    tlrs_wavelet wavelet;
    tlrs_recorded *recorded; /* NULL for arrivals that are made, from the next two */
    tlrs_velocity velocity;
    tlrs_point_source source;
    tlrs_plane_waves *planes; /* NULL for points */
    const char *noun;         /* for one of the points */
    tlrs_aperture aperture;
    float *taper;
    tlrs_traveltimes times;
    double top_frequency; /* that both the wavelet and the kernel have */
    bool warned_of_sparse, warned_of_late, warned_of_grazing;
};

enum {
    MOST_EARLIEST_RECORDS = 4,
    MOST_LATEST_RECORDS = 100
};                                       /* an arrival's times, in record lengths */
static const double MOST_GRAZING = 0.02; /* a few nodes at a sharp corner do no harm */

static tlrs_status check_options(const tlrs_arrival_options *options, tlrs_error *err) {
    if (options->levels && (options->gathers || options->points || options->grid))
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "{levels} gives plane waves in place of focal points; leave out {%s}, or else {levels}",
            options->gathers  ? "direct"
            : options->points ? "points"
                              : "grid");
    if (!options->levels && (options->angles || options->azimuths))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{%s} tilts plane waves; give their depths with {levels}, or leave it out",
                         options->angles ? "angles" : "azimuths");
    if (options->gathers &&
        (options->points || options->grid || options->velocity || options->wavelet))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{direct} brings its own points, times and wavelet; leave out {points}, "
                         "{velocity} and {wavelet}, or else {direct}");
    if (!options->gathers && !options->levels && !options->points == !options->grid)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "the focal points must be given once; use {direct} GATHERS, or {points} "
                         "FILE or {levels} LIST with {velocity} and {wavelet}");
    if (!options->gathers && (!options->velocity || !options->wavelet))
        return TLRS_FAIL(
            err, TLRS_EUSAGE, "direct arrivals cannot be made without %s; add it",
            tlrs_spell(options->velocity ? "{wavelet} ricker:HZ|FILE" : "{velocity} M/S|MODEL")
                .text);
    if (!(options->aperture_taper >= 0) || isinf(options->aperture_taper))
        return TLRS_FAIL(err, TLRS_EUSAGE, "the aperture taper is %g; give metres, from 0 up",
                         options->aperture_taper);
    return TLRS_OK;
}

static tlrs_status open_points(tlrs_pool *pool, const tlrs_arrival_options *options,
                               const tlrs_arrival_survey *survey, tlrs_points *points,
                               tlrs_error *err) {
    if (options->grid) {
        points->name = tlrs_pool_format(pool, err, "{grid}");
        if (!points->name) return TLRS_ENOMEM;
        TLRS_TRY(tlrs_grid_parse(pool, points->name, options->grid, &points->grid, err));
        points->count = tlrs_grid_size(&points->grid);
        return tlrs_grid_line_open(pool, options, survey, &points->grid.line, err);
    }
    tlrs_stations list;
    TLRS_TRY(tlrs_points_read(pool, options->points, &list, err));
    *points = (tlrs_points){.name = options->points, .count = list.count, .xyz = list.xyz};
    return TLRS_OK;
}

static tlrs_status open_maker(tlrs_pool *pool, const tlrs_arrival_options *options,
                              tlrs_arrivals *self, tlrs_error *err) {
    const tlrs_arrival_survey *survey = &self->survey;
    tlrs_points stations = {
        .name = survey->name, .count = survey->stations.count, .xyz = survey->stations.xyz};
    if (!options->levels) TLRS_TRY(open_points(pool, options, survey, &self->points, err));
    TLRS_TRY(tlrs_wavelet_open(pool, options->wavelet, &survey->sampling, &self->wavelet, err));
    TLRS_TRY(tlrs_velocity_open(pool, options->velocity, &self->velocity, err));
    TLRS_TRY(tlrs_velocity_check_covers(&self->velocity, &stations, "station", err));
    if (options->levels) {
        TLRS_ALLOC(pool, self->planes, 1, err);
        TLRS_TRY(tlrs_plane_waves_open(pool, self->context, options, survey, &self->velocity,
                                       self->planes, err));
        self->points = self->planes->points;
    } else {
        TLRS_TRY(tlrs_velocity_check_covers(&self->velocity, &self->points, "point", err));
    }
    return tlrs_point_source_make(pool, &self->wavelet, self->planes ? 1 : survey->dimensions,
                                  &self->source, err);
}

static void warn_if_outside(const tlrs_arrivals *self) {
    for (int64_t i = 0; i < tlrs_points_outer_count(&self->points); i++) {
        double xyz[3];
        tlrs_points_outer(&self->points, i, xyz);
        if (tlrs_aperture_covers(&self->aperture, xyz)) continue;
        tlrs_warn(self->context,
                  "%s: the point at (%.10g, %.10g, %.10g) lies outside the aperture of %s, so its "
                  "multiples cannot be predicted; trust only points under the stations",
                  self->points.name, xyz[0], xyz[1], xyz[2], self->survey.name);
        return;
    }
}

static void warn_if_above(const tlrs_arrivals *self) {
    const tlrs_stations *stations = &self->survey.stations;
    double top = INFINITY, xyz[3];
    for (int64_t i = 0; i < stations->count; i++) top = fmin(top, stations->xyz[3 * i + 2]);
    for (int64_t i = 0; i < tlrs_points_outer_count(&self->points); i++) {
        tlrs_points_outer(&self->points, i, xyz);
        if (xyz[2] >= top - 0.1 * self->aperture.spacing) continue;
        tlrs_warn(self->context,
                  "%s: the point at (%.10g, %.10g, %.10g) lies above the stations of %s, which are "
                  "at z = %.10g or "
                  "deeper, and gets the result of its mirror image; count z downwards, from the "
                  "same level",
                  self->points.name, xyz[0], xyz[1], xyz[2], self->survey.name, top);
        return;
    }
}

static double record_length(const tlrs_arrivals *self) {
    return (double)self->survey.sampling.nt * self->survey.sampling.dt;
}

/* Times like these come from wrong units or a fill value, and not from a deep point. */
TLRS_VECTORISED static bool is_far_beyond(const tlrs_arrivals *self, const tlrs_arrival *arrival,
                                          double range[2]) {
    const double *time = arrival->traveltime;
    const int64_t count = self->survey.stations.count;
    double earliest = INFINITY, latest = 0;
#pragma omp simd reduction(min : earliest) reduction(max : latest)
    for (int64_t i = 0; i < count; i++) {
        earliest = time[i] < earliest ? time[i] : earliest;
        latest = time[i] > latest ? time[i] : latest;
    }
    range[0] = earliest;
    range[1] = latest;
    return earliest > MOST_EARLIEST_RECORDS * record_length(self) ||
           latest > MOST_LATEST_RECORDS * record_length(self);
}

static tlrs_status refuse_if_far_beyond(const tlrs_arrivals *self, const tlrs_arrival *arrival,
                                        tlrs_error *err) {
    double range[2];
    if (!is_far_beyond(self, arrival, range)) return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_EDATA,
        "%s: %s %" PRId64
        " has traveltimes from %.3g to %.3g s, far beyond the record of %s, which "
        "ends at %.3g s; give times in seconds, places in metres and velocities in m/s",
        self->points.name, self->noun, arrival->point, range[0], range[1], self->survey.name,
        record_length(self));
}

/* A sum over stations aliases once neighbours are more than half a period apart. */
static bool is_aliased(const tlrs_arrivals *self, const tlrs_arrival *arrival, double *moveout) {
    *moveout = tlrs_aperture_moveout(&self->aperture, arrival->traveltime);
    return *moveout * self->top_frequency > 0.5;
}

static void warn_if_sparse(tlrs_arrivals *self, const tlrs_arrival *arrival) {
    double moveout;
    self->warned_of_sparse = is_aliased(self, arrival, &moveout);
    if (self->warned_of_sparse)
        tlrs_warn(
            self->context,
            "%s: the stations are too sparse for the band: the direct arrival of %s %" PRId64
            " is aliased above %.3g Hz, but reaches %.3g Hz; use a lower wavelet, or interpolate "
            "the stations",
            self->survey.name, self->noun, arrival->point, 0.5 / moveout, self->top_frequency);
}

/* A reflection from the point's depth takes twice its earliest traveltime. A tilted wave goes down
 * as the opposite one comes up. */
static bool is_late(const tlrs_arrivals *self, const tlrs_arrival *arrival, double *two_way) {
    const double *down = arrival->opposite ? arrival->opposite : arrival->traveltime,
                 record = record_length(self);
    double least = INFINITY;
    for (int64_t i = 0; i < self->survey.stations.count && least > record; i++)
        least = fmin(least, down[i] + arrival->traveltime[i]);
    *two_way = least;
    return least > record;
}

static void warn_if_late(tlrs_arrivals *self, const tlrs_arrival *arrival) {
    double two_way;
    self->warned_of_late = is_late(self, arrival, &two_way);
    if (self->warned_of_late)
        tlrs_warn(self->context,
                  "%s: %s %" PRId64 " has a two-way time of %.3g s, but the record of %s ends "
                  "at %.3g s; check the units, or keep to shallower %s",
                  self->points.name, self->noun, arrival->point, two_way, self->survey.name,
                  record_length(self), self->planes ? "levels" : "points");
}

static void warn_if_grazing(tlrs_arrivals *self, const tlrs_arrival *arrival) {
    self->warned_of_grazing = arrival->grazing > MOST_GRAZING;
    if (self->warned_of_grazing)
        tlrs_warn(self->context,
                  "%s: %.0f %% of plane wave %" PRId64 " turns back on its way up, so its "
                  "traveltimes are too rough there; give smaller {angles}, or smooth the model",
                  self->velocity.name, 100 * arrival->grazing, arrival->point);
}

tlrs_status tlrs_arrivals_open(tlrs_pool *pool, const tlrs_context *context,
                               const tlrs_arrival_options *options,
                               const tlrs_arrival_survey *survey, tlrs_arrivals **direct,
                               tlrs_error *err) {
    TLRS_TRY(check_options(options, err));
    TLRS_ALLOC(pool, *direct, 1, err);
    tlrs_arrivals *self = *direct;
    self->context = context;
    self->times = (tlrs_traveltimes){&self->velocity, &self->survey.stations, &self->points,
                                     .threads = tlrs_thread_count(), .context = context};
    self->survey = *survey;
    self->noun = options->levels ? "plane wave" : "point";
    TLRS_TRY(options->gathers
                 ? tlrs_recorded_open(pool, context, options->gathers, survey, &self->points,
                                      &self->wavelet, &self->recorded, err)
                 : open_maker(pool, options, self, err));
    TLRS_TRY(tlrs_aperture_make(pool, &survey->stations, survey->dimensions, &self->aperture, err));
    TLRS_ALLOC(pool, self->taper, survey->stations.count, err);
    tlrs_aperture_taper(&self->aperture, survey->stations.count, options->aperture_taper,
                        self->taper);
    self->top_frequency = tlrs_wavelet_top_frequency(&self->wavelet);
    if (survey->top_frequency > 0)
        self->top_frequency = fmin(self->top_frequency, survey->top_frequency);
    if (!self->planes) warn_if_outside(self);
    if (!self->planes && !self->recorded && !self->aperture.plan.from_side) warn_if_above(self);
    return TLRS_OK;
}

const tlrs_points *tlrs_arrivals_points(const tlrs_arrivals *direct) {
    return &direct->points;
}

bool tlrs_arrivals_are_made(const tlrs_arrivals *direct) {
    return !direct->recorded;
}

const tlrs_plane_waves *tlrs_arrivals_planes(const tlrs_arrivals *direct) {
    return direct->planes;
}

const tlrs_wavelet *tlrs_arrivals_wavelet(const tlrs_arrivals *direct) {
    return &direct->wavelet;
}

const tlrs_pulse *tlrs_arrivals_pulse(const tlrs_arrivals *direct) {
    return !direct->recorded && direct->source.dimensions != 2 ? &direct->source.pulse : NULL;
}

tlrs_status tlrs_arrivals_alloc(tlrs_pool *pool, const tlrs_arrivals *direct, int64_t count,
                                tlrs_arrival **arrivals, tlrs_error *err) {
    int64_t stations = direct->survey.stations.count;
    const bool tilted = direct->planes && direct->planes->tilted;
    double *traveltime =
        tlrs_pool_alloc(pool, (1 + tilted) * count, (size_t)stations * sizeof(double), err);
    float *amplitude = tlrs_pool_alloc(pool, count, (size_t)stations * sizeof(float), err);
    if (!traveltime || !amplitude) return TLRS_ENOMEM;
    TLRS_ALLOC(pool, *arrivals, count, err);
    for (int64_t i = 0; i < count; i++)
        (*arrivals)[i] =
            (tlrs_arrival){.traveltime = traveltime + i * stations,
                           .opposite = tilted ? traveltime + (count + i) * stations : NULL,
                           .amplitude = amplitude + i * stations};
    return TLRS_OK;
}

tlrs_traveltimes *tlrs_arrivals_traveltimes(tlrs_arrivals *direct) {
    return direct->recorded || direct->planes ? NULL : &direct->times;
}

tlrs_status tlrs_arrivals_count(tlrs_pool *pool, const tlrs_arrivals *direct, int64_t points,
                                tlrs_error *err) {
    const double bytes =
        (double)tlrs_min(points, direct->times.solver.threads) * direct->times.solve_bytes;
    return tlrs_pool_count(pool, TLRS_HOST_MEMORY, bytes, err) ? TLRS_OK : TLRS_ENOMEM;
}

static void describe(const tlrs_arrivals *self, tlrs_arrival *arrival) {
    tlrs_point_source_describe(&self->source, &self->survey.stations, arrival);
    if (self->planes) arrival->scale *= tlrs_plane_waves_strength(self->planes, arrival->point);
}

static tlrs_status prepare_one(tlrs_arrivals *self, int64_t point, tlrs_arrival *arrival,
                               tlrs_error *err) {
    const tlrs_stations *stations = &self->survey.stations;
    arrival->point = point;
    tlrs_points_at(&self->points, point, arrival->xyz);
    memcpy(arrival->amplitude, self->taper, (size_t)stations->count * sizeof *self->taper);
    if (self->recorded) return tlrs_recorded_describe(self->recorded, arrival, err);
    TLRS_TRY(self->planes ? tlrs_plane_waves_times(self->planes, arrival, err)
                          : tlrs_traveltimes_of(&self->times, point, omp_get_thread_num(),
                                                arrival->traveltime, err));
    describe(self, arrival);
    return TLRS_OK;
}

/* Whether the arrival would be refused, or be the first to get some warning. Thread-safe. */
static bool is_doubtful(const tlrs_arrivals *self, const tlrs_arrival *arrival) {
    double unused[2];
    return is_far_beyond(self, arrival, unused) ||
           (!self->warned_of_sparse && is_aliased(self, arrival, unused)) ||
           (!self->warned_of_late && is_late(self, arrival, unused)) ||
           (!self->warned_of_grazing && arrival->grazing > MOST_GRAZING);
}

/* The threads also look for doubts, which would otherwise take longer than all the rest. */
static tlrs_status prepare_in_threads(tlrs_arrivals *self, tlrs_span points, tlrs_arrival *arrivals,
                                      bool *doubts, tlrs_error *err) {
    tlrs_status status = TLRS_OK;
    bool found = false;
#pragma omp parallel for schedule(dynamic) num_threads(self->times.threads) reduction(|| : found)
    for (int64_t i = 0; i < points.count; i++) {
        tlrs_error own;
        if (prepare_one(self, points.first + i, &arrivals[i], &own) == TLRS_OK) {
            found = found || is_doubtful(self, &arrivals[i]);
            continue;
        }
#pragma omp critical(tlrs_arrivals_failure)
        {
            *err = own;
            status = own.status;
        }
    }
    *doubts = found;
    return status;
}

tlrs_status tlrs_arrivals_prepare(tlrs_arrivals *direct, tlrs_span points, tlrs_arrival *arrivals,
                                  tlrs_error *err) {
    bool doubts = true;
    if (!direct->recorded) TLRS_TRY(prepare_in_threads(direct, points, arrivals, &doubts, err));
    for (int64_t i = 0; doubts && i < points.count; i++) {
        if (direct->recorded) TLRS_TRY(prepare_one(direct, points.first + i, &arrivals[i], err));
        TLRS_TRY(refuse_if_far_beyond(direct, &arrivals[i], err));
        if (!direct->warned_of_sparse) warn_if_sparse(direct, &arrivals[i]);
        if (!direct->warned_of_late) warn_if_late(direct, &arrivals[i]);
        if (!direct->warned_of_grazing) warn_if_grazing(direct, &arrivals[i]);
    }
    return TLRS_OK;
}

int64_t tlrs_arrivals_grain(const tlrs_arrivals *direct) {
    return direct->recorded ? 1 : direct->times.threads;
}

void tlrs_arrivals_turn(const tlrs_arrivals *direct, tlrs_arrival *arrival) {
    for (int64_t i = 0; i < direct->survey.stations.count; i++) {
        const double own = arrival->traveltime[i];
        arrival->traveltime[i] = arrival->opposite[i];
        arrival->opposite[i] = own;
    }
    describe(direct, arrival);
}

tlrs_status tlrs_arrivals_samples(tlrs_arrivals *direct, const tlrs_arrival *arrival,
                                  tlrs_span stations, tlrs_span samples, float *out,
                                  tlrs_error *err) {
    memset(out, 0, (size_t)(stations.count * samples.count) * sizeof *out);
    if (direct->recorded)
        return tlrs_recorded_samples(direct->recorded, arrival, stations, samples, out, err);
    tlrs_point_source_samples(&direct->source, arrival, stations, samples, out);
    return TLRS_OK;
}
