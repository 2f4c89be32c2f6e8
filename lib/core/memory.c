/* How much host memory is left, by the kernel's and the control group's accounts. */
#include "core/context.h"

#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* The number after `key` at the start of a line, or -1. */
static int64_t read_number(const char *path, const char *key) {
    FILE *file = fopen(path, "r");
    if (!file) return -1;
    int64_t value = -1;
    for (char line[256]; value < 0 && fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) != 0) continue;
        char *start = line + strlen(key), *end;
        long long number = strtoll(start, &end, 10);
        if (end != start) value = number;
    }
    fclose(file);
    return value;
}

static int64_t own_bytes(const char *key) {
    return 1024 * tlrs_max(0, read_number("/proc/self/status", key));
}

int64_t tlrs_resident_memory(void) {
    return own_bytes("VmRSS:");
}

int64_t tlrs_peak_memory(void) {
    return own_bytes("VmHWM:");
}

static _Atomic int64_t cap;

void tlrs_memory_set_cap(int64_t bytes) {
    atomic_store(&cap, bytes);
}

tlrs_status tlrs_memory_check(int64_t bytes, tlrs_error *err) {
    /* Reading the account takes as long as a small task. So an empty request skips it until the
     * threads could have filled what was left, at this many bytes a second each. */
    static const double FILLING_RATE = 5e9, LONGEST_PAUSE = 0.01;
    static _Thread_local double next_check;
    const int64_t most = atomic_load(&cap);
    if (most == 0 || (bytes == 0 && tlrs_seconds() < next_check)) return TLRS_OK;
    /* In a parallel loop, every thread may take a few such arrays before it touches any. */
    const int64_t room = most - bytes * (omp_get_level() > 0 ? 4 * omp_get_num_threads() : 1);
    const double left = (double)(room - tlrs_resident_memory());
    next_check = tlrs_seconds() + fmin(LONGEST_PAUSE, left / FILLING_RATE / omp_get_num_threads());
    if (left >= 0) return TLRS_OK;
    malloc_trim(0); /* Memory that was freed does not count. */
    if (tlrs_resident_memory() <= room) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_ENOMEM,
                     "the job needs at least %.0fM, which is more than {memory}; raise it",
                     ceil(ldexp((double)(most - room + tlrs_resident_memory()), -20)));
}

/* The tightest limit on a group or its ancestors. Slurm sets it on the job, not on the task. */
static int64_t limit_above(const char *root, char *group, const char *name) {
    int64_t tightest = INT64_MAX;
    for (char *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
        *cut = '\0';
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s%s/%s", root, group, name);
        int64_t limit = read_number(path, "");
        if (limit > 0) tightest = tlrs_min(tightest, limit);
    }
    return tightest;
}

static int64_t control_group_limit(void) {
    FILE *file = fopen("/proc/self/cgroup", "r");
    if (!file) return INT64_MAX;
    int64_t limit = INT64_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        char *version1 = strstr(line, ":memory:");
        if (version1)
            limit = tlrs_min(limit, limit_above("/sys/fs/cgroup/memory", strrchr(version1, ':') + 1,
                                                "memory.limit_in_bytes"));
        else if (strncmp(line, "0::", 3) == 0)
            limit = tlrs_min(limit, limit_above("/sys/fs/cgroup", line + 3, "memory.max"));
    }
    fclose(file);
    return limit;
}

int64_t tlrs_spare_address_space(void) {
    /* OpenBLAS maps 128 MB for each caller, and tries for ever if it cannot. Each thread also has a
     * stack and a heap of its own. */
    const int64_t thread_bytes = (int64_t)210 << 20;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur > INT64_MAX) return INT64_MAX;
    const int64_t mapped = own_bytes("VmSize:");
    return tlrs_max(0, (int64_t)limit.rlim_cur - mapped - thread_bytes * omp_get_max_threads());
}

static int64_t free_resident_memory(const tlrs_context *context) {
    const int64_t resident = tlrs_resident_memory();
    if (context->memory_limit > 0) return tlrs_max(0, context->memory_limit - resident);
    const int64_t sharers = tlrs_max(1, context->ranks.node_size);
    const int64_t available_kb = read_number("/proc/meminfo", "MemAvailable:");
    const int64_t machine = available_kb < 0 ? INT64_MAX : 1024 * available_kb;
    return tlrs_max(0, tlrs_min(machine / sharers, control_group_limit() / sharers - resident));
}

int64_t tlrs_context_free_memory(const tlrs_context *context) {
    return tlrs_min(free_resident_memory(context), tlrs_spare_address_space());
}
