/* The energy of complex vectors, and what a storage type loses of it. */
#ifndef TLRS_COMPRESS_STORAGE_H
#define TLRS_COMPRESS_STORAGE_H

#include "core/factors.h"

/* These give the vector as it would be read back, and the squared norm of what that loses. The
 * length is at most TLRS_LARGEST_TILE. */
void tlrs_round_vector(tlrs_precision precision, const tlrs_c32 *vector, int64_t length,
                       tlrs_c32 *rounded);
double tlrs_rounding_energy(tlrs_precision precision, const tlrs_c32 *vector, int64_t length);

/* An energy is a squared norm. */
double tlrs_energy(const tlrs_c32 *values, int64_t count);

#endif
