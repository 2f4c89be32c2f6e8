/* What a back end does for one lane of a team in fast sweeping. A node gets the value that the
 * marching of survey/eikonal.c would give it from the same neighbours, so the two agree once the
 * sweeps have settled. Times are compared by their squares, which need no roots. */
#ifndef TLRS_BACKEND_EIKONAL_UPDATE_H
#define TLRS_BACKEND_EIKONAL_UPDATE_H

#include "backend/eikonal.h"

#ifdef __CUDACC__
#define TLRS_LANE_INLINE __device__ __forceinline__ static
#define TLRS_EACH_AXIS _Pragma("unroll") for (int axis = 0; axis < 3; axis++)
#define TLRS_QUOTIENT __fdividef
#define TLRS_INVERSE_ROOT rsqrtf
#define TLRS_SQUARE_ROOT(a) ((a)*rsqrtf(a))
#define TLRS_OWNS_ALL_NODES false
#else
#define TLRS_LANE_INLINE static inline __attribute__((always_inline))
#define TLRS_EACH_AXIS _Pragma("GCC unroll 3") for (int axis = 0; axis < 3; axis++)
#define TLRS_QUOTIENT(a, b) ((a) / (b))
#define TLRS_INVERSE_ROOT(a) (1 / sqrtf(a))
#define TLRS_SQUARE_ROOT sqrtf
#define TLRS_OWNS_ALL_NODES true
#endif

/* A node of one lane. */
typedef struct {
    const tlrs_eikonal_grid *grid;
    float *value;
    float own, below[3], above[3];               /* as they were stored there and beside it */
    float offset[3], squared, distance, inverse; /* from the source */
} tlrs_eikonal_site;

TLRS_LANE_INLINE int32_t tlrs_eikonal_apart(const tlrs_eikonal_site *site, int axis, int steps) {
    return steps * TLRS_EIKONAL_LANES * (axis == 1 ? 1 : site->grid->stride[axis]);
}

/* `values` are the team's at this place. */
TLRS_LANE_INLINE tlrs_eikonal_site tlrs_eikonal_site_at(const tlrs_eikonal_grid *grid,
                                                        const tlrs_eikonal_team *team, int lane,
                                                        const int32_t at[3], float *values) {
    tlrs_eikonal_site site;
    site.grid = grid;
    site.value = values + lane;
    site.own = *site.value;
    site.squared = 0;
    TLRS_EACH_AXIS {
        site.below[axis] = site.value[tlrs_eikonal_apart(&site, axis, -1)];
        site.above[axis] = site.value[tlrs_eikonal_apart(&site, axis, 1)];
        site.offset[axis] = (float)at[axis] * grid->step[axis] - team->offset[axis][lane];
        site.squared += site.offset[axis] * site.offset[axis];
    }
    site.inverse = TLRS_INVERSE_ROOT(site.squared);
    site.distance = site.squared * site.inverse;
    return site;
}

/* A few values carry a tag in their last three bits, and all others end in 0. A seed never changes.
 * A node that has come out earlier than a neighbour which it was made from is tagged with that
 * one's axis, so that the two do not lower each other in turn. */
enum { TLRS_EIKONAL_SEED = 1, TLRS_EIKONAL_AFTER = 3 /* plus twice the axis */ };

typedef union {
    float value;
    uint32_t bits;
} tlrs_eikonal_stored;

TLRS_LANE_INLINE float tlrs_eikonal_tagged(float value, uint32_t tag) {
    tlrs_eikonal_stored stored = {value};
    stored.bits = (stored.bits & (tag ? ~7U : ~1U)) | tag;
    return stored.value;
}

/* The result is even for a value without a tag. */
TLRS_LANE_INLINE uint32_t tlrs_eikonal_tag_of(float value) {
    const tlrs_eikonal_stored stored = {value};
    return stored.bits & 7;
}

/* `a` if `first` is 1, and `b` if it is 0. A compiler would make a branch of the plain form. */
TLRS_LANE_INLINE float tlrs_eikonal_either(int first, float a, float b) {
    const tlrs_eikonal_stored one = {a};
    tlrs_eikonal_stored chosen = {b};
    chosen.bits ^= (chosen.bits ^ one.bits) & (uint32_t)-first;
    return chosen.value;
}

/* A thread that has the team to itself stores in any case, which lets it take all lanes at once. */
TLRS_LANE_INLINE void tlrs_eikonal_store_if(int wanted, float *place, float value) {
    if (TLRS_OWNS_ALL_NODES)
        *place = tlrs_eikonal_either(wanted, value, *place);
    else if (wanted)
        *place = value;
}

