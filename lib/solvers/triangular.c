#include "solvers/triangular.h"

/* A triangle as [first corner; 0 second]. */
typedef struct {
    tlrs_dense first, corner, second;
} partition;

/* The cut keeps blocks aligned, and on the tiles of the fast products. */
static partition halve(tlrs_dense r) {
    const int64_t cut = tlrs_round_up(r.rows / 2, r.rows > TLRS_TRIANGLE_LEAF ? 128 : 32),
                  rest = r.rows - cut;
    const tlrs_dense top = tlrs_dense_rows(r, 0, cut);
    return (partition){tlrs_dense_columns(top, 0, cut), tlrs_dense_columns(top, cut, rest),
                       tlrs_dense_columns(tlrs_dense_rows(r, cut, rest), cut, rest)};
}

static void add_product(const tlrs_algebra *algebra, tlrs_arithmetic arithmetic, float alpha,
                        bool adjoint, tlrs_dense a, tlrs_dense b, tlrs_dense c) {
    algebra->multiply(algebra,
                      &(tlrs_dense_product){arithmetic, adjoint, false, alpha, 1, a, b, c});
}

void tlrs_herk(const tlrs_algebra *algebra, tlrs_arithmetic arithmetic, float alpha, tlrs_dense a,
               tlrs_dense g) {
    if (g.rows <= algebra->gram_leaf) {
        add_product(algebra, arithmetic, alpha, true, a, a, g);
        return;
    }
    const partition of = halve(g);
    const tlrs_dense left = tlrs_dense_columns(a, 0, of.first.rows),
                     right = tlrs_dense_columns(a, of.first.rows, of.second.rows);
    tlrs_herk(algebra, arithmetic, alpha, left, of.first);
    add_product(algebra, arithmetic, alpha, true, left, right, of.corner);
    tlrs_herk(algebra, arithmetic, alpha, right, of.second);
}

void tlrs_trsm(const tlrs_algebra *algebra, tlrs_arithmetic arithmetic, bool adjoint, tlrs_dense r,
               tlrs_dense b) {
    if (r.rows <= TLRS_TRIANGLE_LEAF) {
        algebra->substitute(algebra, adjoint, r, b);
        return;
    }
    const partition of = halve(r);
    const tlrs_dense top = tlrs_dense_rows(b, 0, of.first.rows),
                     bottom = tlrs_dense_rows(b, of.first.rows, of.second.rows);
    const tlrs_dense sooner = adjoint ? top : bottom, later = adjoint ? bottom : top;
    tlrs_trsm(algebra, arithmetic, adjoint, adjoint ? of.first : of.second, sooner);
    add_product(algebra, arithmetic, -1, adjoint, of.corner, sooner, later);
    tlrs_trsm(algebra, arithmetic, adjoint, adjoint ? of.second : of.first, later);
}

void tlrs_trmm(const tlrs_algebra *algebra, tlrs_arithmetic arithmetic, tlrs_dense r,
               tlrs_dense b) {
    if (r.rows <= TLRS_TRIANGLE_LEAF) {
        algebra->apply_triangle(algebra, r, b);
        return;
    }
    const partition of = halve(r);
    const tlrs_dense top = tlrs_dense_rows(b, 0, of.first.rows),
                     bottom = tlrs_dense_rows(b, of.first.rows, of.second.rows);
    tlrs_trmm(algebra, arithmetic, of.first, top);
    add_product(algebra, arithmetic, 1, false, of.corner, bottom, top);
    tlrs_trmm(algebra, arithmetic, of.second, bottom);
}

void tlrs_cholesky(const tlrs_algebra *algebra, tlrs_arithmetic arithmetic, tlrs_dense g) {
    if (g.rows <= algebra->factor_leaf) {
        algebra->factor(algebra, g);
        return;
    }
    if (g.rows <= TLRS_TRIANGLE_LEAF) arithmetic = TLRS_SINGLE;
    const partition of = halve(g);
    tlrs_cholesky(algebra, arithmetic, of.first);
    tlrs_trsm(algebra, arithmetic, true, of.first, of.corner);
    tlrs_herk(algebra, arithmetic, -1, of.corner, of.second);
    tlrs_cholesky(algebra, arithmetic, of.second);
}
