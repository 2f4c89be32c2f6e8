/* The solvers' scalar arithmetic, one column at a time. It runs wherever the vectors are, between
 * the operations on them, so that an iteration never has to wait for the host.
 *
 * Vectors are not normalised: their norms are kept here and folded into the next coefficients.
 * A column that has stopped gets coefficients that freeze its solution and clear the rest. */
#ifndef TLRS_BACKEND_RECURRENCE_H
#define TLRS_BACKEND_RECURRENCE_H

#include "core/numeric.h"

#include <math.h>
#include <stdbool.h>

enum { TLRS_GMRES_RESTART = 10 };

typedef struct {
    double residual; /* |A x - b| / |b| */
    int64_t iterations;
    bool active;
    bool indefinite; /* GMRES met a Ritz value at or below 0 */
} tlrs_outcome;

typedef struct {
    double alpha, beta, v_norm, rhobar, phibar, cosine, damped_energy;
} tlrs_lsqr_state;

typedef struct {
    double gamma;
} tlrs_cgls_state;

typedef struct {
    int64_t size; /* of this cycle's Krylov space */
    double norm[TLRS_GMRES_RESTART + 1], rotated_rhs[TLRS_GMRES_RESTART + 1],
        weight[TLRS_GMRES_RESTART + 1];
    double cosine[TLRS_GMRES_RESTART], sine[TLRS_GMRES_RESTART];
    double hessenberg[TLRS_GMRES_RESTART][TLRS_GMRES_RESTART]; /* [column][row], rotated */
} tlrs_gmres_state;

typedef struct {
    double rhs_norm, first_gradient, operator_norm;
    union {
        tlrs_lsqr_state lsqr;
        tlrs_cgls_state cgls;
        tlrs_gmres_state gmres;
    };
} tlrs_column;

/* Every array has an entry for each column; sum[0] and a[0] have one for each block of a sweep. */
typedef struct {
    int64_t width;
    double damp, stop;
    bool stop_on_residual, add_residual;
    const double *reference; /* see tlrs_solver; may be NULL */
    tlrs_outcome *outcomes;
    tlrs_column *columns;
    double *sum[2];      /* from the last operations on the vectors */
    double *a[2], *b[2]; /* for the next ones: y = a x + b y */
} tlrs_recurrence;

typedef enum {
    TLRS_LSQR_START,
    TLRS_LSQR_LEFT,
    TLRS_LSQR_RIGHT,
    TLRS_LSQR_END,
    TLRS_CGLS_START,
    TLRS_CGLS_MOVE,
    TLRS_CGLS_RESIDUAL,
    TLRS_CGLS_END,
    TLRS_NEUMANN_START,
    TLRS_NEUMANN_END,
    TLRS_GMRES_START,
    TLRS_GMRES_CYCLE,
    TLRS_GMRES_PROJECT,
    TLRS_GMRES_ROTATE,
    TLRS_GMRES_SOLVE,
    TLRS_GMRES_UNWIND,
    TLRS_GMRES_INCLUDE_RESIDUAL,
    TLRS_GMRES_ADD
} tlrs_step_kind;

typedef struct {
    tlrs_step_kind kind;
    int vector, count; /* GMRES: some of the basis vectors */
    int newest;        /* and the one that the operator was applied to */
} tlrs_step;

/* One column's view of a recurrence. */
typedef struct {
    const tlrs_recurrence *all;
    int64_t index;
    tlrs_outcome *outcome;
    tlrs_column *column;
    double sum[2];
} tlrs_lane;

#define TLRS_SINGLE_ROUNDING 1e-7

TLRS_INLINE double tlrs_ratio(double a, double b) {
    return b != 0 ? a / b : 0;
}

TLRS_INLINE void tlrs_lane_set(tlrs_lane lane, int pair, double a, double b) {
    lane.all->a[pair][lane.index] = a;
    lane.all->b[pair][lane.index] = b;
}

/* For a work vector. */
TLRS_INLINE void tlrs_lane_mix(tlrs_lane lane, int pair, double a, double b) {
    tlrs_lane_set(lane, pair, lane.outcome->active ? a : 0, lane.outcome->active ? b : 0);
}

