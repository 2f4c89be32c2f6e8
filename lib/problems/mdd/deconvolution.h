/* What the forms of MDD's output share. The state of each starts with this. */
#ifndef TLRS_PROBLEMS_MDD_DECONVOLUTION_H
#define TLRS_PROBLEMS_MDD_DECONVOLUTION_H

#include "problems/mdd/direct.h"
#include "problems/mdd/mdd.h"
#include "problems/mdd/upgoing.h"

/* The options' values, or those that held-out sources chose. A choice is saved with the progress,
 * so that a resumed job cannot make another. */
typedef struct {
    double damp;
    int64_t iterations;
    int64_t settled;      /* Until then, these are the costliest candidates. */
    int64_t applications; /* that the choice took */
} tlrs_regularisation;

typedef struct {
    const tlrs_mdd_options *options;
    tlrs_mdd_summary *summary;
    const tlrs_kernel *down;
    tlrs_upgoing *up;
    const double *source_weights;          /* the largest is 1; NULL for none */
    tlrs_extents extents[TLRS_MDD_FIELDS]; /* of the kernels that the direct solver reduces */
    tlrs_regularisation *regularisation;
    int64_t applications; /* of the preliminary steps */
    /* The largest singular value of the MDC, which is the same on any ranks. */
    struct {
        double value;
        tlrs_space spaces[2];
        tlrs_mdc mdc;
        tlrs_solver solver;
    } sigma;
} tlrs_deconvolution;

static inline bool tlrs_mdd_chooses(const tlrs_mdd_options *options) {
    return options->damp == TLRS_MDD_AUTO || options->iterations == TLRS_MDD_AUTO;
}

/* The period, in samples, below which the kernel has this share of its energy. */
double tlrs_mdd_period(const tlrs_kernel *kernel, double share, int64_t *index);

/* The caller's part of a direct solver. */
tlrs_direct_solver tlrs_mdd_direct_solver(const tlrs_deconvolution *mdd,
                                          const double *source_weights, double damp);

/* The steps that load an up-going field for batches, and that find sigma and the regularisation. */
tlrs_set_up tlrs_mdd_load, tlrs_mdd_make_preliminary;
tlrs_work tlrs_mdd_preliminary;

/* Fills a list of at most TLRS_MDD_PARAMETERS that every form records, and gives its end. */
enum { TLRS_MDD_PARAMETERS = 12 };
tlrs_parameter *tlrs_mdd_parameters(const tlrs_deconvolution *mdd, const tlrs_job *job,
                                    tlrs_parameter *list);

/* All are collective. For gathers, a batch of virtual sources is solved at all frequencies. For
 * slices and kernels, each rank takes one frequency at a time, for all virtual sources. */
typedef tlrs_status tlrs_mdd_output(const tlrs_context *context, tlrs_deconvolution shared,
                                    tlrs_error *err);
tlrs_mdd_output tlrs_mdd_to_gathers, tlrs_mdd_to_slices, tlrs_mdd_to_kernel;

#endif
