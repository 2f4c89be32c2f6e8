/* The kernel of compress/thin_product.h. Include one instruction set of backend/cpu first. At an
 * edge, a block repeats its last column, and a vector steps back to overlap the one before. */
#include "compress/thin_product.h"

enum {
    MOST_REREAD = 1 << 16,                   /* values of the operand that each block reads again */
    DOT_ROWS = TILE_ROWS < 4 ? TILE_ROWS : 4 /* each also takes a register for its operand */
};

/* Zero in the lanes before `first`, and one from there on. */
INLINE vec from_lane(int64_t first) {
    vec mask = {0};
    UNROLL for (int lane = 0; lane < LANES; lane++) mask[lane] = lane >= first;
    return mask;
}

INLINE void add_dots(const float *const *a, const float *const *b, int64_t at, bool masked,
                     vec mask, vec sums[2][DOT_ROWS][2]) {
    vec left[DOT_ROWS];
    UNROLL for (int i = 0; i < DOT_ROWS; i++) left[i] = load(a[i] + at);
    UNROLL for (int j = 0; j < 2; j++) {
        vec right = masked ? mask * load(b[j] + at) : load(b[j] + at);
        UNROLL for (int i = 0; i < DOT_ROWS; i++) sums[j][i][0] += left[i] * right;
        right = swap_parts(right);
        UNROLL for (int i = 0; i < DOT_ROWS; i++) sums[j][i][1] += left[i] * right;
    }
}

/* a^H b, in which both operands run along the sum. */
static void multiply_by_dots(const tlrs_thin_product *p) {
    enum { SUMS = 4 * DOT_ROWS, PADDED = (SUMS + 7) / 8 * 8 };
    const int64_t parts = 2 * p->inner, whole = parts / LANES * LANES;
    const vec mask = from_lane(whole + LANES - parts);
    for (int64_t row = 0; row < p->rows; row += DOT_ROWS) {
        const float *a[DOT_ROWS];
        UNROLL for (int i = 0; i < DOT_ROWS; i++) a[i] =
            p->a + tlrs_min(row + i, p->rows - 1) * parts;
        for (int64_t column = 0; column < p->columns; column += 2) {
            const float *b[2] = {p->b + column * parts,
                                 p->b + tlrs_min(column + 1, p->columns - 1) * parts};
            vec sums[2][DOT_ROWS][2] = {0}, signed_sums[PADDED] = {0};
            for (int64_t at = 0; at < whole; at += LANES) add_dots(a, b, at, false, mask, sums);
            if (whole < parts) add_dots(a, b, parts - LANES, true, mask, sums);
            UNROLL for (int k = 0; k < SUMS; k++) signed_sums[k] =
                sums[k / 2 / DOT_ROWS][k / 2 % DOT_ROWS][k % 2] * alternate(1, k % 2 ? -1 : 1);
            float totals[PADDED];
            UNROLL for (int k = 0; k < PADDED; k += 8) sum_each(signed_sums + k, totals + k);
            for (int64_t j = 0; j < tlrs_min(2, p->columns - column); j++) {
                float *c = p->c + 2 * ((column + j) * p->rows + row);
                UNROLL for (int i = 0; i < 2 * DOT_ROWS; i++) if (row + i / 2 < p->rows) c[i] =
                    p->sign * totals[2 * DOT_ROWS * j + i] + (p->keep ? c[i] : 0);
            }
        }
    }
}

/* Two vectors of rows in TILE_ROWS columns: block[j] = the sum over k of a(k) b[j][k step]. */
INLINE void sum_columns(const tlrs_thin_product *p, const float *a, const float *const *b,
                        int64_t step, vec block[TILE_ROWS][2]) {
    const float conjugate = p->op_b == CblasConjTrans ? -1 : 1;
    vec sums[TILE_ROWS][2][2] = {0};
    for (int64_t at = 0, end = p->inner * step, pitch = 2 * p->rows; at < end;
         at += step, a += pitch) {
        const vec upper = load(a), lower = load(a + LANES);
        UNROLL for (int j = 0; j < TILE_ROWS; j++) UNROLL for (int part = 0; part < 2; part++) {
            sums[j][part][0] += b[j][at + part] * upper;
            sums[j][part][1] += b[j][at + part] * lower;
        }
    }
    UNROLL for (int j = 0; j < TILE_ROWS; j++) UNROLL for (int half = 0; half < 2; half++)
        block[j][half] =
            sums[j][0][half] + swap_parts(sums[j][1][half]) * alternate(-conjugate, conjugate);
}

/* a op(b), as sums of a's columns. */
static void multiply_by_columns(const tlrs_thin_product *product) {
    const tlrs_thin_product copy = *product, *p = &copy; /* which no store can change */
    const bool plain = p->op_b == CblasNoTrans;
    const int64_t parts = 2 * p->rows, overlap = tlrs_wrap(-parts, 2L * LANES);
    const vec sign = alternate(p->sign, p->sign),
              last_sign[2] = {sign * from_lane(p->keep ? overlap : 0),
                              sign * from_lane(p->keep ? overlap - LANES : 0)};
    for (int64_t column = 0; column < p->columns; column += TILE_ROWS) {
        const float *b[TILE_ROWS];
        UNROLL for (int j = 0; j < TILE_ROWS; j++) b[j] =
            p->b + 2 * tlrs_min(column + j, p->columns - 1) * (plain ? p->inner : 1);
        for (int64_t next = 0; next < parts; next += 2L * LANES) {
            const int64_t at = tlrs_min(next, parts - 2L * LANES);
            vec block[TILE_ROWS][2];
            sum_columns(p, p->a + at, b, plain ? 2 : 2 * p->columns, block);
            UNROLL for (int j = 0; j < TILE_ROWS; j++)
                UNROLL for (int64_t half = 0; half < 2; half++) {
                if (column + j >= p->columns) continue;
                float *c = p->c + (column + j) * parts + at + half * LANES;
                const vec term = (at < next ? last_sign[half] : sign) * block[j][half];
                store(c, p->keep ? load(c) + term : term);
            }
        }
    }
}

static bool multiply(const tlrs_thin_product *p) {
    if (p->op_a == CblasNoTrans && p->rows >= LANES && p->rows * p->inner <= MOST_REREAD)
        multiply_by_columns(p);
    else if (p->op_a == CblasConjTrans && p->op_b == CblasNoTrans && 2 * p->inner >= LANES &&
             p->columns * p->inner <= MOST_REREAD)
        multiply_by_dots(p);
    else
        return false;
    return true;
}
