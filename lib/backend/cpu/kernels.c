#include "backend/cpu/kernels.h"

#include "backend/cpu/instructions.h"

tlrs_status tlrs_cpu_kernels_choose(const tlrs_cpu_kernels **kernels, tlrs_error *err) {
    static const tlrs_cpu_kernels *const compiled[TLRS_INSTRUCTION_SETS] = {&tlrs_portable_kernels,
#ifdef __x86_64__
                                                                            &tlrs_avx2_kernels,
                                                                            &tlrs_avx512_kernels
#endif
    };
    tlrs_instructions set;
    TLRS_TRY(tlrs_instructions_choose(&set, err));
    *kernels = compiled[set];
    return TLRS_OK;
}
