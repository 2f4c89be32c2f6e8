/* Curved interfaces. Each is covered by small facets, which reflect once in Kirchhoff's
 * approximation. A level interface then gives the same primary as its mirror source. */
#ifndef TLRS_APPS_SYNTH_RELIEF_H
#define TLRS_APPS_SYNTH_RELIEF_H

#include "synth/earths.h"

typedef struct {
    tlrs_stations centres;
    /* [facet][3]: the downward normal, times the facet's area and its share of the reflection. */
    double *normal;
} tlrs_facets;

tlrs_status tlrs_facets_make(tlrs_pool *pool, const tlrs_scene *scene, tlrs_facets *facets,
                             tlrs_error *err);

#endif
