/* Compression of one slice to unit * Q C P^T: shared bases Q and P about a tile low-rank core. */
#ifndef TLRS_COMPRESS_COMPRESS_H
#define TLRS_COMPRESS_COMPRESS_H

#include "backend/device.h"
#include "compress/matrix.h"

#include <stdbool.h>

enum { TLRS_ANY_PRECISION = -1, TLRS_MOST_STREAMS = 8 };

typedef struct {
    double tolerance;
    int precision; /* a tlrs_precision, or TLRS_ANY_PRECISION */
    bool shared_bases;
    uint64_t seed;
    bool exact_svd; /* far slower; shows what the randomized one gives away */
    bool denoise;   /* Drops what lies under the noise; the tolerance then applies to the rest. */
    bool real;      /* The slice is real, and so are its factors. For the host's steps only. */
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

/* Compresses slices on a device. */
typedef struct tlrs_compressor tlrs_compressor;

/* It takes at most `memory` bytes on the device, or what one tile needs if that is more, and holds
 * a whole slice there if that fits. Otherwise it streams the tiles from the host, with the same
 * result. The tiling must outlive it. Any thread may use it, if no other is using the device. */
tlrs_status tlrs_compressor_make(tlrs_pool *pool, tlrs_device *device, const tlrs_tiling *tiling,
                                 int64_t memory, tlrs_compressor **compressor, tlrs_error *err);

/* The least memory with which it holds a whole slice. */
int64_t tlrs_compressor_bytes(const tlrs_tiling *tiling);

/* The memory beyond which it gains little speed. */
int64_t tlrs_compressor_ample_bytes(const tlrs_tiling *tiling);

/* For a job that has other work for its device, and compresses slices of up to this many values on
 * another thread. It takes memory for a few tiles, and up to `more_memory` beside that. It gives
 * NULL where the cores are as fast, and also for a pool that only counts. */
tlrs_status tlrs_compressor_make_beside(tlrs_pool *pool, const tlrs_ranks *ranks,
                                        const tlrs_device *device, const tlrs_tiling *tiling,
                                        int64_t values, int64_t more_memory,
                                        tlrs_compressor **compressor, tlrs_error *err);

/* As tlrs_matrix_compress, to which it leaves a slice that the device cannot bring within the
 * tolerance, and every slice if the compressor is NULL. The tiling may be smaller than the
 * compressor's first. The result repeats exactly on each kind of device. */
tlrs_status tlrs_compressor_run(tlrs_pool *pool, tlrs_compressor *compressor,
                                const tlrs_tiling *tiling, const tlrs_compression *rule,
                                tlrs_c32 *slice, tlrs_matrix *matrix, tlrs_error *err);

/* Reads TLRS_COMPRESS_STREAMS, which also has the CPU take a GPU's steps. It is 0 if unset. */
tlrs_status tlrs_forced_streams(int *count, tlrs_error *err);

/* The steps of tlrs_compressor_run, for a caller that sends the slice itself. */

/* Whether a device's arithmetic and method suit the rule. */
bool tlrs_rule_suits_devices(const tlrs_compression *rule);

/* Where the device holds slice[source][receiver], or NULL if it streams the tiles. */
tlrs_c32 *tlrs_compressor_slice(const tlrs_compressor *compressor);

/* Compresses the slice that the device holds, or else the host's. Only the device is tried, so
 * matrix->loss may exceed the tolerance. */
tlrs_status tlrs_compressor_try(tlrs_pool *pool, tlrs_compressor *compressor,
                                const tlrs_compression *rule, const tlrs_c32 *host_slice,
                                tlrs_matrix *matrix, tlrs_error *err);

#endif
