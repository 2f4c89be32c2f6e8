/* The picture of a check: a shot, the curves that were judged, and the verdicts. */
#ifndef TLRS_PROBLEMS_CHECK_REPORT_H
#define TLRS_PROBLEMS_CHECK_REPORT_H

#include "problems/check/shot_tests.h"

/* `norms` has each slice's largest singular value at a scale of 1. Not collective. */
tlrs_status tlrs_check_draw(const char *path, const tlrs_survey *survey,
                            const tlrs_shot_tests *tests, const double *norms,
                            const tlrs_findings *findings, tlrs_error *err);

#endif
