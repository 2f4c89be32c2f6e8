#include "backend/cpu/instructions.h"

#include <stdlib.h>
#include <string.h>

const char *const tlrs_instruction_names[TLRS_INSTRUCTION_SETS] = {"portable", "avx2", "avx512"};

static tlrs_instructions widest(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) /* these all have F16C */
        return __builtin_cpu_supports("avx512f") ? TLRS_AVX512 : TLRS_AVX2;
#endif
    return TLRS_PORTABLE;
}

tlrs_status tlrs_instructions_choose(tlrs_instructions *set, tlrs_error *err) {
    const char *forced = getenv("TLRS_CPU_KERNELS");
    *set = widest();
    if (!forced || !*forced) return TLRS_OK;
    for (tlrs_instructions usable = TLRS_PORTABLE; usable <= *set; usable++) {
        if (strcmp(forced, tlrs_instruction_names[usable]) != 0) continue;
        *set = usable;
        return TLRS_OK;
    }
    return TLRS_FAIL(
        err, TLRS_EUSAGE,
        "TLRS_CPU_KERNELS: this processor has no '%s' kernels; unset it, or choose portable%s%s",
        forced, *set >= TLRS_AVX2 ? " or avx2" : "", *set >= TLRS_AVX512 ? " or avx512" : "");
}
