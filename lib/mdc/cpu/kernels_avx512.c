#ifdef __x86_64__
#include "core/cpu/avx512.h"

#include "mdc/cpu/kernels_body.h"

const tlrs_cpu_kernels tlrs_avx512_kernels = KERNELS;
#endif