/* For the solution. */
TLRS_INLINE void tlrs_lane_add(tlrs_lane lane, int pair, double a) {
    tlrs_lane_set(lane, pair, lane.outcome->active ? a : 0, 1);
}

TLRS_INLINE void tlrs_lane_start(tlrs_lane lane, double gradient) {
    const double reference = lane.all->reference ? lane.all->reference[lane.index] : 0;
    lane.column->rhs_norm = sqrt(reference > 0 ? reference : lane.sum[0]);
    lane.column->first_gradient = gradient;
    lane.column->operator_norm = 0;
    const double residual = lane.sum[0] == 0 ? 0 : sqrt(lane.sum[0]) / lane.column->rhs_norm;
    const bool near_enough = reference > 0 && residual <= lane.all->stop;
    const tlrs_outcome outcome = {residual, 0, lane.sum[0] != 0 && gradient != 0 && !near_enough,
                                  false};
    *lane.outcome = outcome;
}

/* Ends an iteration. Whatever the stop, a column ends where single precision can gain no more. */
TLRS_INLINE void tlrs_lane_judge(tlrs_lane lane, double residual, double gradient) {
    if (!lane.outcome->active) return;
    const tlrs_column *column = lane.column;
    lane.outcome->residual = residual / column->rhs_norm;
    lane.outcome->iterations++;
    const double progress =
        lane.all->stop_on_residual ? lane.outcome->residual : gradient / column->first_gradient;
    if (progress <= lane.all->stop ||
        lane.outcome->residual <= TLRS_SINGLE_ROUNDING * TLRS_SINGLE_ROUNDING ||
        gradient <= TLRS_SINGLE_ROUNDING * column->operator_norm * residual)
        lane.outcome->active = false;
}

TLRS_INLINE void tlrs_lsqr_step(tlrs_lane lane, tlrs_step_kind kind) {
    tlrs_lsqr_state *s = &lane.column->lsqr;
    const double damp = lane.all->damp;
    if (kind == TLRS_LSQR_START) { /* sums: |b|^2 and |A' b|^2 */
        s->v_norm = sqrt(lane.sum[1]);
        tlrs_lane_start(lane, s->v_norm);
        s->phibar = s->beta = sqrt(lane.sum[0]);
        s->rhobar = s->alpha = tlrs_ratio(s->v_norm, s->beta);
        s->damped_energy = 0;
        tlrs_lane_mix(lane, 1, tlrs_ratio(1, s->v_norm), 0);
    } else if (kind == TLRS_LSQR_LEFT) { /* sum: |u|^2 */
        s->beta = sqrt(lane.sum[0]);
        lane.column->operator_norm = fmax(lane.column->operator_norm, hypot(s->alpha, s->beta));
        tlrs_lane_mix(lane, 0, tlrs_ratio(1, s->beta), -tlrs_ratio(s->beta, s->v_norm));
        return;
    } else if (kind == TLRS_LSQR_RIGHT) { /* sum: |v|^2 */
        s->v_norm = s->alpha = sqrt(lane.sum[0]);
        const double damped = hypot(s->rhobar, damp), psi = tlrs_ratio(damp, damped) * s->phibar;
        const double phibar = tlrs_ratio(s->rhobar, damped) * s->phibar,
                     rho = hypot(damped, s->beta), sine = tlrs_ratio(s->beta, rho);
        s->cosine = tlrs_ratio(damped, rho);
        s->damped_energy += psi * psi;
        s->rhobar = -s->cosine * s->alpha;
        s->phibar = sine * phibar;
        tlrs_lane_add(lane, 0, tlrs_ratio(s->cosine * phibar, rho));
        tlrs_lane_mix(lane, 1, tlrs_ratio(1, s->alpha), -tlrs_ratio(sine * s->alpha, rho));
        return;
    } else { /* sum: |x|^2, if damped */
        const double energy =
            s->phibar * s->phibar + s->damped_energy - (damp > 0 ? damp * damp * lane.sum[0] : 0);
        tlrs_lane_judge(lane, energy < 0 ? 0 : sqrt(energy),
                        s->alpha * fabs(s->cosine * s->phibar));
    }
    tlrs_lane_mix(lane, 0, tlrs_ratio(1, s->v_norm), -tlrs_ratio(s->alpha, s->beta));
}

