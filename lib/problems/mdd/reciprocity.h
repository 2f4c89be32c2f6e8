/* The symmetric answer at one frequency, in the reduced bases. Nothing here is collective. */
#ifndef TLRS_PROBLEMS_MDD_RECIPROCITY_H
#define TLRS_PROBLEMS_MDD_RECIPROCITY_H

#include "problems/mdd/direct.h"
#include "solvers/lyapunov.h"

typedef struct {
    tlrs_direct_solver *direct;
    tlrs_lyapunov lyapunov;
    float *difference, *correction, *rhs, *change; /* as large as the factor */
    float *mirrored;                               /* a batch at the receivers */
    int64_t *place, *lists, *lists_there;
} tlrs_reciprocity;

tlrs_status tlrs_reciprocity_make(tlrs_pool *pool, tlrs_direct_solver *direct,
                                  tlrs_reciprocity *reciprocity, tlrs_error *err);

static inline tlrs_dense tlrs_factored_response(const tlrs_factored *factored) {
    return tlrs_dense_at(factored->response, factored->slice.core.columns,
                         factored->slice.tiling[TLRS_RECEIVERS].station_count);
}

/* Takes the response from the answers of all virtual sources, each solved on its own, to the W of
 * tlrs_factored. The factor is lost. `spare` is as large as the response. Adds what the misfit's
 * energy grows by. */
tlrs_status tlrs_reciprocity_impose(tlrs_reciprocity *reciprocity, tlrs_factored *factored,
                                    float *spare, double *misfit, tlrs_error *err);

/* result = the columns of Z W + (Z W)^T for the listed receivers. */
void tlrs_reciprocity_expand(const tlrs_reciprocity *reciprocity, const tlrs_factored *factored,
                             const int64_t *receivers, tlrs_dense result);

#endif
