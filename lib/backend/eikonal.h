/* The eikonal equation for many sources at once, by fast sweeping.
 *
 * A team of sources shares one array of mean slownesses, [position][lane], with a lane for each.
 * A lane's copy of the model is shifted so that all the sources lie at one position. The waves then
 * spread alike in all lanes, and each lane's result is the same in any team. Places are given in
 * nodes from that position.
 *
 * The nodes around a source are given, as seeds. A pass goes through a box of places in one
 * direction, and updates the nodes that are pending because an earlier neighbour has changed. A
 * pending node's value is negative, and its place has a bit set for the whole team. */
#ifndef TLRS_BACKEND_EIKONAL_H
#define TLRS_BACKEND_EIKONAL_H

#include "core/numeric.h"

#include <math.h>
#include <stdbool.h>

enum { TLRS_EIKONAL_LANES = 8, TLRS_EIKONAL_SEEDS = 256 };
enum { TLRS_EIKONAL_PASSES = 8, TLRS_EIKONAL_ROUNDS = 24 };

/* The model's nodes are numbered with y fastest and z slowest. Two nodes that no wave reaches lie
 * between rows and between planes, and three such planes at each end. */
typedef struct {
    int32_t count[3], stride[3];
    float step[3], per_step[3];
    int32_t size;   /* of the numbering */
    int32_t spread; /* The numbers of a team's sources differ by no more. */
} tlrs_eikonal_grid;

typedef struct {
    int32_t node;    /* the first corner of its cell */
    float beyond[3]; /* that corner, in steps */
    float xyz[3];    /* from the model's first node */
} tlrs_eikonal_station;

/* A node near a source, whose value is given. */
typedef struct {
    int8_t at[3];
    float mean_slowness;
} tlrs_eikonal_seed;

/* A lane without seeds is not solved. */
typedef struct {
    int32_t origin;                         /* the position of the sources */
    int32_t low[3], high[3];                /* the places at which some lane has a node */
    int32_t nearest[3][TLRS_EIKONAL_LANES]; /* The node at place 0, */
    int32_t node[TLRS_EIKONAL_LANES];       /* its number, */
    float offset[3][TLRS_EIKONAL_LANES];    /* and the source's metres from it. */
    int32_t seed_count[TLRS_EIKONAL_LANES];
    float horizon[TLRS_EIKONAL_LANES]; /* The wave is followed for so many seconds. */
} tlrs_eikonal_team;

/* Each worker, a thread of the CPU or a block of a GPU, solves one team after another. */
typedef struct {
    tlrs_eikonal_grid grid;
    int64_t station_count, team_count, workers;
    const float *slowness;
    const tlrs_eikonal_station *stations;
    const tlrs_eikonal_team *teams;
    const tlrs_eikonal_seed *seeds; /* [team][lane][TLRS_EIKONAL_SEEDS] */
    float *values;                  /* [worker][tlrs_eikonal_values] */
    uint32_t *pending;              /* [worker][tlrs_eikonal_words] */
    /* The result, [team][lane][station]. It is infinite at a station beyond the horizon, and NaN
     * for a source that has not settled. */
    float *mean_slowness;
} tlrs_eikonal_sweeps;

TLRS_INLINE int64_t tlrs_eikonal_values(const tlrs_eikonal_grid *grid) {
    return ((int64_t)grid->size + grid->spread) * TLRS_EIKONAL_LANES;
}

TLRS_INLINE int32_t tlrs_eikonal_number(const tlrs_eikonal_grid *grid, const int32_t at[3]) {
    return at[0] * grid->stride[0] + at[1] + at[2] * grid->stride[2];
}

/* The pending bits are [y / 32][z][x], for places from -count to count. */
TLRS_INLINE int32_t tlrs_eikonal_words(const tlrs_eikonal_grid *grid) {
    return (2 * grid->count[1] / 32 + 1) * (2 * grid->count[2] + 1) * (2 * grid->count[0] + 1);
}

TLRS_INLINE int32_t tlrs_eikonal_word(const tlrs_eikonal_grid *grid, const int32_t at[3]) {
    const int32_t *count = grid->count;
    return (((at[1] + count[1]) >> 5) * (2 * count[2] + 1) + at[2] + count[2]) *
               (2 * count[0] + 1) +
           at[0] + count[0];
}

TLRS_INLINE uint32_t tlrs_eikonal_bit(const tlrs_eikonal_grid *grid, int32_t y) {
    return 1U << ((y + grid->count[1]) & 31);
}

/* In seconds. A node's time does not change by less. */
typedef struct {
    float fall, rise;
} tlrs_eikonal_tolerance;

/* It visits the places first + direction * (0 ... count - 1) along each axis. */
typedef struct {
    int32_t first[3], direction[3], count[3];
    tlrs_eikonal_tolerance tolerance;
} tlrs_eikonal_pass;

/* A round goes down through each quadrant about the sources and then up, as most rays do. It goes
 * outwards, but every third goes inwards along x, y or both. Changes that are left out add up along
 * a ray, so the tolerance is small. Near a tie between two stencils a node can alternate for ever,
 * and in late rounds it keeps the earlier time. */
TLRS_INLINE tlrs_eikonal_pass tlrs_eikonal_pass_of(const tlrs_eikonal_team *team, int round,
                                                   int number) {
    tlrs_eikonal_pass pass;
    const int inwards = round % 3 == 2 ? round / 3 % 3 + 1 : 0;
    for (int axis = 0; axis < 2; axis++) {
        const int32_t side = (number >> axis & 1) ? -1 : 1,
                      end = side > 0 ? team->high[axis] : team->low[axis];
        const bool back = inwards >> axis & 1;
        pass.first[axis] = back ? end : 0;
        pass.direction[axis] = back ? -side : side;
        pass.count[axis] = side * end + 1;
    }
    const bool up = number >> 2;
    const int32_t top = !up && round == 0 ? 0 : team->low[2];
    pass.first[2] = up ? team->high[2] : top;
    pass.direction[2] = up ? -1 : 1;
    pass.count[2] = team->high[2] - top + 1;
    pass.tolerance.fall = 5e-7F * (float)(1 << round / 4);
    pass.tolerance.rise = round < 12 ? pass.tolerance.fall : 2e-4F;
    return pass;
}

#endif
