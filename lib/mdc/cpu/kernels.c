#include "mdc/cpu/kernels.h"

#include <stdlib.h>
#include <string.h>

tlrs_status tlrs_cpu_kernels_choose(const tlrs_cpu_kernels **kernels, tlrs_error *err) {
    const tlrs_cpu_kernels *usable[3] = {&tlrs_portable_kernels};
    int count = 1;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        usable[count++] = &tlrs_avx2_kernels; /* these all have F16C */
    if (__builtin_cpu_supports("avx512f")) usable[count++] = &tlrs_avx512_kernels;
#endif
    const char *forced = getenv("TLRS_CPU_KERNELS");
    *kernels = usable[count - 1];
    if (!forced || !*forced) return TLRS_OK;
    for (int i = 0; i < count; i++) {
        if (strcmp(forced, usable[i]->name) != 0) continue;
        *kernels = usable[i];
        return TLRS_OK;
    }
    return TLRS_FAIL(
        err, TLRS_EUSAGE,
        "TLRS_CPU_KERNELS: this processor has no '%s' kernels; unset it, or choose portable%s%s",
        forced, count > 1 ? " or avx2" : "", count > 2 ? " or avx512" : "");
}
