#include "survey/direct_arrival.h"

#include "core/parallel.h"
#include "core/scratch.h"
#include "io/text/table.h"
#include "survey/arrival_checks.h"
#include "survey/grid_line.h"
#include "survey/plane_waves.h"
#include "survey/point_source.h"
#include "survey/recorded_arrival.h"

#include <math.h>
#include <omp.h>
#include <string.h>

struct tlrs_arrivals {
    tlrs_arrival_survey survey;
    tlrs_points points;
    tlrs_wavelet wavelet;
    tlrs_recorded *recorded; /* NULL for arrivals that are made, from the next two */
    tlrs_velocity velocity;
    tlrs_point_source source;
    tlrs_plane_waves *planes; /* NULL for points */
    tlrs_aperture aperture;
    float *taper;
    tlrs_traveltimes times;
    tlrs_arrival_checks checks;
};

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
        points->order = options->order;
        return tlrs_grid_line_open(pool, options, survey, &points->grid.line, err);
    }
    tlrs_stations list;
    TLRS_TRY(tlrs_points_read(pool, options->points, &list, err));
    *points = (tlrs_points){.name = options->points, .count = list.count, .xyz = list.xyz};
    return TLRS_OK;
}

static tlrs_status open_maker(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_arrival_options *options, tlrs_arrivals *self,
                              tlrs_error *err) {
    const tlrs_arrival_survey *survey = &self->survey;
    tlrs_points stations = {
        .name = survey->name, .count = survey->stations.count, .xyz = survey->stations.xyz};
    if (!options->levels) TLRS_TRY(open_points(pool, options, survey, &self->points, err));
    TLRS_TRY(tlrs_wavelet_open(pool, options->wavelet, &survey->sampling, &self->wavelet, err));
    TLRS_TRY(tlrs_velocity_open(pool, options->velocity, &self->velocity, err));
    TLRS_TRY(tlrs_velocity_check_covers(&self->velocity, &stations, "station", err));
    if (options->levels) {
        TLRS_ALLOC(pool, self->planes, 1, err);
        TLRS_TRY(tlrs_plane_waves_open(pool, context, options, survey, &self->velocity,
                                       self->planes, err));
        self->points = self->planes->points;
    } else {
        TLRS_TRY(tlrs_velocity_check_covers(&self->velocity, &self->points, "point", err));
    }
    return tlrs_point_source_make(pool, &self->wavelet, self->planes ? 1 : survey->dimensions,
                                  &self->source, err);
}

