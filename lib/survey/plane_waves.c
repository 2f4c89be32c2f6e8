#include "survey/plane_waves.h"

#include "io/size_limits.h"
#include "survey/aperture.h"

#include <math.h>

static const double DEGREE = M_PI / 180, KILOMETRE = 1000, STEEPEST = 75;

typedef struct {
    tlrs_value_list levels, azimuths, angles;
    double low[3], high[3]; /* of the box round the stations */
} layout;

static tlrs_status parse_lists(tlrs_pool *pool, const tlrs_arrival_options *options,
                               const tlrs_arrival_survey *survey, layout *lists, tlrs_error *err) {
    if (options->azimuths && survey->dimensions == 2)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{azimuths}: %s is a 2-D survey, whose waves tilt along its line; leave "
                         "the option out, and give the angles a sign",
                         survey->name);
    TLRS_TRY(tlrs_value_list_parse(pool, tlrs_spell("{levels}").text, options->levels,
                                   &lists->levels, err));
    TLRS_TRY(tlrs_value_list_parse(pool, tlrs_spell("{angles}").text,
                                   options->angles ? options->angles : "0", &lists->angles, err));
    TLRS_TRY(tlrs_value_list_parse(pool, tlrs_spell("{azimuths}").text,
                                   options->azimuths ? options->azimuths : "0", &lists->azimuths,
                                   err));
    if (survey->dimensions == 2)
        lists->azimuths.items[0] = tlrs_line_direction(&survey->stations) / DEGREE;
    const int64_t waves = lists->levels.count * lists->azimuths.count * lists->angles.count;
    if (waves > TLRS_MOST_PLANE_WAVES)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{levels}, {angles} and {azimuths} make too many waves, %lld; the limit "
                         "is %d, so take larger steps",
                         (long long)waves, TLRS_MOST_PLANE_WAVES);
    for (int64_t i = 0; i < lists->angles.count; i++)
        if (fabs(lists->angles.items[i]) > STEEPEST)
            return TLRS_FAIL(
                err, TLRS_EUSAGE,
                "{angles}: cannot use %g; give degrees from the vertical, from %g to %g",
                lists->angles.items[i], -STEEPEST, STEEPEST);
    for (int64_t i = 0; i < lists->levels.count; i++)
        if (lists->levels.items[i] <= lists->high[2])
            return TLRS_FAIL(err, TLRS_EUSAGE,
                             "{levels}: %g is not below all stations of %s, which reach z = %g; "
                             "give metres, with z down",
                             lists->levels.items[i], survey->name, lists->high[2]);
    return TLRS_OK;
}

static double level_velocity(const tlrs_plane_waves *waves, double depth) {
    const tlrs_stations *stations = &waves->survey->stations;
    if (waves->velocity->constant > 0) return waves->velocity->constant;
    double slowness = 0;
    for (const double *xyz = stations->xyz; xyz < stations->xyz + 3 * stations->count; xyz += 3)
        slowness +=
            1 / tlrs_velocity_at(&waves->velocity->model, (double[]){xyz[0], xyz[1], depth});
    return (double)stations->count / slowness;
}

static tlrs_status list_waves(tlrs_pool *pool, const layout *lists, tlrs_plane_waves *waves,
                              tlrs_error *err) {
    const int64_t tilts = lists->azimuths.count * lists->angles.count,
                  count = lists->levels.count * tilts;
    waves->points = (tlrs_points){.name = tlrs_pool_format(pool, err, "{levels}"), .count = count};
    if (!waves->points.name) return TLRS_ENOMEM;
    TLRS_ALLOC(pool, waves->points.xyz, 3 * count, err);
    TLRS_ALLOC(pool, waves->angle, count, err);
    TLRS_ALLOC(pool, waves->azimuth, count, err);
    TLRS_ALLOC(pool, waves->level_velocity, count, err);
    TLRS_ALLOC(pool, waves->slowness, count, err);
    for (int64_t i = 0; i < count; i++) {
        double *xyz = waves->points.xyz + 3 * i;
        for (int axis = 0; axis < 2; axis++) xyz[axis] = (lists->low[axis] + lists->high[axis]) / 2;
        xyz[2] = lists->levels.items[i / tilts];
        waves->angle[i] = lists->angles.items[i % lists->angles.count];
        waves->azimuth[i] = lists->azimuths.items[i % tilts / lists->angles.count];
        waves->level_velocity[i] =
            i % tilts ? waves->level_velocity[i - 1] : level_velocity(waves, xyz[2]);
        waves->slowness[i] = KILOMETRE * sin(waves->angle[i] * DEGREE) / waves->level_velocity[i];
        waves->tilted = waves->tilted || waves->angle[i] != 0;
    }
    return TLRS_OK;
}

