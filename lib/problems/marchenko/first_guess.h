/* The coda from which a point of an image starts: that of the point before it in its segment, with
 * each trace shifted by the change in traveltime. A guess costs one more product, so a segment
 * starts from zero until a point has needed two iterations. */
#ifndef TLRS_PROBLEMS_MARCHENKO_FIRST_GUESS_H
#define TLRS_PROBLEMS_MARCHENKO_FIRST_GUESS_H

#include "problems/marchenko/arrival_loader.h"

typedef struct {
    tlrs_block coda;              /* a spectrum, which is zero in the columns without a guess */
    bool any;                     /* Otherwise that block holds nothing. */
    bool made[TLRS_WIDEST_BLOCK]; /* [column] */

    const tlrs_space *spectra;
    double energy[TLRS_WIDEST_BLOCK]; /* of the last direct arrivals */
    tlrs_mirror before, now;          /* their traveltimes, and the present ones */
    tlrs_mirror factors;              /* a and b of a tlrs_time_shift */
    float *frequency;
} tlrs_first_guess;

/* Neither is collective. */
tlrs_status tlrs_first_guess_make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded,
                                  const tlrs_space *spectra, tlrs_first_guess *guess,
                                  tlrs_error *err);

/* For a batch of arrivals with these energies. `last` is the solver after the points before them,
 * or NULL at the start of the segments. Where it had any guess, its solution is the guess less the
 * coda, and otherwise the coda. */
void tlrs_first_guess_update(tlrs_first_guess *guess, const tlrs_arrival_loader *direct,
                             const double *energy, const tlrs_solver *last);

#endif
