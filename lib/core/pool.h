/* A pool owns memory and other resources and releases them together, newest first.
 * A function that makes something takes the pool that will own it, so no type needs a destructor
 * and a failure can return at once. A zeroed pool is empty. One thread uses a pool at a time. */
#ifndef TLRS_CORE_POOL_H
#define TLRS_CORE_POOL_H

#include "core/error.h"

#include <stddef.h>
#include <stdint.h>

typedef enum { TLRS_HOST_MEMORY, TLRS_DEVICE_MEMORY } tlrs_memory_kind;

/* Bytes of each kind of memory. */
typedef struct {
    double held[2], peak[2];
} tlrs_usage;

/* Memory is planned by running the real set-up against a pool that has a `count`. Such a pool
 * provides only the tables of tlrs_pool_alloc, which a set-up fills. What is reserved from it, or
 * allocated on a device, is counted and must not be touched. */
typedef struct {
    struct tlrs_owned *newest;
    tlrs_usage *count;
} tlrs_pool;

/* Counts memory that a counting pool does not provide, and returns an address to stand for it. */
void *tlrs_pool_count(tlrs_pool *pool, tlrs_memory_kind kind, double bytes, tlrs_error *err);

/* The most host memory that all pools of this process have held at once. */
int64_t tlrs_pools_peak(void);

/* As tlrs_pool_reserve, but left out of that count: for a buffer that is seldom much used. */
void *tlrs_pool_standby(tlrs_pool *pool, int64_t count, size_t size, tlrs_error *err);

/* Zeroed and aligned to 64 bytes; the pages of a large array are not touched. A count of 0 is
 * fine. NULL, with TLRS_ENOMEM in *err, on failure or overflow. */
void *tlrs_pool_alloc(tlrs_pool *pool, int64_t count, size_t size, tlrs_error *err);

/* Zeroed pages of its own, which all threads have made resident. */
void *tlrs_pool_resident(tlrs_pool *pool, int64_t bytes, tlrs_error *err);

/* As tlrs_pool_alloc, but not zeroed: for scratch of which only a part may be used, and need be
 * resident. */
void *tlrs_pool_reserve(tlrs_pool *pool, int64_t count, size_t size, tlrs_error *err);

/* Both point `pointer` at `count` of its elements, or return TLRS_ENOMEM from the caller. */
#define TLRS_ALLOC(...) TLRS_ALLOC_WITH(tlrs_pool_alloc, __VA_ARGS__)
#define TLRS_RESERVE(...) TLRS_ALLOC_WITH(tlrs_pool_reserve, __VA_ARGS__)
#define TLRS_ALLOC_WITH(function, pool, pointer, count, err)                                       \
    do {                                                                                           \
        (pointer) =                                                                                \
            (__typeof__(pointer))function(pool, count, sizeof(__typeof__(*(pointer))), err);       \
        if (!(pointer)) return TLRS_ENOMEM;                                                        \
    } while (0)

/* Formats text into the pool's memory. NULL on failure, as for tlrs_pool_alloc. */
char *tlrs_pool_format(tlrs_pool *pool, tlrs_error *err, const char *format, ...) TLRS_PRINTF(3);

/* Calls release(object) when the pool is released, or at once if this call fails. */
tlrs_status tlrs_pool_defer(tlrs_pool *pool, void (*release)(void *), void *object,
                            tlrs_error *err);

/* Releases `inner`, which must not move, with the pool. It may also be released earlier, and
 * it counts if the pool does. */
tlrs_status tlrs_pool_adopt(tlrs_pool *pool, tlrs_pool *inner, tlrs_error *err);

/* Leaves the pool empty and ready for more. */
void tlrs_pool_release(tlrs_pool *pool);

/* For work with scratch of its own: `return tlrs_pool_finish(&scratch, work(&scratch, ...));` */
static inline tlrs_status tlrs_pool_finish(tlrs_pool *pool, tlrs_status status) {
    tlrs_pool_release(pool);
    return status;
}

#endif