/* Whether the lane, which has this value at this place, has a node there that is to be updated. */
TLRS_LANE_INLINE bool tlrs_eikonal_is_pending(const tlrs_eikonal_grid *grid,
                                              const tlrs_eikonal_team *team, int lane,
                                              const int32_t at[3], float value) {
    int pending = (value < 0) & (tlrs_eikonal_tag_of(value) != TLRS_EIKONAL_SEED);
    TLRS_EACH_AXIS pending &=
        (uint32_t)(at[axis] + team->nearest[axis][lane]) < (uint32_t)grid->count[axis];
    return pending;
}

/* The model's node at the place of this number, or any other if the lane has none there. */
TLRS_LANE_INLINE int32_t tlrs_eikonal_own_node(const tlrs_eikonal_grid *grid,
                                               const tlrs_eikonal_team *team, int lane,
                                               int32_t number) {
    const int32_t node = team->node[lane] + number;
    return (uint32_t)node < (uint32_t)grid->size ? node : 0;
}

/* What so many steps along an axis add to the squared distance. */
TLRS_LANE_INLINE float tlrs_eikonal_further(const tlrs_eikonal_site *site, int axis, float steps) {
    const float length = steps * site->grid->step[axis];
    return length * (length + 2 * site->offset[axis]);
}

/* The earlier neighbour along an axis, and the node beyond it. */
typedef struct {
    float back; /* -1 or 1 */
    float near, far, near_time, far_time;
} tlrs_eikonal_upwind;

/* A neighbour's squared time; with `tags`, infinite if that neighbour was made from this node. */
TLRS_LANE_INLINE float tlrs_eikonal_time_beside(const tlrs_eikonal_site *site, int axis, int side,
                                                bool tags) {
    const int32_t apart = tlrs_eikonal_apart(site, axis, side);
    const float near = side < 0 ? site->below[axis] : site->above[axis];
    if (tags && tlrs_eikonal_tag_of(near) == TLRS_EIKONAL_AFTER + 2U * axis) {
        const float own = site->own, far = site->value[2 * apart];
        if (own * own * site->squared <
            far * far * (site->squared + tlrs_eikonal_further(site, axis, 2.0F * (float)side)))
            return INFINITY;
    }
    return near * near * (site->squared + tlrs_eikonal_further(site, axis, (float)side));
}

TLRS_LANE_INLINE tlrs_eikonal_upwind tlrs_eikonal_upwind_of(const tlrs_eikonal_site *site, int axis,
                                                            bool tags) {
    const int32_t apart = tlrs_eikonal_apart(site, axis, 1);
    const float below = fabsf(site->below[axis]), above = fabsf(site->above[axis]),
                far_below = site->value[-2 * apart], far_above = site->value[2 * apart],
                below_time = tlrs_eikonal_time_beside(site, axis, -1, tags),
                above_time = tlrs_eikonal_time_beside(site, axis, 1, tags);
    const bool from_below = below_time <= above_time;
    tlrs_eikonal_upwind wind;
    wind.back = from_below ? -1.0F : 1.0F;
    wind.near = from_below ? below : above;
    wind.near_time = from_below ? below_time : above_time;
    wind.far = fabsf(from_below ? far_below : far_above);
    wind.far_time =
        wind.far * wind.far * (site->squared + tlrs_eikonal_further(site, axis, 2 * wind.back));
    return wind;
}

/* Along each axis, the time's slope is rest + gain * (the mean slowness - base). Single precision
 * is enough for that small difference. */
typedef struct {
    float gain[3], rest[3];
} tlrs_eikonal_slopes;

TLRS_LANE_INLINE void tlrs_eikonal_upwind_slope(const tlrs_eikonal_site *site, int axis,
                                                tlrs_eikonal_upwind wind, float base,
                                                tlrs_eikonal_slopes *slopes) {
    const float ratio = site->distance * site->grid->per_step[axis],
                cosine = -wind.back * site->offset[axis] * site->inverse, first = base - wind.near,
                second = 1.5F * first + 0.5F * (wind.far - wind.near);
    const bool second_order = wind.far_time <= wind.near_time;
    slopes->gain[axis] = cosine + ratio * (second_order ? 1.5F : 1.0F);
    slopes->rest[axis] = cosine * base + ratio * (second_order ? second : first);
}

/* The difference at which the slopes' squares add up to the slowness's, or NaN. */
TLRS_LANE_INLINE float tlrs_eikonal_root(const tlrs_eikonal_slopes *slopes, float slowness) {
    float a = 0, b = 0, c = -slowness * slowness;
    TLRS_EACH_AXIS {
        a += slopes->gain[axis] * slopes->gain[axis];
        b += slopes->gain[axis] * slopes->rest[axis];
        c += slopes->rest[axis] * slopes->rest[axis];
    }
    const float discriminant = b * b - a * c;
    return TLRS_QUOTIENT(TLRS_SQUARE_ROOT(discriminant) - b, a);
}