TLRS_INLINE void tlrs_cgls_step(tlrs_lane lane, tlrs_step_kind kind) {
    tlrs_cgls_state *s = &lane.column->cgls;
    const double damp = lane.all->damp;
    if (kind == TLRS_CGLS_START) { /* sums: |b|^2 and |A' b|^2 */
        s->gamma = lane.sum[1];
        tlrs_lane_start(lane, sqrt(s->gamma));
    } else if (kind == TLRS_CGLS_MOVE) { /* sums: |A p|^2 and |p|^2 */
        const double curvature = lane.sum[0] + damp * damp * lane.sum[1],
                     length = tlrs_ratio(s->gamma, curvature);
        lane.column->operator_norm =
            fmax(lane.column->operator_norm, sqrt(tlrs_ratio(curvature, lane.sum[1])));
        tlrs_lane_add(lane, 0, length);
        tlrs_lane_mix(lane, 1, -length, 1);
    } else if (kind == TLRS_CGLS_RESIDUAL) {
        tlrs_lane_mix(lane, 0, -damp * damp, 1);
    } else { /* sums: |r|^2 and the gradient's */
        tlrs_lane_judge(lane, sqrt(lane.sum[0]), sqrt(lane.sum[1]));
        tlrs_lane_mix(lane, 0, 1, tlrs_ratio(lane.sum[1], s->gamma));
        s->gamma = lane.sum[1];
    }
}

TLRS_INLINE void tlrs_neumann_step(tlrs_lane lane, tlrs_step_kind kind) {
    if (kind == TLRS_NEUMANN_START) /* sum: |r|^2 */
        tlrs_lane_start(lane, 1);
    else
        tlrs_lane_judge(lane, sqrt(lane.sum[0]), 1);
    tlrs_lane_add(lane, 0, 1);
    tlrs_lane_mix(lane, 1, -1, 1);
}

/* The sums are of some basis vectors times the new one. Taking out the last also rescales it. */
TLRS_INLINE void tlrs_gmres_project(tlrs_lane lane, tlrs_step step) {
    tlrs_gmres_state *s = &lane.column->gmres;
    const int j = step.newest;
    const bool active = lane.outcome->active;
    const double keep = step.vector + step.count > j ? tlrs_ratio(1, s->norm[j]) : 1;
    for (int k = 0, i = step.vector; k < step.count; k++, i++) {
        const int64_t at = k * lane.all->width + lane.index;
        if (active) s->hessenberg[j][i] = tlrs_ratio(lane.all->sum[0][at], s->norm[i] * s->norm[j]);
        lane.all->a[0][at] =
            active ? -keep * tlrs_ratio(lane.all->sum[0][at], s->norm[i] * s->norm[i]) : 0;
    }
    lane.all->b[0][lane.index] = active ? keep : 0;
}

TLRS_INLINE void tlrs_gmres_rotate(tlrs_lane lane, int j) {
    tlrs_gmres_state *s = &lane.column->gmres;
    double *h = s->hessenberg[j];
    s->norm[j + 1] = sqrt(lane.sum[0]);
    for (int i = 0; i < j; i++) {
        const double upper = s->cosine[i] * h[i] + s->sine[i] * h[i + 1];
        h[i + 1] = s->cosine[i] * h[i + 1] - s->sine[i] * h[i];
        h[i] = upper;
    }
    /* h[j] has the sign of the determinant so far. But the basis is orthogonal only to the rounding
     * error over what is left of the cycle's residual, and near the end that sign means nothing. */
    if (h[j] <= 0 && fabs(s->rotated_rhs[j]) > 100 * TLRS_SINGLE_ROUNDING * s->norm[0])
        lane.outcome->indefinite = true;
    const double length = hypot(h[j], s->norm[j + 1]);
    s->cosine[j] = tlrs_ratio(h[j], length);
    s->sine[j] = length > 0 ? s->norm[j + 1] / length : 1;
    h[j] = length;
    s->rotated_rhs[j + 1] = -s->sine[j] * s->rotated_rhs[j];
    s->rotated_rhs[j] *= s->cosine[j];
    s->size = j + 1;
    tlrs_lane_judge(lane, fabs(s->rotated_rhs[j + 1]), 1);
}