tlrs_status tlrs_arrivals_open(tlrs_pool *pool, const tlrs_context *context,
                               const tlrs_arrival_options *options,
                               const tlrs_arrival_survey *survey, tlrs_arrivals **direct,
                               tlrs_error *err) {
    TLRS_TRY(check_options(options, err));
    TLRS_ALLOC(pool, *direct, 1, err);
    tlrs_arrivals *self = *direct;
    self->times = (tlrs_traveltimes){&self->velocity, &self->survey.stations, &self->points,
                                     .threads = tlrs_thread_count(), .context = context};
    self->survey = *survey;
    TLRS_TRY(options->gathers
                 ? tlrs_recorded_open(pool, context, options->gathers, survey, &self->points,
                                      &self->wavelet, &self->recorded, err)
                 : open_maker(pool, context, options, self, err));
    TLRS_TRY(tlrs_aperture_make(pool, &survey->stations, survey->dimensions, &self->aperture, err));
    TLRS_ALLOC(pool, self->taper, survey->stations.count, err);
    tlrs_aperture_taper(&self->aperture, survey->stations.count, options->aperture_taper,
                        self->taper);
    self->checks = (tlrs_arrival_checks){
        context,
        &self->survey,
        &self->points,
        &self->aperture,
        self->velocity.name,
        .of_planes = self->planes != NULL,
        .top_frequency = fmin(tlrs_wavelet_top_frequency(&self->wavelet),
                              survey->top_frequency > 0 ? survey->top_frequency : INFINITY)};
    if (!self->planes) tlrs_warn_if_outside(&self->checks);
    if (!self->planes && !self->recorded && !self->aperture.plan.from_side)
        tlrs_warn_if_above(&self->checks);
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

/* A file is read by one thread. Its arrivals are checked as they come, so the first fault is told.
 */
static tlrs_status read_arrivals(tlrs_arrivals *self, const int64_t *points, int64_t count,
                                 tlrs_arrival *arrivals, tlrs_error *err) {
    for (int64_t i = 0; i < count; i++) {
        TLRS_TRY(prepare_one(self, points[i], arrivals + i, err));
        TLRS_TRY(tlrs_arrival_check(&self->checks, arrivals + i,
                                    tlrs_arrival_measure(&self->checks, arrivals + i), err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_arrivals_prepare(tlrs_arrivals *direct, const int64_t *points, int64_t count,
                                  tlrs_arrival *arrivals, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_arrival_measures *measures;
    tlrs_status status = TLRS_OK;
    if (direct->recorded) return read_arrivals(direct, points, count, arrivals, err);
    TLRS_ALLOC(scratch, measures, count, err);
#pragma omp parallel for schedule(dynamic) num_threads(direct->times.threads)
    for (int64_t i = 0; i < count; i++) {
        tlrs_error own;
        if (prepare_one(direct, points[i], arrivals + i, &own) == TLRS_OK) {
            measures[i] = tlrs_arrival_measure(&direct->checks, arrivals + i);
            continue;
        }
#pragma omp critical(tlrs_arrivals_failure)
        {
            *err = own;
            status = own.status;
        }
    }
    for (int64_t i = 0; status == TLRS_OK && i < count; i++)
        status = tlrs_arrival_check(&direct->checks, arrivals + i, measures[i], err);
    return status;
}

bool tlrs_arrivals_suit_device(const tlrs_arrivals *direct) {
    return !direct->recorded && direct->source.dimensions == 3;
}

tlrs_status tlrs_arrivals_on_device(tlrs_pool *pool, tlrs_arrivals *direct,
                                    tlrs_device_times *times, tlrs_error *err) {
    tlrs_interpolation *work = &times->work;
    const int64_t stations = direct->survey.stations.count;
    times->times = &direct->times;
    work->stations = stations;
    work->probe_count = 3 * direct->aperture.probe_count;
    work->dt = direct->survey.sampling.dt;
    work->xyz = tlrs_device_clone(pool, times->device, direct->survey.stations.xyz,
                                  3 * stations * (int64_t)sizeof *work->xyz, err);
    work->taper = tlrs_device_clone(pool, times->device, direct->taper,
                                    stations * (int64_t)sizeof *work->taper, err);
    work->probes = tlrs_device_clone(pool, times->device, direct->aperture.probes,
                                     work->probe_count * (int64_t)sizeof *work->probes, err);
    if (!work->xyz || !work->taper || !work->probes) return TLRS_ENOMEM;
    return tlrs_device_times_make(pool, times, err);
}

tlrs_status tlrs_arrivals_take_from_device(tlrs_arrivals *direct, tlrs_device_times *times,
                                           const int64_t *points, int64_t count,
                                           tlrs_arrival *arrivals, tlrs_error *err) {
    TLRS_TRY(tlrs_device_times_find(times, count, err));
    for (int64_t i = 0; i < count; i++) {
        const tlrs_time_summary summary = times->summaries[i];
        const double earliest = fmin(summary.earliest, summary.latest);
        const tlrs_arrival_measures measures = {
            earliest, 2 * earliest,
            tlrs_arrival_moveout(&direct->checks, times->probed + i * times->work.probe_count)};
        arrivals[i] = (tlrs_arrival){.point = points[i], .latest = summary.latest};
        memcpy(arrivals[i].xyz, times->stencils[i].xyz, sizeof arrivals[i].xyz);
        tlrs_point_source_bound(&direct->source, summary, arrivals + i);
        TLRS_TRY(tlrs_arrival_check(&direct->checks, arrivals + i, measures, err));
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
