/* Compression of one slice to unit * Q C P^T: shared bases Q and P about a tile low-rank core. */
#ifndef TLRS_COMPRESS_COMPRESS_H
#define TLRS_COMPRESS_COMPRESS_H

#include "backend/device.h"
#include "compress/matrix.h"

#include <stdbool.h>

enum { TLRS_ANY_PRECISION = -1 };

typedef struct {
    double tolerance;
    int precision; /* a tlrs_precision, or TLRS_ANY_PRECISION */
    bool shared_bases;
    uint64_t seed;
    bool exact_svd; /* far slower; shows what the randomized one gives away */
    bool denoise;   /* Drops what lies under the noise; the tolerance then applies to the rest. */
} tlrs_compression;

/* Compresses slice[source][receiver], which must be finite and is left scrambled. Threaded; the
 * result does not depend on the threads. matrix->factors.error is measured against the slice,
 * rounding included. matrix->loss exceeds the tolerance only if a forced precision can do no
 * better. */
tlrs_status tlrs_matrix_compress(tlrs_pool *pool, const tlrs_tiling *tiling,
                                 const tlrs_compression *rule, tlrs_c32 *slice, tlrs_matrix *matrix,
                                 tlrs_error *err);

/* Looks at a sample of the tiles for noise of more than `level` times the slice's norm. */
tlrs_status tlrs_noise_exceeds(const tlrs_tiling *tiling, const tlrs_c32 *slice, double level,
                               bool *found, tlrs_error *err);

/* Compresses slices of one tiling on a device. */
typedef struct tlrs_compressor tlrs_compressor;

/* It takes at most `memory` bytes on the device, or what one tile needs if that is more, and holds
 * up to `slices` whole slices there (1 or 2) if they fit. Otherwise it streams their tiles from the
 * host, with the same result. The tiling must outlive it. */
tlrs_status tlrs_compressor_make(tlrs_pool *pool, tlrs_device *device, const tlrs_tiling *tiling,
                                 int64_t memory, int slices, tlrs_compressor **compressor,
                                 tlrs_error *err);

/* As tlrs_matrix_compress, to which it leaves a slice that the device cannot bring within the
 * tolerance, or cannot compress faster. The result repeats exactly on each kind of device. */
tlrs_status tlrs_compressor_run(tlrs_pool *pool, tlrs_compressor *compressor,
                                const tlrs_compression *rule, tlrs_c32 *slice, tlrs_matrix *matrix,
                                tlrs_error *err);

/* The steps of that, for a caller that loads one slice while another is compressed. */

/* Whether a device's arithmetic and method suit the rule. */
bool tlrs_rule_suits_devices(const tlrs_compression *rule);

/* How many slices the device holds. With none, a loaded slice must stay as it is on the host. */
int tlrs_compressor_places(const tlrs_compressor *compressor);

/* Another thread may meanwhile compress the slice in the other place. */
void tlrs_compressor_load(tlrs_compressor *compressor, int place, const tlrs_c32 *slice);

/* Compresses a loaded slice on the device alone, so matrix->loss may exceed the tolerance. Any
 * thread may call it. */
tlrs_status tlrs_compressor_try(tlrs_pool *pool, tlrs_compressor *compressor, int place,
                                const tlrs_compression *rule, tlrs_matrix *matrix, tlrs_error *err);

#endif
