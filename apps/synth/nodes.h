/* What real ocean-bottom nodes do to a survey under a free surface: where they lie, what they
 * record, and their faults. */
#ifndef TLRS_SYNTH_NODES_H
#define TLRS_SYNTH_NODES_H

#include "synth/earths.h"

/* Checks the job's node options. If there are any, points scene->earth at a copy that has them. */
tlrs_status tlrs_nodes_adapt_earth(tlrs_pool *pool, tlrs_scene *scene, tlrs_error *err);

/* Moves the receivers, once they are placed, to the nodes' own spacing and on to their slope. */
tlrs_status tlrs_nodes_move(tlrs_scene *scene, tlrs_error *err);

typedef struct {
    const tlrs_scene *scene;
    double *gain; /* [receiver]; only for vz */
    bool *bad;    /* [source] */
    bool is_vz;
} tlrs_faults;

/* For earth->slice_files[file]. */
tlrs_status tlrs_faults_make(tlrs_pool *pool, const tlrs_scene *scene, int file,
                             tlrs_faults *faults, tlrs_error *err);

/* Spoils one source's row of a slice. */
void tlrs_faults_apply(const tlrs_faults *faults, int64_t bin, int64_t source, tlrs_c32 *row);

#endif
