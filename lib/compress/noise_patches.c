#include "compress/noise_patches.h"

#include "compress/noise_levels.h"

#include <complex.h>
#include <lapacke.h>
#include <math.h>

/* In stations. A tile is cut evenly, so a patch is under twice the usual side. */
enum { USUAL_SIDE = 16, SHORTEST_SIDE = 8, LONGEST_SIDE = 2 * USUAL_SIDE };
enum { MOST_PATCHES = 64, MOST_VALUES = LONGEST_SIDE * LONGEST_SIDE };

/* Side 0 is the rows. Dead stations are left out. */
typedef struct {
    int size[2];
    int64_t station[2][LONGEST_SIDE];
    double live; /* the share of its traces that are not missing */
    tlrs_c32 values[MOST_VALUES], left[MOST_VALUES], right[MOST_VALUES];
    double energy[LONGEST_SIDE];
} patch;

static void gather(const tlrs_c32 *tile, int64_t rows, const tlrs_span span[2], patch *part) {
    int traces[2][LONGEST_SIDE] = {{0}}, live = 0;
    for (int64_t j = 0; j < span[1].count; j++)
        for (int64_t i = 0; i < span[0].count; i++)
            if (tile[span[0].first + i + (span[1].first + j) * rows] != 0)
                traces[0][i]++, traces[1][j]++, live++;
    for (int side = 0; side < 2; side++) {
        part->size[side] = 0;
        for (int64_t i = 0; i < span[side].count; i++)
            if (traces[side][i] > 0) part->station[side][part->size[side]++] = span[side].first + i;
    }
    for (int j = 0; j < part->size[1]; j++)
        for (int i = 0; i < part->size[0]; i++)
            part->values[i + j * part->size[0]] =
                tile[part->station[0][i] + part->station[1][j] * rows];
    part->live = live / fmax(1, part->size[0] * part->size[1]);
}

static bool factor(patch *part) {
    const int rows = part->size[0], columns = part->size[1], rank = (int)tlrs_min(rows, columns);
    float singular[LONGEST_SIDE], real_work[5 * LONGEST_SIDE];
    tlrs_c32 work[MOST_VALUES];
    if (rank < SHORTEST_SIDE || part->live <= TLRS_NEARLY_WHOLE ||
        LAPACKE_cgesvd_work(LAPACK_COL_MAJOR, 'S', 'S', rows, columns, part->values, rows, singular,
                            part->left, rows, part->right, rank, work, MOST_VALUES, real_work) != 0)
        return false;
    for (int k = 0; k < rank; k++) part->energy[k] = (double)singular[k] * singular[k];
    return true;
}

static void add_remainders(const patch *part, int side, int64_t above, tlrs_remainder *sums) {
    const int64_t rank = tlrs_min(part->size[0], part->size[1]);
    for (int64_t i = 0; i < part->size[side]; i++) {
        double energy = 0, share = 1;
        for (int64_t k = 0; k < rank; k++) {
            const tlrs_c32 value =
                side == 0 ? part->left[i + k * part->size[0]] : part->right[k + i * rank];
            const double square = crealf(value * conjf(value));
            if (k < above)
                share -= square;
            else
                energy += square * part->energy[k];
        }
        tlrs_remainder *sum = sums + part->station[side][i];
        sum->energy += energy;
        sum->samples += fmax(0, share) * (double)(part->size[!side] - above) * part->live;
    }
}

/* The patches lie on diagonals that are spread over the tile, so every station is in some. */
double tlrs_patches_variance(const tlrs_c32 *tile, int64_t rows, int64_t columns,
                             tlrs_remainder *by_row, tlrs_remainder *by_column) {
    const int64_t size[] = {rows, columns},
                  count[] = {tlrs_max(1, rows / USUAL_SIDE), tlrs_max(1, columns / USUAL_SIDE)};
    const int longer = count[1] > count[0];
    const int64_t across = count[!longer],
                  diagonals = tlrs_min(across, MOST_PATCHES / count[longer]);
    double variances[MOST_PATCHES];
    int64_t known = 0;
    for (int64_t number = 0; number < diagonals * count[longer]; number++) {
        const int64_t along = number / diagonals, shift = number % diagonals * across / diagonals;
        tlrs_span span[2];
        patch part;
        span[longer] = tlrs_share(size[longer], along, count[longer]);
        span[!longer] = tlrs_share(size[!longer], (along + shift) % across, across);
        gather(tile, rows, span, &part);
        if (!factor(&part)) continue;
        const tlrs_plateau plateau = tlrs_plateau_find(
            part.energy, tlrs_min(part.size[0], part.size[1]), part.size[0], part.size[1]);
        variances[known++] = plateau.variance / part.live;
        add_remainders(&part, 0, plateau.rank, by_row);
        add_remainders(&part, 1, plateau.rank, by_column);
    }
    return known > 0 ? tlrs_median(variances, known) : INFINITY;
}
