/* One piece of work at a time on other threads, while the caller's own thread keeps a GPU busy. The
 * work may call neither HDF5, MPI nor a device that another thread is using. */
#ifndef TLRS_CORE_BACKGROUND_H
#define TLRS_CORE_BACKGROUND_H

#include "core/pool.h"

typedef struct tlrs_background tlrs_background;

/* The pool waits for the work when it is released, so make this after all that the work uses. */
tlrs_status tlrs_background_make(tlrs_pool *pool, tlrs_background **background, tlrs_error *err);

/* Waits for earlier work. Where no thread can be had, work(state) is done before this returns. */
void tlrs_background_start(tlrs_background *background, void (*work)(void *), void *state);

void tlrs_background_wait(tlrs_background *background);

#endif