/* The mean slowness of a node that the wave clearly reaches along all three axes, as it does most.
 * It is 0 for any other. There is no branch, so a CPU takes all lanes at once. */
TLRS_LANE_INLINE float tlrs_eikonal_oblique(const tlrs_eikonal_site *site, float slowness) {
    tlrs_eikonal_slopes slopes;
    float base = 0, latest = 0;
    uint32_t tags = 0;
    TLRS_EACH_AXIS {
        const tlrs_eikonal_upwind wind = tlrs_eikonal_upwind_of(site, axis, false);
        tags |= tlrs_eikonal_tag_of(wind.near);
        if (axis == 0) base = wind.near;
        latest = wind.near_time > latest ? wind.near_time : latest;
        tlrs_eikonal_upwind_slope(site, axis, wind, base, &slopes);
    }
    const float root = tlrs_eikonal_root(&slopes, slowness), mean = base + root;
    int clear = (latest < mean * mean * site->squared) & (tags % 2 == 0);
    TLRS_EACH_AXIS clear &= slopes.rest[axis] + slopes.gain[axis] * root >=
                            mean * site->inverse * site->grid->step[axis];
    return tlrs_eikonal_tagged(clear ? mean : 0, 0);
}

/* A node back along the ray, from which the slope on the floor of a valley is taken. */
typedef struct {
    const float *value;
    float mean, squared;
} tlrs_eikonal_behind;

/* The gain of level_slope in survey/eikonal.c, from the nodes that are no later than `known`. */
TLRS_LANE_INLINE float tlrs_eikonal_level_gain(const tlrs_eikonal_site *site, int axis,
                                               tlrs_eikonal_behind behind, float known) {
    const int32_t apart = tlrs_eikonal_apart(site, axis, 1);
    const float below = fabsf(behind.value[-apart]), above = fabsf(behind.value[apart]),
                below_time =
                    below * below * (behind.squared + tlrs_eikonal_further(site, axis, -1)),
                above_time = above * above * (behind.squared + tlrs_eikonal_further(site, axis, 1)),
                before = behind.mean - below, after = above - behind.mean;
    float change = before * after <= 0 ? 0 : fabsf(before) < fabsf(after) ? before : after;
    if (below_time > known)
        change = above_time > known ? 0 : after;
    else if (above_time > known)
        change = before;
    const float gain =
        fabsf(site->offset[axis] * site->inverse +
              TLRS_QUOTIENT(site->distance * change * site->grid->per_step[axis], behind.mean));
    return gain * site->distance < site->grid->step[axis] ? gain : 0;
}

/* The mean slowness of any node. As in the marching, the neighbours join in order of time for as
 * long as they are earlier than the node, and the least value holds. Where the wave cannot have
 * come from all of them, the latest are left unused. A few nodes need those that lie diagonally
 * beside them; without `diagonals` they give 0. */
TLRS_LANE_INLINE float tlrs_eikonal_general(const tlrs_eikonal_site *site, float slowness,
                                            bool diagonals) {
    tlrs_eikonal_upwind winds[3], first = {0, 0, 0, INFINITY, 0};
    float step = 0, offset = 0, least = INFINITY;
    int32_t apart = 0;
    TLRS_EACH_AXIS {
        winds[axis] = tlrs_eikonal_upwind_of(site, axis, true);
        if (!(winds[axis].near_time < first.near_time)) continue;
        first = winds[axis];
        step = site->grid->step[axis];
        offset = first.back * site->offset[axis];
        apart = tlrs_eikonal_apart(site, axis, first.back < 0 ? -1 : 1);
    }
    const float base = first.near;
    float known = first.near_time, used = known;
    uint32_t tag = 0;
    if (!diagonals && first.far_time > known) return 0;
    while (known < least * least * site->squared) {
        const bool has_far = first.far_time <= known;
        const float length = has_far ? 2 * step : step;
        const tlrs_eikonal_behind behind = {site->value + (has_far ? 2 * apart : apart),
                                            has_far ? first.far : first.near,
                                            site->squared + length * (length + 2 * offset)};
        tlrs_eikonal_slopes slopes;
        float next = INFINITY, previous = -INFINITY;
        TLRS_EACH_AXIS {
            const float time = winds[axis].near_time;
            if (time > known && time < next) next = time;
            if (time < used && time > previous) previous = time;
            if (time <= used) {
                tlrs_eikonal_upwind_slope(site, axis, winds[axis], base, &slopes);
                continue;
            }
            slopes.gain[axis] = tlrs_eikonal_level_gain(site, axis, behind, known);
            slopes.rest[axis] = slopes.gain[axis] * base;
        }
        const float root = tlrs_eikonal_root(&slopes, slowness);
        float mean = base + root;
        int causal = mean > 0;
        TLRS_EACH_AXIS causal &= slopes.rest[axis] + slopes.gain[axis] * root >= 0;
        used = previous;
        if (!causal && previous > -INFINITY) continue;
        if (!causal) /* Only at a violent contrast is a plain step needed. */
            mean = (sqrtf(fabsf(first.near_time)) + slowness * step) * site->inverse;
        least = mean < least ? mean : least;
        TLRS_EACH_AXIS if (winds[axis].near_time == known && least * least * site->squared < known)
            tag = TLRS_EIKONAL_AFTER + 2 * axis;
        known = used = next;
    }
    return tlrs_eikonal_tagged(least, tag);
}

