/* The right-hand sides of MDD: the up-going field as slices, as a kernel or as gathers. */
#ifndef TLRS_PROBLEMS_MDD_UPGOING_H
#define TLRS_PROBLEMS_MDD_UPGOING_H

#include "io/slices.h"
#include "run/job.h"

typedef struct tlrs_upgoing tlrs_upgoing;

/* Checks the files against the down-going kernel. `list` names receivers, as in 3,7,20:40:5; NULL
 * takes them all, or all gathers. Not collective. */
tlrs_status tlrs_upgoing_open(tlrs_pool *pool, const tlrs_context *context, tlrs_names paths,
                              const tlrs_slice_dialect *dialect, const char *list,
                              const tlrs_kernel *down, tlrs_upgoing **up, tlrs_error *err);

const tlrs_stations *tlrs_upgoing_virtual_sources(const tlrs_upgoing *up);

/* For reading by frequency. `survey` is NULL for gathers; otherwise there is a reader or a kernel.
 */
typedef struct {
    const tlrs_survey *survey;
    tlrs_slice_reader *reader;
    const tlrs_kernel *kernel;
    const int64_t *source; /* the file's, for each of the down-going field's */
    const int64_t *column; /* the file's receiver for each virtual source */
} tlrs_upgoing_slices;

tlrs_upgoing_slices tlrs_upgoing_as_slices(const tlrs_upgoing *up);

/* What a group takes for the field's own kernel; 0 if it is not one. */
double tlrs_upgoing_kernel_bytes(const tlrs_upgoing *up);

/* For the job's `load`: chooses this rank's slices, and loads those of a kernel. */
tlrs_status tlrs_upgoing_assign(tlrs_pool *pool, tlrs_upgoing *up, tlrs_job *job, tlrs_error *err);

/* For its `make`. The space is that of the spectra at the sources. */
tlrs_status tlrs_upgoing_make(tlrs_pool *pool, tlrs_upgoing *up, tlrs_job *job,
                              const tlrs_space *space, tlrs_error *err);

/* Collective. Fills `spectrum` with the job's batch, column c as 1 / scales[c] times its data. The
 * data then have a norm of 1 (or 0), and outside[c] is their energy beyond the kernel's band.
 * `spare` is a spectrum on the receivers. */
tlrs_status tlrs_upgoing_load(tlrs_upgoing *up, tlrs_block spectrum, float *spare, double *scales,
                              double *outside, tlrs_error *err);

#endif
