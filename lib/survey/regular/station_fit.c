#include "survey/regular/station_fit.h"

#include "core/polyline.h"
#include "io/size_limits.h"
#include "survey/aperture.h"
#include "survey/regular/station_choice.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

/* These are in steps. Two rows of sources a step apart are half a step from their middle. */
static const double SMOOTHING = 4, WIDEST_LINE = 0.45, STRAIGHT = 0.25, OVERHANG = 0.45;
static const double LEAST_COHERENCE = 0.5;

/* Places are complex numbers. `turn` takes the survey's bearing to the real axis. */
typedef struct {
    tlrs_c64 origin, turn;
    tlrs_polyline line; /* in turned coordinates, along which x rises */
    bool is_area;
    double least[2], most[2];
} frame;

static tlrs_c64 turned(const frame *axes, const double xyz[3]) {
    return (xyz[0] + I * xyz[1] - axes->origin) * axes->turn;
}

/* Gives the distance along the frame's line, and that to its left. */
static tlrs_c64 locate(const frame *axes, const double xyz[3]) {
    const tlrs_c64 place = turned(axes, xyz);
    const tlrs_polyline *line = &axes->line;
    int64_t low = 0, high = line->count - 1;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        *(line->xy[middle][0] <= creal(place) ? &low : &high) = middle;
    }
    const tlrs_c64 from = line->xy[low][0] + I * line->xy[low][1];
    const tlrs_c64 ahead = line->xy[high][0] + I * line->xy[high][1] - from;
    return line->distance[low] +
           (place - from) * conj(ahead) / (line->distance[high] - line->distance[low]);
}

static tlrs_status lay_straight(tlrs_pool *pool, frame *axes, tlrs_error *err) {
    return tlrs_polyline_make(pool, &(tlrs_stations){2, (double[]){0, 0, 0, 1, 0, 0}}, &axes->line,
                              err);
}

static int by_real_part(const void *left, const void *right) {
    const double a = creal(*(const tlrs_c64 *)left), b = creal(*(const tlrs_c64 *)right);
    return (a > b) - (a < b);
}

/* Draws the line through the centres of short runs of the sources, or straight if they allow. */
static tlrs_status follow(tlrs_pool *pool, const tlrs_stations *sources, double step, frame *axes,
                          double *length, tlrs_error *err) {
    tlrs_c64 *places;
    tlrs_stations centres = {0};
    double bend = 0;
    TLRS_ALLOC(pool, places, sources->count, err);
    TLRS_ALLOC(pool, centres.xyz, 3 * sources->count, err);
    for (int64_t i = 0; i < sources->count; i++) places[i] = turned(axes, sources->xyz + 3 * i);
    qsort(places, (size_t)sources->count, sizeof *places, by_real_part);
    *length = creal(places[sources->count - 1] - places[0]);
    /* Runs are of one length, since a short last one would give its end a poor direction. */
    const double runs = fmax(floor(*length / (SMOOTHING * step)), 1),
                 run = *length / runs * (1 + 1e-9);
    for (int64_t first = 0, end; first < sources->count; first = end) {
        const double limit = run * (floor(creal(places[first] - places[0]) / run) + 1);
        tlrs_c64 sum = places[first];
        for (end = first + 1; end < sources->count && creal(places[end] - places[0]) < limit; end++)
            sum += places[end];
        double *centre = centres.xyz + 3 * centres.count++;
        centre[0] = creal(sum) / (double)(end - first);
        centre[1] = cimag(sum) / (double)(end - first);
        bend = fmax(bend, fabs(centre[1]));
    }
    return bend > STRAIGHT * step && centres.count > 1
               ? tlrs_polyline_make(pool, &centres, &axes->line, err)
               : lay_straight(pool, axes, err);
}

static tlrs_status find_frame(tlrs_pool *pool, const tlrs_stations *sources, double step,
                              frame *axes, tlrs_error *err) {
    const double count = (double)sources->count;
    double length, aside = 0;
    tlrs_stations flat;
    tlrs_plan plan;
    *axes = (frame){.least = {INFINITY, INFINITY}, .most = {-INFINITY, -INFINITY}};
    TLRS_TRY(tlrs_stations_flatten(pool, sources, &flat, err));
    for (int64_t i = 0; i < flat.count; i++)
        axes->origin += flat.xyz[3 * i] - flat.xyz[0] + I * (flat.xyz[3 * i + 1] - flat.xyz[1]);
    axes->origin = axes->origin / count + flat.xyz[0] + I * flat.xyz[1];
    axes->turn = cexp(-I * tlrs_line_direction(&flat));
    TLRS_TRY(follow(pool, &flat, step, axes, &length, err));
    for (int64_t i = 0; i < flat.count; i++) aside += pow(cimag(locate(axes, flat.xyz + 3 * i)), 2);
    axes->is_area = sqrt(aside / count) > fmax(WIDEST_LINE * step, 1e-3 * length);
    if (!axes->is_area) return TLRS_OK;
    TLRS_TRY(tlrs_plan_make(pool, &flat, &plan, err));
    const double *along = plan.from_above.linear[0];
    axes->turn = cexp(-I * remainder(atan2(along[1], along[0]), M_PI / 2));
    return lay_straight(pool, axes, err);
}

