/* The direct solver at one frequency, for any virtual sources. Nothing here is collective. */
#ifndef TLRS_PROBLEMS_MDD_FREQUENCY_H
#define TLRS_PROBLEMS_MDD_FREQUENCY_H

#include "problems/mdd/reciprocity.h"
#include "problems/mdd/upgoing.h"

typedef struct {
    tlrs_direct_solver direct; /* The caller sets its own part. */
    const tlrs_upgoing *up;
    tlrs_upgoing_slices slices;
    tlrs_mirror field;  /* a batch at the stations */
    double energies[2]; /* of the data and of the misfit, in time. Solves add to them. */

    tlrs_factored *factored;
    int64_t up_index; /* of the present frequency; negative if its result is zero */
    tlrs_reciprocity reciprocity;
    float *mixed;                 /* an answer for each receiver */
    int64_t *picks, *picks_there; /* among those */
    double *scales;               /* of each batch of them */

    /* With an up-going kernel. */
    tlrs_reduced up_slice;
    float *answers;
    int64_t *place; /* each of its receivers' sorted position */
} tlrs_frequency_solver;

/* The up-going field must not be gathers. */
tlrs_status tlrs_frequency_make(tlrs_pool *pool, tlrs_frequency_solver *solver,
                                const tlrs_upgoing *up, const tlrs_job *job, double sigma,
                                int64_t width, tlrs_error *err);

/* Does the work that the virtual sources share. `next` is the slice that will follow, or is out of
 * range. With reciprocity, a slice that `factored` holds already costs nothing. */
tlrs_status tlrs_frequency_begin(tlrs_frequency_solver *solver, int64_t index, int64_t next,
                                 tlrs_factored *factored, tlrs_error *err);

/* result[receiver][column] = factor times the answers for up to a batch of receivers as virtual
 * sources, in the job's unit. It may lie in solver->field. */
tlrs_status tlrs_frequency_answer(tlrs_frequency_solver *solver, const int64_t *receivers,
                                  int64_t count, double factor, tlrs_view result, tlrs_error *err);

/* With an up-going kernel and no reciprocity, all answers are scale Z core Z_up^H. */
static inline tlrs_dense tlrs_frequency_core(const tlrs_frequency_solver *solver) {
    return tlrs_dense_at(solver->answers, solver->factored->slice.core.columns,
                         solver->up_slice.core.columns);
}

#endif
