/* The direct arrivals from focal points to the stations, read from a file or made from a velocity.
 * A plane wave from a depth level counts as a point.
 *
 *     tlrs_arrivals_open, tlrs_arrivals_alloc             once
 *     tlrs_arrivals_prepare                             for each batch of points
 *     tlrs_arrivals_samples, or tlrs_arrivals_pulse       for each point of the batch
 *
 * Points in 3-D may leave their traveltimes to the device, with tlrs_arrivals_on_device and
 * tlrs_arrivals_take_from_device in place of the second and the third call.
 *
 * Stations keep the order in which they are given here. Sample n is at the time n dt, on an axis
 * that does not wrap and is not cut at the record's end; n may be negative. Nothing is collective.
 * The calls use all threads, so make them from one. */
#ifndef TLRS_SURVEY_DIRECT_ARRIVAL_H
#define TLRS_SURVEY_DIRECT_ARRIVAL_H

#include "backend/pulse.h"
#include "core/context.h"
#include "survey/device_times.h"
#include "survey/wavelet.h"

/* The user's words. Give `gathers` alone, or else `velocity`, `wavelet` and one of `points`,
 * `grid` and `levels`; any other choice is TLRS_EUSAGE. */
typedef struct {
    const char *gathers;                    /* GATHERS */
    const char *points;                     /* FILE */
    const char *grid;                       /* X0:X1:DX,Y0:Y1:DY,Z0:Z1:DZ */
    const char *line, *origin, *bearing;    /* of the grid; see grid_line.h */
    const char *levels, *angles, *azimuths; /* the last two may be NULL, for 0 */
    const char *velocity;                   /* M/S|MODEL */
    const char *wavelet;                    /* ricker:HZ|FILE */
    /* Arrivals fade towards the survey's edge over so many metres; 0 for none. */
    double aperture_taper;
    tlrs_grid_order order;
} tlrs_arrival_options;

/* What the arrivals must fit. The name and the coordinates must outlive the source. */
typedef struct {
    const char *name; /* the kernel's file, for messages */
    tlrs_stations stations;
    tlrs_sampling sampling;
    int dimensions;       /* 2 or 3 */
    double top_frequency; /* of the kernel's band; 0 for the Nyquist frequency */
} tlrs_arrival_survey;

typedef struct tlrs_arrivals tlrs_arrivals;
typedef struct tlrs_plane_waves tlrs_plane_waves;

/* Checks the inputs. This call and tlrs_arrivals_prepare warn through the context, once for each
 * cause, of points outside the aperture or above it, stations too sparse for the band, an arrival
 * that misses its traveltimes or the record, and dead traces. The context must outlive the source.
 */
tlrs_status tlrs_arrivals_open(tlrs_pool *pool, const tlrs_context *context,
                               const tlrs_arrival_options *options,
                               const tlrs_arrival_survey *survey, tlrs_arrivals **direct,
                               tlrs_error *err);

/* Their count and positions (tlrs_points_at), and for a grid the image's axes. */
const tlrs_points *tlrs_arrivals_points(const tlrs_arrivals *direct);

/* False for arrivals that are read from a file. */
bool tlrs_arrivals_are_made(const tlrs_arrivals *direct);

/* NULL without levels. */
const tlrs_plane_waves *tlrs_arrivals_planes(const tlrs_arrivals *direct);

/* The one given, or the one estimated from the gathers. The default window offset is its
 * tlrs_wavelet_half_length. */
const tlrs_wavelet *tlrs_arrivals_wavelet(const tlrs_arrivals *direct);

#define TLRS_NEGLIGIBLE 1e-4 /* of an arrival's largest sample */

/* One point's arrival. */
typedef struct {
    int64_t point;
    double xyz[3];
    double *traveltime; /* [station], seconds; negative only for a tilted plane wave */
    double *opposite;   /* likewise for the opposite tilt; NULL if no wave of the run is tilted */
    double grazing;     /* see tlrs_plane_traveltimes */
    float *amplitude;   /* [station], at most 1, the taper included; see tlrs_arrivals_pulse */
    double scale;       /* the true arrival is this times the samples, which are at most about 1 */
    tlrs_span samples;  /* outside these, every trace is negligible */
    double latest;      /* of its traveltimes and the opposite ones */
} tlrs_arrival;

/* Allocates a batch. The arrays of successive arrivals follow one another, so
 * arrivals[0].traveltime and arrivals[0].amplitude are [count][station]. */
tlrs_status tlrs_arrivals_alloc(tlrs_pool *pool, const tlrs_arrivals *direct, int64_t count,
                                tlrs_arrival **arrivals, tlrs_error *err);

/* NULL for plane waves, and for arrivals that are read from a file. */
tlrs_traveltimes *tlrs_arrivals_traveltimes(tlrs_arrivals *direct);

/* For a counting pool: adds what tlrs_arrivals_prepare holds while it works on so many points. */
tlrs_status tlrs_arrivals_count(tlrs_pool *pool, const tlrs_arrivals *direct, int64_t points,
                                tlrs_error *err);

/* Fills the arrivals of so many points, which may be asked for in any order, and again. */
tlrs_status tlrs_arrivals_prepare(tlrs_arrivals *direct, const int64_t *points, int64_t count,
                                  tlrs_arrival *arrivals, tlrs_error *err);

/* Whether these are the arrivals of points in 3-D, which a device can make from their traveltimes.
 */
bool tlrs_arrivals_suit_device(const tlrs_arrivals *direct);

/* Completes and makes `times`, whose device and tables are set. */
tlrs_status tlrs_arrivals_on_device(tlrs_pool *pool, tlrs_arrivals *direct,
                                    tlrs_device_times *times, tlrs_error *err);

/* As tlrs_arrivals_prepare, for the points that are staged in `times`. The arrivals have no arrays.
 */
tlrs_status tlrs_arrivals_take_from_device(tlrs_arrivals *direct, tlrs_device_times *times,
                                           const int64_t *points, int64_t count,
                                           tlrs_arrival *arrivals, tlrs_error *err);

/* The fewest points that keep all threads of tlrs_arrivals_prepare busy. */
int64_t tlrs_arrivals_grain(const tlrs_arrivals *direct);

/* Makes a prepared arrival that of the opposite tilt, at the same scale. */
void tlrs_arrivals_turn(const tlrs_arrivals *direct, tlrs_arrival *arrival);

/* Sets all of out[stations.count][samples.count] to the arrival over arrival->scale. */
tlrs_status tlrs_arrivals_samples(tlrs_arrivals *direct, const tlrs_arrival *arrival,
                                  tlrs_span stations, tlrs_span samples, float *out,
                                  tlrs_error *err);

/* Plane waves, or points' arrivals made in 3-D, share one pulse, and what tlrs_arrivals_samples
 * gives is amplitude[station] * tlrs_pulse_at(*pulse, n - traveltime[station] / dt). NULL for
 * arrivals read from a file or made in 2-D, whose shape changes from trace to trace. */
const tlrs_pulse *tlrs_arrivals_pulse(const tlrs_arrivals *direct);

#endif
