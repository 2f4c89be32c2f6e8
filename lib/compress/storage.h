/* The energy of complex vectors, and what a storage type loses of it. */
#ifndef TLRS_COMPRESS_STORAGE_H
#define TLRS_COMPRESS_STORAGE_H

#include "core/factors.h"

/* The squared norm of what encoding would lose; length is at most TLRS_LARGEST_TILE. */
double tlrs_rounding_energy(tlrs_precision precision, const tlrs_c32 *vector, int64_t length);

/* The squared norm. */
double tlrs_energy(const tlrs_c32 *values, int64_t count);

#endif