static double part(tlrs_c64 place, int axis) {
    return axis ? cimag(place) : creal(place);
}

static tlrs_status widen(void *state, const tlrs_trace_ends *ends, int64_t count, tlrs_error *err) {
    (void)err;
    frame *axes = state;
    for (int64_t i = 0; i < 2 * count; i++) {
        const tlrs_c64 place = locate(axes, ends[i / 2].at[i % 2]);
        for (int axis = 0; axis < 2; axis++) {
            axes->least[axis] = fmin(axes->least[axis], part(place, axis));
            axes->most[axis] = fmax(axes->most[axis], part(place, axis));
        }
    }
    return TLRS_OK;
}

/* A coordinate at which a station is to stand. */
static double find_anchor(const frame *axes, const tlrs_stations sample[2], int axis, double step) {
    for (int side = 1; side >= 0; side--) {
        tlrs_c64 sum = 0;
        for (int64_t i = 0; i < sample[side].count; i++)
            sum += cexp(2 * M_PI * I * part(locate(axes, sample[side].xyz + 3 * i), axis) / step);
        if (cabs(sum) > LEAST_COHERENCE * (double)sample[side].count)
            return step * carg(sum) / (2 * M_PI);
    }
    return axes->least[axis];
}

static bool stand_together(const tlrs_stations *stations, double step) {
    const double *xyz = stations->xyz;
    for (int64_t i = 0; i < stations->count; i++)
        if (hypot(xyz[3 * i] - xyz[0], xyz[3 * i + 1] - xyz[1]) > step / 2) return false;
    return true;
}

tlrs_status tlrs_stations_fit(tlrs_pool *pool, const tlrs_context *context, const char *name,
                              const tlrs_trace_index *index, const tlrs_stations sample[2],
                              double step, double z, tlrs_stations *stations, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    frame axes;
    double first[2] = {0}, count[2] = {1, 1};
    TLRS_TRY(find_frame(scratch, &sample[stand_together(&sample[0], step)], step, &axes, err));
    TLRS_TRY(tlrs_trace_index_visit_ends(index, widen, &axes, err));
    for (int axis = 0; axis <= axes.is_area; axis++) {
        const double anchor = find_anchor(&axes, sample, axis, step);
        first[axis] = anchor + step * ceil((axes.least[axis] - anchor) / step - OVERHANG);
        count[axis] = fmax(floor((axes.most[axis] - first[axis]) / step + OVERHANG) + 1, 1);
    }
    if (!(count[0] * count[1] <= TLRS_MOST_GRID_STATIONS) || count[0] * count[1] < 2)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: spans %.6g m by %.6g m, which takes %.10g x %.10g stations at a step of "
            "%g m; change {stations}, or look for stray coordinates with {inspect}",
            name, axes.most[0] - axes.least[0], axes.most[1] - axes.least[1], count[0], count[1],
            step);
    const int64_t across = (int64_t)count[0];
    stations->count = across * (int64_t)count[1];
    TLRS_ALLOC(pool, stations->xyz, 3 * stations->count, err);
    for (int64_t i = 0; i < stations->count; i++) {
        const int64_t row = i / across;
        double *xyz = stations->xyz + 3 * i;
        tlrs_polyline_at(&axes.line, first[0] + step * (double)(i % across),
                         first[1] + step * (double)row, xyz);
        const tlrs_c64 place = axes.origin + (xyz[0] + I * xyz[1]) * conj(axes.turn);
        /* Rounding to micrometres gives a survey in round numbers its stations in round numbers. */
        xyz[0] = round(1e6 * creal(place)) / 1e6 + 0.0;
        xyz[1] = round(1e6 * cimag(place)) / 1e6 + 0.0;
        xyz[2] = z;
    }
    tlrs_note(context,
              "fitted a %s of %.0f x %.0f stations from (%.10g, %.10g, %.6g), at azimuth %.6g",
              axes.is_area          ? "grid"
              : axes.line.count > 2 ? "crooked line"
                                    : "line",
              count[0], count[1], stations->xyz[0], stations->xyz[1], z,
              0 - carg(axes.turn) * 180 / M_PI);
    return TLRS_OK;
}