static tlrs_plane plane_of(const tlrs_plane_waves *waves, int64_t wave, double slowness) {
    const double azimuth = waves->azimuth[wave] * DEGREE;
    tlrs_plane plane = {.slowness = {slowness * cos(azimuth), slowness * sin(azimuth)}};
    tlrs_points_at(&waves->points, wave, plane.origin);
    return plane;
}

/* The farthest that a station lies from the middle, along the wave's azimuth. */
static double half_spread(const tlrs_plane_waves *waves, int64_t wave) {
    const tlrs_stations *stations = &waves->survey->stations;
    const tlrs_plane along = plane_of(waves, wave, 1);
    double farthest = 0;
    for (int64_t i = 0; i < stations->count; i++)
        farthest = fmax(farthest, fabs(tlrs_plane_delay(&along, stations->xyz + 3 * i)));
    return farthest;
}

static tlrs_status review_tilts(const tlrs_context *context, const layout *lists,
                                tlrs_plane_waves *waves, tlrs_error *err) {
    const tlrs_arrival_survey *survey = waves->survey;
    const double record = (double)survey->sampling.nt * survey->sampling.dt;
    double latest = 0, reach = 0;
    bool warned = false;
    for (int64_t i = 0; i < waves->points.count; i++) {
        if (i % lists->angles.count == 0) reach = half_spread(waves, i);
        const double angle = waves->angle[i] * DEGREE, depth = waves->points.xyz[3 * i + 2],
                     height = depth - lists->high[2],
                     sweep = reach * fabs(waves->slowness[i]) / KILOMETRE,
                     arrival = sweep + height * cos(angle) / waves->level_velocity[i];
        if (2 * sweep > record)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: at %g degrees a wave takes %.3g s to cross the stations, but the "
                             "record ends at %.3g s; give smaller {angles}, or pad the traces",
                             survey->name, waves->angle[i], 2 * sweep, record);
        waves->lead = tlrs_max(waves->lead, (int64_t)ceil(sweep / survey->sampling.dt - 1e-6));
        if (arrival > latest) latest = arrival, waves->latest = i;
        if (warned || height * fabs(tan(angle)) <= reach) continue;
        warned = true;
        tlrs_warn(context,
                  "{angles}: at %g degrees, reflections from %g m land outside the aperture of %s, "
                  "so their multiples cannot be predicted; keep below %.0f degrees at that level",
                  waves->angle[i], depth, survey->name, floor(atan2(reach, height) / DEGREE));
    }
    return TLRS_OK;
}

tlrs_status tlrs_plane_waves_open(tlrs_pool *pool, const tlrs_context *context,
                                  const tlrs_arrival_options *options,
                                  const tlrs_arrival_survey *survey, const tlrs_velocity *velocity,
                                  tlrs_plane_waves *waves, tlrs_error *err) {
    layout lists = {.low = {INFINITY, INFINITY, INFINITY},
                    .high = {-INFINITY, -INFINITY, -INFINITY}};
    for (int64_t i = 0; i < 3 * survey->stations.count; i++) {
        lists.low[i % 3] = fmin(lists.low[i % 3], survey->stations.xyz[i]);
        lists.high[i % 3] = fmax(lists.high[i % 3], survey->stations.xyz[i]);
    }
    *waves = (tlrs_plane_waves){.survey = survey, .velocity = velocity};
    TLRS_TRY(parse_lists(pool, options, survey, &lists, err));
    TLRS_TRY(list_waves(pool, &lists, waves, err));
    TLRS_TRY(tlrs_velocity_check_covers(velocity, &waves->points, "level", err));
    return review_tilts(context, &lists, waves, err);
}

tlrs_status tlrs_plane_waves_times(const tlrs_plane_waves *waves, tlrs_arrival *arrival,
                                   tlrs_error *err) {
    const int64_t wave = arrival->point;
    arrival->grazing = 0;
    for (int way = 0; way < (arrival->opposite ? 2 : 1); way++) {
        const tlrs_plane plane =
            plane_of(waves, wave, (1 - 2 * way) * waves->slowness[wave] / KILOMETRE);
        double grazing;
        TLRS_TRY(tlrs_velocity_plane_traveltimes(waves->velocity, &plane, &waves->survey->stations,
                                                 way ? arrival->opposite : arrival->traveltime,
                                                 &grazing, err));
        arrival->grazing = fmax(arrival->grazing, grazing);
    }
    if (arrival->grazing < 1) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: the wave at %g degrees from %g m turns back in a faster layer before it "
                     "reaches the stations; give smaller {angles}",
                     waves->velocity->name, waves->angle[wave], arrival->xyz[2]);
}

double tlrs_plane_waves_strength(const tlrs_plane_waves *waves, int64_t wave) {
    return waves->level_velocity[wave] / (2 * cos(waves->angle[wave] * DEGREE));
}
