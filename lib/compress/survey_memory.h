/* Keeps a compression job within the user's limit on memory. What a slice needs beside its own
 * values depends on how well it compresses, so only the least need is known beforehand. */
#ifndef TLRS_COMPRESS_SURVEY_MEMORY_H
#define TLRS_COMPRESS_SURVEY_MEMORY_H

#include "compress/survey_plan.h"

/* Refuses a job that cannot hold one slice and one thread's scratch. Under a limit, it also leaves
 * out threads whose scratch does not fit, and caps the process's memory until the pool is released.
 */
tlrs_status tlrs_survey_limit_memory(tlrs_pool *pool, const tlrs_context *context,
                                     const tlrs_survey_plan *plan, tlrs_error *err);

/* Halves the threads after the limit has refused a slice, and tells whether to try it again. */
bool tlrs_survey_shed_threads(const tlrs_context *context, const tlrs_survey_plan *plan);

/* Passes a status on. If the limit was the cause of a failure, the message says how much to give.
 */
tlrs_status tlrs_survey_explain_memory(const tlrs_context *context, const tlrs_survey_plan *plan,
                                       tlrs_status status, tlrs_error *err);

#endif
