/* One slice on a device as Y M Z^H (see compress/orthonormal.h), and the way between the stations
 * and M's smaller space. */
#ifndef TLRS_PROBLEMS_MDD_REDUCED_H
#define TLRS_PROBLEMS_MDD_REDUCED_H

#include "backend/dense.h"
#include "compress/kernel.h"
#include "compress/orthonormal.h"

typedef struct {
    tlrs_extent *each, most;
} tlrs_extents;

/* Collective. Reads every slice once; a dry run reads a few, which stand for those below them. */
tlrs_status tlrs_extents_find(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_kernel *kernel, tlrs_extents *extents, tlrs_error *err);

typedef struct {
    const tlrs_algebra *algebra;
    const tlrs_tiling *tiling;
    int64_t *length[2]; /* of each strip's block */
    int64_t *trace[2];  /* on the device: of the station at each sorted position */
    float *values, *bases[2];
    tlrs_dense core;
} tlrs_reduced;

/* Of Y, Z and M together. */
int64_t tlrs_reduced_floats(tlrs_extent extent);

/* It is large enough for any slice within the extent. */
tlrs_status tlrs_reduced_make(tlrs_pool *pool, const tlrs_algebra *algebra,
                              const tlrs_survey *survey, tlrs_extent extent, tlrs_reduced *slice,
                              tlrs_error *err);

/* Where Y, Z and M lie among a slice's values. */
tlrs_orthonormal_form tlrs_reduced_layout(tlrs_extent extent, float *values);

/* Takes over the shape of `matrix`, whose values are in place. `source_trace` is NULL for each
 * source's own number, and the same in every call. */
tlrs_status tlrs_reduced_adopt(tlrs_reduced *slice, const tlrs_matrix *matrix, bool real,
                               const int64_t *source_trace, tlrs_error *err);

/* In both, `spare` holds the side's stations in each of core's columns. */

/* core = Y^H traces, or Z^H traces */
void tlrs_reduced_project(const tlrs_reduced *slice, tlrs_side side, tlrs_view traces, float *spare,
                          tlrs_dense core);

/* traces = factor Y core, or factor Z core */
void tlrs_reduced_expand(const tlrs_reduced *slice, tlrs_side side, tlrs_dense core, float *spare,
                         double factor, tlrs_view traces);

/* wide = core Z^H, with a column for each receiver in sorted order. */
void tlrs_reduced_widen(const tlrs_reduced *slice, tlrs_dense core, tlrs_dense wide);

#endif
