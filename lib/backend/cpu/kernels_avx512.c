#ifdef __x86_64__
#include "backend/cpu/avx512.h"

#include "backend/cpu/kernels_body.h"

const tlrs_cpu_kernels tlrs_avx512_kernels = KERNELS;
#endif
