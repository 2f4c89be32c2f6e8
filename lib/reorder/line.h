/* Tells a line of stations from an area, and measures along it. */
#ifndef TLRS_REORDER_LINE_H
#define TLRS_REORDER_LINE_H

#include "reorder/plan.h"

/* A line is straight if it is no wider than half a spacing, or a thousandth of its length. */
tlrs_status tlrs_line_is_straight(const tlrs_plan *plan, bool *straight, tlrs_error *err);

/* Gives each site's distance along the line. *along is NULL if the sites cover an area. */
tlrs_status tlrs_line_find(tlrs_pool *pool, const tlrs_plan *plan, double **along, tlrs_error *err);

/* The same for sites that the user says are a line. If no path runs through them, the distance is
 * along the plan's length. */
tlrs_status tlrs_line_measure(tlrs_pool *pool, const tlrs_plan *plan, double **along,
                              tlrs_error *err);

#endif
