/* What a device does with the traveltimes of a batch of focal points: it interpolates them, makes
 * the tables of pulses and windows, and moves a field from one point's times to another's. */
#ifndef TLRS_BACKEND_ARRIVALS_H
#define TLRS_BACKEND_ARRIVALS_H

#include "backend/mix.h"

#include <math.h>

enum { TLRS_STENCIL_NODES = 27 };

/* In metres. A station nearer to a point gets no arrival from it. */
#define TLRS_LEAST_DISTANCE 1e-3

/* A point, whose mean slowness to each station is a constant plus a weighted sum of rows. */
typedef struct {
    double xyz[3], constant, weight[TLRS_STENCIL_NODES];
    int32_t count, row[TLRS_STENCIL_NODES];
} tlrs_time_stencil;

/* Over the stations that get an arrival. */
typedef struct {
    double earliest, latest; /* seconds */
    double strongest;        /* taper over distance; 0 if there is no such station */
} tlrs_time_summary;

typedef struct {
    int64_t points, stations, probe_count;
    const tlrs_time_stencil *stencils; /* [point] */
    const float *rows;                 /* [row][station] */
    const double *xyz;                 /* [station][3] */
    const float *taper;                /* [station] */
    const int64_t *probes;             /* stations whose times the host needs */

    float *traveltime;            /* [point][station], seconds */
    float *probed;                /* [point][probe] */
    tlrs_time_summary *summaries; /* [point] */

    /* The tables are [trace][column], for these stations. Columns beyond the points are silent. */
    tlrs_span traces;
    int64_t width;
    double dt, window_offset; /* seconds */
    float *delay, *amplitude; /* as place_pulses takes them; a point's largest amplitude is 1 */
    float *edge;              /* of the window */
} tlrs_interpolation;

TLRS_INLINE double tlrs_station_distance(const tlrs_interpolation *work, int64_t point,
                                         int64_t station) {
    return tlrs_distance(work->stencils[point].xyz, work->xyz + 3 * station);
}

TLRS_INLINE tlrs_time_summary tlrs_no_times(void) {
    const tlrs_time_summary none = {INFINITY, 0, 0};
    return none;
}

TLRS_INLINE tlrs_time_summary tlrs_join_times(tlrs_time_summary a, tlrs_time_summary b) {
    const tlrs_time_summary both = {a.earliest < b.earliest ? a.earliest : b.earliest,
                                    a.latest > b.latest ? a.latest : b.latest,
                                    a.strongest > b.strongest ? a.strongest : b.strongest};
    return both;
}

/* Sets one traveltime, and gives its part in the point's summary. The sum is rounded as a row is,
 * so a point has the same times if the host has summed its row. */
TLRS_INLINE tlrs_time_summary tlrs_interpolate_time(const tlrs_interpolation *work, int64_t point,
                                                    int64_t station) {
    const tlrs_time_stencil *stencil = work->stencils + point;
    double sum = 0;
    for (int i = 0; i < stencil->count; i++)
        sum += stencil->weight[i] * work->rows[stencil->row[i] * work->stations + station];
    const double distance = tlrs_station_distance(work, point, station),
                 time = (stencil->constant + (float)sum) * distance;
    work->traveltime[point * work->stations + station] = (float)time;
    if (distance < TLRS_LEAST_DISTANCE) return tlrs_no_times();
    const tlrs_time_summary own = {time, time, work->taper[station] / distance};
    return own;
}

/* Fills one entry of each table, once the times and the summaries are there. */
TLRS_INLINE void tlrs_tabulate_time(const tlrs_interpolation *work, int64_t trace, int64_t column) {
    const int64_t station = work->traces.first + trace, entry = trace * work->width + column;
    double time = 0, amplitude = 0;
    if (column < work->points) {
        const double distance = tlrs_station_distance(work, column, station),
                     strongest = work->summaries[column].strongest;
        time = work->traveltime[column * work->stations + station];
        if (distance >= TLRS_LEAST_DISTANCE && strongest > 0)
            amplitude = work->taper[station] / distance / strongest;
    }
    work->delay[entry] = (float)(time / work->dt);
    work->amplitude[entry] = (float)amplitude;
    work->edge[entry] = (float)((time - work->window_offset) / work->dt);
}

/* y = a x + b y for two spectra, with each trace made earlier by as much as its traveltime has
 * grown. A spectrum counts as zero where its factor is. */
typedef struct {
    int64_t slices, traces, width;
    const float *frequency;    /* [slice], in hertz */
    const float *before, *now; /* [column][trace], in seconds */
    const float *a, *b;        /* [column] */
    const float *x;
    float *y;
} tlrs_time_shift;

TLRS_INLINE float tlrs_shift_seconds(const tlrs_time_shift *shift, int64_t trace, int64_t column) {
    const int64_t entry = column * shift->traces + trace;
    return shift->now[entry] - shift->before[entry];
}

/* Does that for one value, whose real part is at `real`, by a phase of so many turns. */
TLRS_INLINE void tlrs_shift_value(const tlrs_time_shift *shift, int64_t real, float a, float b,
                                  float turns) {
    const int64_t imaginary = real + shift->traces * shift->width;
    const float x[] = {shift->x[real], shift->x[imaginary]},
                y[] = {shift->y[real], shift->y[imaginary]},
                re = a * (a != 0 ? x[0] : 0) + b * (b != 0 ? y[0] : 0),
                im = a * (a != 0 ? x[1] : 0) + b * (b != 0 ? y[1] : 0),
                half_angle = 3.14159265F * (turns - rintf(turns)),
                half_sine = tlrs_small_sine(half_angle),
                sine = 2 * half_sine * tlrs_small_sine(1.57079633F - fabsf(half_angle)),
                cosine = 1 - 2 * half_sine * half_sine;
    shift->y[real] = re * cosine - im * sine;
    shift->y[imaginary] = re * sine + im * cosine;
}

#endif
