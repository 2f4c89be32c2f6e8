#ifdef __x86_64__
#include "backend/cpu/avx2.h"

#include "backend/cpu/kernels_body.h"

const tlrs_cpu_kernels tlrs_avx2_kernels = KERNELS;
#endif
