#include "core/cpu/portable.h"

#include "mdc/cpu/kernels_body.h"

const tlrs_cpu_kernels tlrs_portable_kernels = KERNELS;
