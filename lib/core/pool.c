#include "core/pool.h"

#include "core/context.h"

#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

struct tlrs_owned {
    struct tlrs_owned *older;
    void (*release)(void *);
    void *object;
    tlrs_memory_kind kind;
    int64_t bytes;
};

static atomic_int_fast64_t all_held, all_peak;

static void add_bytes(const tlrs_pool *pool, tlrs_memory_kind kind, int64_t bytes) {
    if (pool->count) {
        pool->count->held[kind] += (double)bytes;
        pool->count->peak[kind] = fmax(pool->count->peak[kind], pool->count->held[kind]);
        return;
    }
    const int64_t held = atomic_fetch_add(&all_held, bytes) + bytes;
    int_fast64_t peak = atomic_load(&all_peak);
    while (held > peak && !atomic_compare_exchange_weak(&all_peak, &peak, held)) continue;
}

int64_t tlrs_pools_peak(void) {
    return atomic_load(&all_peak);
}

static char *align_up(char *address, uintptr_t alignment) {
    return address + (-(uintptr_t)address & (alignment - 1));
}

/* Large arrays are swept from end to end, where small pages cost faults and TLB misses. */
static void prefer_huge_pages(char *memory, size_t bytes) {
#ifdef MADV_HUGEPAGE
    if (bytes < 4 * (size_t)HUGE_PAGE) return;
    char *start = align_up(memory, HUGE_PAGE);
    madvise(start, (bytes - (size_t)(start - memory)) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
}

typedef enum { ZEROED, RESERVED, STANDBY } usage;

static char *take(tlrs_pool *pool, int64_t count, size_t size, usage use, tlrs_error *err) {
    const size_t overhead = sizeof(struct tlrs_owned) + ALIGNMENT;
    const double bytes = (double)count * (double)size;
    const bool possible = count >= 0 && bytes < 0x1p62 &&
                          (bytes < HUGE_PAGE || bytes <= (double)tlrs_spare_address_space());
    if (possible && 2 * bytes >= HUGE_PAGE && tlrs_memory_check((int64_t)bytes, err) != TLRS_OK)
        return NULL;
    const size_t total = (size_t)count * size + overhead;
    struct tlrs_owned *entry = !possible ? NULL : use == ZEROED ? calloc(1, total) : malloc(total);
    if (!entry) {
        tlrs_error_set(err, TLRS_ENOMEM,
                       "out of memory: could not get %.3g GB more; ask for more memory or more "
                       "nodes, or lower {batch} or {memory}",
                       bytes / 1e9);
        return NULL;
    }
    *entry =
        (struct tlrs_owned){.older = pool->newest, .bytes = use == STANDBY ? 0 : (int64_t)bytes};
    pool->newest = entry;
    add_bytes(pool, TLRS_HOST_MEMORY, entry->bytes);
    return align_up((char *)(entry + 1), ALIGNMENT);
}

void *tlrs_pool_alloc(tlrs_pool *pool, int64_t count, size_t size, tlrs_error *err) {
    char *memory = take(pool, count, size, ZEROED, err);
    if (memory) prefer_huge_pages(memory, (size_t)count * size);
    return memory;
}

void *tlrs_pool_resident(tlrs_pool *pool, int64_t bytes, tlrs_error *err) {
    const int64_t pages = (bytes + HUGE_PAGE - 1) / HUGE_PAGE;
    char *memory = tlrs_pool_standby(pool, pages + 1, HUGE_PAGE, err);
    if (!memory) return NULL;
    memory = align_up(memory, HUGE_PAGE);
#pragma omp parallel for
    for (int64_t page = 0; page < pages; page++) memset(memory + page * HUGE_PAGE, 0, HUGE_PAGE);
    return memory;
}

void *tlrs_pool_count(tlrs_pool *pool, tlrs_memory_kind kind, double bytes, tlrs_error *err) {
    char *address = take(pool, 0, 1, RESERVED, err);
    if (!address || !pool->count) return address;
    pool->newest->kind = kind;
    pool->newest->bytes = (int64_t)fmin(bytes, 0x1p62);
    add_bytes(pool, kind, pool->newest->bytes);
    return address;
}

void *tlrs_pool_reserve(tlrs_pool *pool, int64_t count, size_t size, tlrs_error *err) {
    if (pool->count)
        return tlrs_pool_count(pool, TLRS_HOST_MEMORY, (double)count * (double)size, err);
    return take(pool, count, size, RESERVED, err);
}

void *tlrs_pool_standby(tlrs_pool *pool, int64_t count, size_t size, tlrs_error *err) {
    char *memory = take(pool, count, size, STANDBY, err);
    if (memory) prefer_huge_pages(memory, (size_t)count * size);
    return memory;
}

char *tlrs_pool_format(tlrs_pool *pool, tlrs_error *err, const char *format, ...) {
    const tlrs_spelled spelled = tlrs_spell(format);
    va_list arguments;
    va_start(arguments, format);
    int64_t size = (int64_t)vsnprintf(NULL, 0, spelled.text, arguments) + 1;
    va_end(arguments);
    char *text = tlrs_pool_alloc(pool, size, 1, err);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)size, spelled.text, arguments);
    va_end(arguments);
    return text;
}

tlrs_status tlrs_pool_defer(tlrs_pool *pool, void (*release)(void *), void *object,
                            tlrs_error *err) {
    if (!tlrs_pool_alloc(pool, 0, 1, err)) {
        release(object);
        return TLRS_ENOMEM;
    }
    pool->newest->release = release;
    pool->newest->object = object;
    return TLRS_OK;
}

void tlrs_pool_release(tlrs_pool *pool) {
    while (pool->newest) {
        struct tlrs_owned *entry = pool->newest;
        pool->newest = entry->older;
        if (entry->release) entry->release(entry->object);
        add_bytes(pool, entry->kind, -entry->bytes);
        free(entry);
    }
}

static void release_inner(void *inner) {
    tlrs_pool_release(inner);
}

tlrs_status tlrs_pool_adopt(tlrs_pool *pool, tlrs_pool *inner, tlrs_error *err) {
    inner->count = pool->count;
    return tlrs_pool_defer(pool, release_inner, inner, err);
}
