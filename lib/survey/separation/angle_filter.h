/* The filters of separation, on one frequency of one gather. With a the angle from the spread's
 * normal, and V = density velocity vz, they turn (P, V) into
 *     T(a) P = down + up,    T(a) Vn / cos a = down - up
 * where Vn is the component along the normal. On a spread that gives no angles, a is 0. */
#ifndef TLRS_SURVEY_SEPARATION_ANGLE_FILTER_H
#define TLRS_SURVEY_SEPARATION_ANGLE_FILTER_H

#include "survey/separation/separation.h"
#include "survey/separation/spread.h"

typedef struct tlrs_angle_filter tlrs_angle_filter;

/* The job and the spread must outlive the filter. */
tlrs_status tlrs_angle_filter_make(tlrs_pool *pool, const tlrs_separation_job *job,
                                   const tlrs_spread *spread, tlrs_angle_filter **made,
                                   tlrs_error *err);

/* T is the job's, or cos^4 a. That one rings less, and lets in less from the spread's edges. */
typedef enum { TLRS_TAPER_OF_JOB, TLRS_TAPER_GENTLE } tlrs_angle_taper;

/* Moves to another frequency. The other calls may then be made by all threads at once. */
void tlrs_angle_filter_tune(tlrs_angle_filter *filter, double frequency, tlrs_angle_taper taper);

/* The calling thread's gather: fields[TLRS_PRESSURE or TLRS_VZ][station]. */
tlrs_c64 *const *tlrs_angle_filter_gather(const tlrs_angle_filter *filter);

/* Turns the calling thread's gather into down + up and down - up. */
void tlrs_angle_filter_apply(const tlrs_angle_filter *filter);

/* Carries both fields of the calling thread's gather this many metres along the normal, as waves
 * that leave the spread. */
void tlrs_angle_filter_propagate(const tlrs_angle_filter *filter, double distance);

#endif
