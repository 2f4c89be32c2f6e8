/* The real-time product on a GPU, a frame at a time. The host and the GPU
 * tell each other of their progress through pinned memory, so no frame waits inside the driver. */
#ifndef TLRS_CONTROL_FRAME_H
#define TLRS_CONTROL_FRAME_H

#include "backend/product.h"

typedef struct tlrs_frame tlrs_frame;

/* The product's device must serve nothing else. x has `count` floats, with room to fill 16 bytes,
 * and y is staging memory. */
tlrs_status tlrs_frame_make(tlrs_pool *pool, const tlrs_product *product, tlrs_mirror x,
                            int64_t count, float *y, tlrs_frame **frame, tlrs_error *err);

/* y = A x.host, complete on return. */
tlrs_status tlrs_frame_run(tlrs_frame *frame, tlrs_error *err);

#endif
