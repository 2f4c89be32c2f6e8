/* The right-hand sides of MDD: the up-going field as slices, as a kernel or as gathers. */
#ifndef TLRS_PROBLEMS_MDD_UPGOING_H
#define TLRS_PROBLEMS_MDD_UPGOING_H

#include "io/slices.h"
#include "run/job.h"

typedef struct tlrs_upgoing tlrs_upgoing;

typedef struct {
    tlrs_stations stations;
    int64_t *column;   /* the file's receiver or gather for each of them */
    int64_t *receiver; /* the down-going field's; NULL for gathers that need not lie at one */
} tlrs_virtual_sources;

typedef struct {
    tlrs_names paths;
    const tlrs_slice_dialect *dialect;
    /* In place of files: [slice][source][receiver], with the down-going field's survey. */
    const tlrs_c32 *values;
    const char *list;    /* of receivers, as in 3,7,20:40:5; NULL takes them all, or all gathers */
    bool every_receiver; /* must have data, whatever is listed */
    const double *source_weights; /* on all that is loaded; NULL for none */
} tlrs_upgoing_request;

/* Checks the files against the down-going kernel. Not collective. */
tlrs_status tlrs_upgoing_open(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_upgoing_request *request, const tlrs_kernel *down,
                              tlrs_upgoing **up, tlrs_error *err);

const char *tlrs_upgoing_name(const tlrs_upgoing *up);

/* Those that are to be written, and all that have data: the receivers in order, or else the
 * gathers. */
const tlrs_virtual_sources *tlrs_upgoing_listed(const tlrs_upgoing *up);
const tlrs_virtual_sources *tlrs_upgoing_all(const tlrs_upgoing *up);

/* For reading by frequency. `survey` is NULL for gathers, and `kernel` for slices too. */
typedef struct {
    const tlrs_survey *survey;
    const tlrs_kernel *kernel;
    const int64_t *source, *receiver; /* the file's, for each of the down-going field's */
} tlrs_upgoing_slices;

tlrs_upgoing_slices tlrs_upgoing_as_slices(const tlrs_upgoing *up);

/* For slices: fills values[source][count] in the file's order, with only the real part at a real
 * bin. The weights are in the down-going field's order, and may be NULL. */
tlrs_status tlrs_upgoing_read(const tlrs_upgoing *up, int64_t index, const int64_t *columns,
                              int64_t count, const double *weights, tlrs_c32 *values,
                              tlrs_error *err);

/* Puts such weights in the file's order. */
tlrs_status tlrs_upgoing_reorder(tlrs_pool *pool, const tlrs_upgoing *up, const double *weights,
                                 const double **reordered, tlrs_error *err);

/* What a group takes for the field's own kernel; 0 if it is not one. */
double tlrs_upgoing_kernel_bytes(const tlrs_upgoing *up);

/* For the job's `load`: chooses this rank's slices, and loads those of a kernel. If only the listed
 * virtual sources will be loaded, the tiles of the others are left out. */
tlrs_status tlrs_upgoing_assign(tlrs_pool *pool, tlrs_upgoing *up, tlrs_job *job, bool only_listed,
                                tlrs_error *err);

/* For a set-up, which replaces any earlier one. The space is that of the spectra at the sources. */
tlrs_status tlrs_upgoing_make(tlrs_pool *pool, tlrs_upgoing *up, tlrs_job *job,
                              const tlrs_virtual_sources *items, const tlrs_space *space,
                              tlrs_error *err);

/* Collective over all ranks. Fills `spectrum` with batches[0] of those items, column c as 1 /
 * scales[c] times its data, and starts on batches[1]. The data then have a norm of 1, or a scale of
 * 0, and outside[c] is their energy beyond the kernel's band. `spare` is a spectrum on the
 * receivers. */
tlrs_status tlrs_upgoing_load(tlrs_upgoing *up, const tlrs_span batches[2], tlrs_block spectrum,
                              float *spare, double *scales, double *outside, tlrs_error *err);

#endif
