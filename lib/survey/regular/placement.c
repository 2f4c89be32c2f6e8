#include "survey/regular/placement.h"

#include "core/scratch.h"
#include "reorder/weights.h"

static const double REACH = 0.71;      /* steps beyond the last station */
static const double FEATHERING = 0.35; /* of the offset, which is 20 degrees */
static const double BESIDE = 2;        /* spacings that an end may always lie beside a line */
static const double TIE_BREAK = 0.3;

tlrs_status tlrs_station_map_make(tlrs_pool *pool, const tlrs_stations *stations,
                                  tlrs_station_map *map, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    int dimensions;
    double *sizes;
    TLRS_TRY(tlrs_stations_flatten(pool, stations, &map->flat, err));
    TLRS_TRY(tlrs_neighbours_make(pool, &map->flat, &map->neighbours, err));
    TLRS_TRY(tlrs_stations_dimensions(&map->flat, &dimensions, err));
    TLRS_ALLOC(scratch, sizes, stations->count, err);
    TLRS_TRY(tlrs_stations_weights(&map->flat, dimensions, sizes, err));
    map->is_line = dimensions == 2;
    map->spacing = pow(tlrs_quantile(sizes, stations->count, 0.5), map->is_line ? 1 : 0.5);
    return TLRS_OK;
}

typedef struct {
    const tlrs_stations *stations;
    const tlrs_station_map *map;
    int64_t *next; /* [station]: its nearest neighbour */
    double bias[2][2];
    tlrs_moves *moves;
} placer;

static int64_t nearest_to(const tlrs_station_map *map, double x, double y) {
    return tlrs_neighbours_nearest(&map->neighbours, (double[]){x, y, 0}, -1);
}

/* Shots halfway between stations must all go the same way, or else the errors of their positions
 * would leave half the stations empty. So each side leans the way one of its further moves goes. */
static tlrs_status find_bias(const tlrs_station_map *map, const tlrs_stations *sample,
                             double bias[2], tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    double(*moves)[2], *sizes;
    TLRS_ALLOC(scratch, moves, sample->count, err);
    TLRS_ALLOC(scratch, sizes, sample->count, err);
    for (int64_t i = 0; i < sample->count; i++) {
        const double *at = sample->xyz + 3 * i;
        const double *station = map->flat.xyz + 3 * nearest_to(map, at[0], at[1]);
        for (int k = 0; k < 2; k++) moves[i][k] = station[k] - at[k];
        sizes[i] = hypot(moves[i][0], moves[i][1]);
    }
    const double usual = tlrs_quantile(sizes, sample->count, 0.75);
    for (int64_t i = sample->count - 1; i >= 0 && usual < map->spacing; i--)
        for (int k = 0; k < 2 && hypot(moves[i][0], moves[i][1]) == usual; k++)
            bias[k] = TIE_BREAK * moves[i][k];
    return TLRS_OK;
}

/* On an area, an end is beyond the edge if the same move the other way would pass a station. */
static bool is_in_reach(const placer *work, int64_t station, const double at[2], double offset) {
    const tlrs_station_map *map = work->map;
    const double *here = map->flat.xyz + 3 * station,
                 *next = map->flat.xyz + 3 * work->next[station];
    const double x = at[0] - here[0], y = at[1] - here[1], step = tlrs_map_distance(here, next);
    if (x * x + y * y <= pow(REACH * step, 2)) return true;
    if (!map->is_line)
        return nearest_to(map, here[0] - x / (2 * REACH), here[1] - y / (2 * REACH)) == station &&
               hypot(x, y) <= BESIDE * map->spacing;
    const double along = (x * (next[0] - here[0]) + y * (next[1] - here[1])) / step;
    const double beside = (y * (next[0] - here[0]) - x * (next[1] - here[1])) / step;
    return fabs(along) <= REACH * fmax(step, map->spacing) + 0.1 * fabs(beside) &&
           fabs(beside) <= fmax(BESIDE * map->spacing, FEATHERING * offset);
}

/* The bias must not push an end out of reach. */
static int32_t station_of(const placer *work, const tlrs_trace_ends *ends, int side) {
    const double *at = ends->at[side], offset = tlrs_map_distance(ends->at[0], ends->at[1]);
    for (int biased = 1; biased >= 0; biased--) {
        const int64_t station = nearest_to(work->map, at[0] + biased * work->bias[side][0],
                                           at[1] + biased * work->bias[side][1]);
        if (is_in_reach(work, station, at, offset)) return (int32_t)station;
    }
    return -1;
}

static void tally(const placer *work, const tlrs_trace_ends *ends, const int32_t placed[2]) {
    tlrs_moves *moves = work->moves;
    const double *to[] = {work->stations->xyz + 3L * placed[0],
                          work->stations->xyz + 3L * placed[1]};
    moves->placed++;
    moves->largest_change =
        fmax(moves->largest_change,
             fabs(tlrs_map_distance(to[0], to[1]) - tlrs_map_distance(ends->at[0], ends->at[1])));
    for (int side = 0; side < 2; side++) {
        moves->largest_move =
            fmax(moves->largest_move, tlrs_map_distance(to[side], ends->at[side]));
        moves->largest_rise = fmax(moves->largest_rise, fabs(to[side][2] - ends->at[side][2]));
    }
}

static void place(void *state, const tlrs_trace_ends *ends, int64_t count, int32_t (*placed)[2]) {
    const placer *work = state;
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++)
        for (int side = 0; side < 2; side++) placed[i][side] = station_of(work, &ends[i], side);
    for (int64_t i = 0; i < count; i++) {
        if (placed[i][0] >= 0 && placed[i][1] >= 0) {
            tally(work, &ends[i], placed[i]);
        } else {
            placed[i][0] = placed[i][1] = -1;
            work->moves->dropped++;
        }
    }
}

tlrs_status tlrs_place_traces(tlrs_pool *pool, const tlrs_stations *stations,
                              const tlrs_station_map *map, const tlrs_positions *positions,
                              tlrs_trace_index *index, tlrs_moves *moves, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    placer work = {.stations = stations, .map = map, .moves = moves};
    *moves = (tlrs_moves){0};
    TLRS_ALLOC(scratch, work.next, stations->count, err);
    for (int64_t i = 0; i < stations->count; i++)
        work.next[i] = tlrs_neighbours_nearest(&map->neighbours, map->flat.xyz + 3 * i, 0);
    for (int side = 0; side < 2; side++)
        TLRS_TRY(find_bias(map, &positions->sample[side], work.bias[side], err));
    return tlrs_trace_index_place(pool, index, stations, place, &work, err);
}