/* The weights of the basis vectors in the cycle's update of the solution. */
TLRS_INLINE void tlrs_gmres_solve(tlrs_gmres_state *s) {
    for (int64_t i = TLRS_GMRES_RESTART; i >= 0; i--) {
        double rest = s->rotated_rhs[i];
        for (int64_t j = i + 1; j < s->size; j++) rest -= s->hessenberg[j][i] * s->weight[j];
        s->weight[i] = i < s->size ? tlrs_ratio(rest, s->hessenberg[i][i]) : 0;
    }
}

/* Adds their weights in the residual, which is thus had without applying the operator. */
TLRS_INLINE void tlrs_gmres_unwind(tlrs_gmres_state *s) {
    double carried = s->rotated_rhs[s->size];
    for (int64_t i = s->size; i > 0; i--) {
        s->weight[i] += carried * s->cosine[i - 1];
        carried *= -s->sine[i - 1];
    }
    s->weight[0] += carried;
}

TLRS_INLINE void tlrs_gmres_step(tlrs_lane lane, tlrs_step step) {
    tlrs_gmres_state *s = &lane.column->gmres;
    if (step.kind == TLRS_GMRES_START) tlrs_lane_start(lane, 1);
    if (step.kind == TLRS_GMRES_START || step.kind == TLRS_GMRES_CYCLE) { /* sum: |r|^2 */
        s->norm[0] = s->rotated_rhs[0] = sqrt(lane.sum[0]);
        s->size = 0;
    } else if (step.kind == TLRS_GMRES_PROJECT) {
        tlrs_gmres_project(lane, step);
    } else if (step.kind == TLRS_GMRES_ROTATE) { /* sum: the new vector's energy */
        if (lane.outcome->active) tlrs_gmres_rotate(lane, step.newest);
    } else if (step.kind == TLRS_GMRES_SOLVE) {
        tlrs_gmres_solve(s);
    } else if (step.kind == TLRS_GMRES_UNWIND) {
        for (int i = 0; i <= TLRS_GMRES_RESTART; i++) s->weight[i] = 0;
        if (lane.outcome->active || lane.all->add_residual) tlrs_gmres_unwind(s);
    } else if (step.kind == TLRS_GMRES_INCLUDE_RESIDUAL) {
        tlrs_gmres_unwind(s);
    } else { /* pair 0 adds the vectors, and pair 1 rescales the first in place */
        for (int k = step.count - 1, i = step.vector + k; k >= 0; k--, i--)
            lane.all->a[0][k * lane.all->width + lane.index] =
                s->weight[i] != 0 ? tlrs_ratio(s->weight[i], s->norm[i]) : 0;
        lane.all->b[0][lane.index] = 1;
        tlrs_lane_set(lane, 1, lane.all->a[0][lane.index], 0);
    }
}

TLRS_INLINE void tlrs_recurrence_step(const tlrs_recurrence *all, tlrs_step step, int64_t index) {
    const tlrs_lane lane = {all,
                            index,
                            &all->outcomes[index],
                            &all->columns[index],
                            {all->sum[0][index], all->sum[1][index]}};
    if (step.kind <= TLRS_LSQR_END)
        tlrs_lsqr_step(lane, step.kind);
    else if (step.kind <= TLRS_CGLS_END)
        tlrs_cgls_step(lane, step.kind);
    else if (step.kind <= TLRS_NEUMANN_END)
        tlrs_neumann_step(lane, step.kind);
    else
        tlrs_gmres_step(lane, step);
}

#endif
