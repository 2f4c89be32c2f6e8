#include "backend/cpu/portable.h"

#include "backend/cpu/kernels_body.h"

const tlrs_cpu_kernels tlrs_portable_kernels = KERNELS;
