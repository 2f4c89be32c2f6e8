#include "survey/separation/gridding.h"

#include "core/neighbours.h"

#include <lapacke.h>

enum { TAPS = 2 * TLRS_SPREAD_MARGIN, LINE_NEIGHBOURS = 12, AREA_NEIGHBOURS = 36 };

/* Distances are in steps of the grid. */
static const double FARTHEST_FILL = 4; /* a point further from every station stays zero */
static const double NUGGET = 1e-3;

struct tlrs_gridding {
    const tlrs_spread *spread;
    int64_t width;
    int neighbours;
    int64_t point_count, *point; /* the places in the plane that are filled */
    int64_t *station;            /* [point][neighbour] */
    double *weight;              /* likewise */
    double (*taps)[2][TAPS];     /* [station][axis] */
};

/* The short term admits waves up to the stations' Nyquist wavenumber and little beyond it. The long
 * one favours the small wavenumbers, which carries them across gaps. */
static double covariance(double distance) {
    const double spacings = distance * TLRS_SPREAD_REFINEMENT, square = spacings * spacings;
    return exp(-square / (2 * 1.2 * 1.2)) + exp(-square / (2 * 3.0 * 3.0));
}

/* Returns false if the point is out of the stations' reach. */
static bool krige(const tlrs_neighbours *live, const double xyz[3], int count, int64_t *station,
                  double *weight) {
    double system[AREA_NEIGHBOURS * (AREA_NEIGHBOURS + 1)], solution[2 * AREA_NEIGHBOURS];
    const int found = tlrs_neighbours_closest(live, xyz, count, station, solution);
    if (found == 0 || solution[0] > FARTHEST_FILL) return false;
    for (int i = 0; i < found; i++) {
        solution[i] = covariance(solution[i]);
        for (int j = 0; j <= i; j++)
            system[i * found + j] = covariance(tlrs_distance(live->stations.xyz + 3 * station[i],
                                                             live->stations.xyz + 3 * station[j]));
        system[i * found + i] += NUGGET;
    }
    LAPACKE_dposv_work(LAPACK_COL_MAJOR, 'U', found, 1, system, found, solution, found);
    for (int i = 0; i < found; i++) weight[i] = solution[i];
    return true;
}

static tlrs_status weigh_stations(tlrs_pool *pool, tlrs_gridding *gridding, tlrs_error *err) {
    const tlrs_spread *spread = gridding->spread;
    const int64_t points = spread->count[0] * spread->count[1];
    const int count = gridding->neighbours =
        spread->dimensions == 2 ? LINE_NEIGHBOURS : AREA_NEIGHBOURS;
    tlrs_stations live = {0};
    tlrs_neighbours neighbours;
    int64_t *number;
    TLRS_ALLOC(pool, live.xyz, 3 * spread->stations, err);
    TLRS_ALLOC(pool, number, spread->stations, err);
    for (int64_t i = 0; i < spread->stations; i++) {
        if (spread->omitted && spread->omitted[i]) continue;
        for (int k = 0; k < 2; k++) live.xyz[3 * live.count + k] = spread->place[i][k];
        number[live.count++] = i;
    }
    TLRS_TRY(tlrs_neighbours_make(pool, &live, &neighbours, err));
    TLRS_ALLOC(pool, gridding->point, points, err);
    TLRS_ALLOC(pool, gridding->station, points * count, err);
    TLRS_ALLOC(pool, gridding->weight, points * count, err);
    for (int64_t i = 0; i < points; i++) {
        const int64_t row = i / spread->count[1], column = i % spread->count[1];
        const int64_t first = gridding->point_count * count;
        if (!krige(&neighbours, (double[]){(double)row, (double)column, 0}, count,
                   gridding->station + first, gridding->weight + first))
            continue;
        for (int64_t k = first; k < first + count; k++)
            gridding->station[k] = number[gridding->station[k]];
        gridding->point[gridding->point_count++] = row * gridding->width + column;
    }
    return TLRS_OK;
}

static int64_t first_tap(double place) {
    return (int64_t)place - (TAPS / 2 - 1);
}

/* The window is an exponential of a semicircle, which is close to Kaiser's. */
static void set_taps(double place, double taps[TAPS]) {
    double sum = 0;
    for (int i = 0; i < TAPS; i++) {
        const double x = (double)(first_tap(place) + i) - place, edge = 2 * x / TAPS;
        taps[i] = (x == 0 ? 1 : sin(M_PI * x) / (M_PI * x)) *
                  exp(4.2 * (sqrt(fmax(0, 1 - edge * edge)) - 1));
        sum += taps[i];
    }
    for (int i = 0; i < TAPS; i++) taps[i] /= sum;
}

tlrs_status tlrs_gridding_make(tlrs_pool *pool, const tlrs_spread *spread, int64_t width,
                               tlrs_gridding **gridding, tlrs_error *err) {
    TLRS_ALLOC(pool, *gridding, 1, err);
    **gridding = (tlrs_gridding){.spread = spread, .width = width};
    if (spread->node) return TLRS_OK;
    TLRS_ALLOC(pool, (*gridding)->taps, spread->stations, err);
    for (int64_t i = 0; i < spread->stations; i++)
        for (int k = 0; k < 2; k++) set_taps(spread->place[i][k], (*gridding)->taps[i][k]);
    return weigh_stations(pool, *gridding, err);
}

void tlrs_gridding_to_plane(const tlrs_gridding *gridding, const tlrs_c64 *values,
                            tlrs_c64 *plane) {
    const tlrs_spread *spread = gridding->spread;
    for (int64_t i = 0; spread->node && i < spread->stations; i++)
        plane[spread->node[i][0] * gridding->width + spread->node[i][1]] = values[i];
    for (int64_t i = 0; i < gridding->point_count; i++) {
        tlrs_c64 sum = 0;
        for (int64_t k = i * gridding->neighbours; k < (i + 1) * gridding->neighbours; k++)
            sum += gridding->weight[k] * values[gridding->station[k]];
        plane[gridding->point[i]] = sum;
    }
}

static tlrs_c64 apply_taps(const double taps[TAPS], const tlrs_c64 *samples) {
    tlrs_c64 sum = 0;
    for (int i = 0; i < TAPS; i++) sum += taps[i] * samples[i];
    return sum;
}

static tlrs_c64 read_plane(const tlrs_gridding *gridding, const tlrs_c64 *plane, int64_t station) {
    const tlrs_spread *spread = gridding->spread;
    const int64_t width = gridding->width;
    if (spread->node) return plane[spread->node[station][0] * width + spread->node[station][1]];
    const tlrs_c64 *rows = plane + first_tap(spread->place[station][0]) * width;
    if (spread->dimensions == 2) return apply_taps(gridding->taps[station][0], rows);
    tlrs_c64 column[TAPS];
    for (int i = 0; i < TAPS; i++)
        column[i] = apply_taps(gridding->taps[station][1],
                               rows + i * width + first_tap(spread->place[station][1]));
    return apply_taps(gridding->taps[station][0], column);
}

void tlrs_gridding_to_stations(const tlrs_gridding *gridding, const tlrs_c64 *plane,
                               tlrs_c64 *values) {
    for (int64_t i = 0; i < gridding->spread->stations; i++)
        values[i] = read_plane(gridding, plane, i);
}
