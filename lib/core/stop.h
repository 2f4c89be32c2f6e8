/* A request to end the job early. tlrs_agree turns it into TLRS_ESTOPPED on every rank.
 * All but tlrs_stop_check are safe in a signal handler. */
#ifndef TLRS_CORE_STOP_H
#define TLRS_CORE_STOP_H

#include "core/error.h"

#include <stdbool.h>

void tlrs_stop_request(void);

/* From here on the job finishes, whatever is requested. */
void tlrs_stop_ignore(void);

bool tlrs_stop_requested(void);

/* Not collective. */
tlrs_status tlrs_stop_check(tlrs_error *err);

#endif
