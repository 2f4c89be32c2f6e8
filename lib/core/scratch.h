/* Memory and handles that last no longer than a block of code. */
#ifndef TLRS_CORE_SCRATCH_H
#define TLRS_CORE_SCRATCH_H

#include "core/pool.h"

/* Declares `tlrs_pool *name`, an empty pool that is released on every way out of the block. */
#define TLRS_SCRATCH(name)                                                                         \
    __attribute__((cleanup(tlrs_pool_release))) tlrs_pool name##_owned = {0};                      \
    tlrs_pool *const name = &name##_owned

#endif
