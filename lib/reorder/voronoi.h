/* The area that each site of a plan stands for. */
#ifndef TLRS_REORDER_VORONOI_H
#define TLRS_REORDER_VORONOI_H

#include "reorder/plan.h"

/* Fills area[site]. The plan must have some width, and is left stretched. */
tlrs_status tlrs_voronoi_areas(tlrs_pool *scratch, tlrs_plan *plan, double *area, tlrs_error *err);

#endif
