#ifndef TESTS_KERNELS_H
#define TESTS_KERNELS_H

#include "run/job.h"

/* A kernel of noise in memory, with nt = 8, nfft = 16 and both real bins. Its sources lie on its
 * first receivers, or the reverse. */
const tlrs_kernel *test_kernel(int64_t sources, int64_t receivers);

/* Such a kernel on the test's device, shared among all the ranks. */
const tlrs_loaded_kernel *test_loaded_kernel(int64_t sources, int64_t receivers);

tlrs_job_options test_job_options(int64_t batch, int64_t groups);

#endif
