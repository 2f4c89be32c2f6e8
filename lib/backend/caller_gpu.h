/* The GPUs as a host program has them: its current one, its memory and its streams. */
#ifndef TLRS_BACKEND_CALLER_GPU_H
#define TLRS_BACKEND_CALLER_GPU_H

#include "core/error.h"

/* 0 where there is none, or no driver. */
int tlrs_gpu_count(void);

/* Of this thread. Call neither without a GPU. */
int tlrs_gpu_current(void);
void tlrs_gpu_select(int index);

/* Refuses memory that is not the current GPU's, and waits for the stream. `name` is for messages.
 */
tlrs_status tlrs_gpu_accept(const char *name, const void *values, void *stream, tlrs_error *err);

/* Copies to the host, and gives 0 on success. */
int tlrs_gpu_fetch(void *to, const void *from, int64_t bytes);

#endif