/* If `wanted` is 1, makes the neighbours pending that are later than `time`, or so little earlier
 * that they may lie on the floor of a valley. Bit 2 * axis of the result stands for one below that
 * was not pending before, and the next bit for one above. */
TLRS_LANE_INLINE int tlrs_eikonal_alert(const tlrs_eikonal_site *site, int wanted, float time) {
    int alerted = 0;
    TLRS_EACH_AXIS {
        const int32_t apart = tlrs_eikonal_apart(site, axis, 1);
        const float below = site->below[axis], above = site->above[axis],
                    step = site->grid->step[axis], squared = site->squared + 4 * step * step;
        const int to_below =
                      wanted & (below > 0) &
                      (below * below * (squared + tlrs_eikonal_further(site, axis, -1)) > time),
                  to_above =
                      wanted & (above > 0) &
                      (above * above * (squared + tlrs_eikonal_further(site, axis, 1)) > time);
        tlrs_eikonal_store_if(to_below, site->value - apart, -below);
        tlrs_eikonal_store_if(to_above, site->value + apart, -above);
        alerted |= (to_below | to_above << 1) << 2 * axis;
    }
    return alerted;
}

/* Gives a pending node its new value, and returns the bits of tlrs_eikonal_alert. */
TLRS_LANE_INLINE int tlrs_eikonal_accept(const tlrs_eikonal_site *site, int pending, float mean,
                                         tlrs_eikonal_tolerance tolerance, float horizon) {
    const float old = fabsf(site->own),
                time = tlrs_eikonal_either(mean < old, mean, old) * site->distance,
                rounding = 3e-7F * time, change = (mean - old) * site->distance;
    const int changes =
        pending & ((-change > tolerance.fall + rounding) | (change > tolerance.rise + rounding));
    tlrs_eikonal_store_if(pending, site->value, tlrs_eikonal_either(changes, mean, old));
    return tlrs_eikonal_alert(site, changes & (time < horizon), time * time);
}

/* The site of seed `number` of a team, and its place. Its value is NULL if there is no such seed.
 * `values` are the team's at place 0. */
TLRS_LANE_INLINE tlrs_eikonal_site tlrs_eikonal_seed_site(const tlrs_eikonal_grid *grid,
                                                          const tlrs_eikonal_team *team,
                                                          const tlrs_eikonal_seed *seeds,
                                                          int number, float *values,
                                                          int32_t at[3]) {
    const int lane = number / TLRS_EIKONAL_SEEDS;
    const bool exists = number % TLRS_EIKONAL_SEEDS < team->seed_count[lane];
    TLRS_EACH_AXIS at[axis] = exists ? seeds[number].at[axis] : 0;
    tlrs_eikonal_site site = tlrs_eikonal_site_at(
        grid, team, lane, at, values + (int64_t)TLRS_EIKONAL_LANES * tlrs_eikonal_number(grid, at));
    if (!exists) site.value = 0;
    return site;
}

/* The result at a station. `values` are the team's at place 0. */
TLRS_LANE_INLINE float tlrs_eikonal_result(const tlrs_eikonal_grid *grid,
                                           const tlrs_eikonal_team *team, int lane,
                                           const float *values, tlrs_eikonal_station station) {
    float mean = 0, largest = 0, squared = 0, diagonal = 0;
    for (int corner = 0; corner < 8; corner++) {
        int64_t position = station.node - team->node[lane];
        float weight = 1;
        TLRS_EACH_AXIS {
            const bool far = corner >> axis & 1;
            position += far && station.beyond[axis] > 0 ? grid->stride[axis] : 0;
            weight *= far ? station.beyond[axis] : 1 - station.beyond[axis];
        }
        const float value = fabsf(values[position * TLRS_EIKONAL_LANES + lane]);
        mean += weight * value;
        largest = value > largest ? value : largest;
    }
    TLRS_EACH_AXIS {
        const float offset = station.xyz[axis] - team->offset[axis][lane] -
                             (float)team->nearest[axis][lane] * grid->step[axis];
        squared += offset * offset;
        diagonal += grid->step[axis];
    }
    return largest * (sqrtf(squared) + diagonal) < team->horizon[lane] ? mean : INFINITY;
}

#endif
