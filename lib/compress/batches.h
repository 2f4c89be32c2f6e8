/* A slice's tiles on a device, a batch at a time; private to lib/compress. No result depends on the
 * size of the batches, nor on whether the device holds the whole slice.
 *
 * As in the draft, a tile is a column-major matrix of receivers x sources, and strips are numbered
 * as their bases' panels. */
#ifndef TLRS_COMPRESS_BATCHES_H
#define TLRS_COMPRESS_BATCHES_H

#include "backend/tile_algebra.h"
#include "compress/matrix.h"

/* Where tiles come from: the first of these three that is given. */
typedef struct {
    const tlrs_matrix *matrix; /* It is expanded without its unit, and takes no gains. */
    const float *resident;     /* slice[source][receiver] on the device, in the user's order */
    const tlrs_c32 *host;      /* the same on the host */
    double unit;               /* The values are divided by this. */
    const float *gains;        /* optional, on the host: by station, see tlrs_strip_first */
} tlrs_tile_source;

/* A strip's basis, stations x length, and the dual, length x stations, that projects on it. Both
 * are NULL for the identity. The dual may be NULL where nothing is projected. */
typedef struct {
    int64_t length;
    const float *basis, *dual;
} tlrs_strip_basis;

/* A tile of the batch, or a strip whose Gram matrix is being diagonalised. */
typedef struct {
    int64_t index, strip[2], stations[2];
    /* The matrix at hand is the tile, or its core once that is projected. */
    float *held;
    int64_t length[2];
    /* These are the caller's to set for tlrs_batch_factor, which sets the rank. */
    double allowed, overlap; /* as in tlrs_tile_eigen */
    int64_t most_rank, rank;
    bool wants_held; /* whether tlrs_batch_fetch brings the matrix at hand too */
    /* On the host. */
    double energy, live; /* from tlrs_batch_measure; `live` counts the values that are not zero */
    double *spectrum;
    /* On the device. Each holds a tile, and `gram` three. */
    float *tile, *core, *between, *vectors;
    double *gram, *device_spectrum;
} tlrs_batch_item;

typedef struct {
    tlrs_tile_algebra algebra;
    tlrs_device *device;
    const tlrs_tiling *tiling;
    int64_t strip_count, tile_count, side, capacity;
    /* The batch at hand. */
    int64_t count;
    tlrs_batch_item *items;
    tlrs_tile_source source;
    /* The caller's bases, and those of the source's matrix. */
    struct tlrs_basis_set {
        tlrs_strip_basis *strips;
        float *values;
    } bases, source_bases;
    /* The rest belongs to batches.c and batch_algebra.c. */
    float *packed, *gains;
    double *strip_grams, *spectra, *device_spectra;
    int64_t *stations[2], *offsets;
    tlrs_c32 *staging;
    int64_t staging_count;
    void *tasks;
} tlrs_batches;

/* batches.c: memory, and the traffic between the host and the device. */

/* Takes at most about `memory` bytes on the device, or what one tile needs if that is more. */
tlrs_status tlrs_batches_make(tlrs_pool *pool, tlrs_device *device, const tlrs_tiling *tiling,
                              int64_t memory, tlrs_batches *batches, tlrs_error *err);

/* Changes to a tiling of no more stations and tiles, and no larger tiles, than the first. */
void tlrs_batches_set_tiling(tlrs_batches *batches, const tlrs_tiling *tiling);

/* The bytes on the device for batches of this many tiles. */
int64_t tlrs_batches_bytes(const tlrs_tiling *tiling, int64_t capacity);

/* Stations are numbered as sorted, the sources first. This is the first one of a strip. */
int64_t tlrs_strip_first(const tlrs_tiling *tiling, int64_t strip);

static inline int64_t tlrs_strip_size(const tlrs_tiling *tiling, int64_t strip) {
    return tlrs_strip_first(tiling, strip + 1) - tlrs_strip_first(tiling, strip);
}

/* Waits for the queue, and reports the device's failure. */
tlrs_status tlrs_batches_wait(const tlrs_batches *batches, tlrs_error *err);

/* Fills or reads the values of piece `index`. Several threads call it at once. */
typedef tlrs_status tlrs_piece_handler(void *state, int64_t index, tlrs_c32 *values,
                                       tlrs_error *err);

/* Sends or receives `count` pieces, of which number i starts offsets[i] values into `at`. */
tlrs_status tlrs_batches_exchange(const tlrs_batches *batches, bool send, float *at, int64_t count,
                                  tlrs_piece_handler *handler, void *state, tlrs_error *err);

/* Sends bases of the lengths that are set in set->strips; a length below 0 is the identity. The
 * handler fills a strip's basis, and behind it the dual if `with_duals`. */
tlrs_status tlrs_batches_send_bases(tlrs_batches *batches, struct tlrs_basis_set *set,
                                    bool with_duals, tlrs_piece_handler *handler, void *state,
                                    tlrs_error *err);
tlrs_status tlrs_batches_send_bases_of(tlrs_batches *batches, struct tlrs_basis_set *set,
                                       const tlrs_matrix *matrix, tlrs_error *err);

tlrs_status tlrs_batches_use(tlrs_batches *batches, tlrs_tile_source source, tlrs_error *err);

typedef tlrs_status tlrs_batch_step(void *state, tlrs_batches *batches, tlrs_error *err);

/* Loads the source's tiles a batch at a time, and takes the step with each batch. A sweep may be
 * of only `count` tiles, which are then spread evenly over the strips. */
tlrs_status tlrs_batches_sweep(tlrs_batches *batches, int64_t count, tlrs_batch_step *step,
                               void *state, tlrs_error *err);

/* batch_algebra.c: what is done with a batch. */

/* Sets each tile to the matrix's own, or subtracts that. The set must hold the matrix's bases. */
tlrs_status tlrs_batch_expand(tlrs_batches *batches, const tlrs_matrix *matrix,
                              const struct tlrs_basis_set *set, bool subtract, tlrs_error *err);

/* Measures each item's `tile`. */
tlrs_status tlrs_batch_measure(tlrs_batches *batches, tlrs_error *err);

/* Makes the cores in batches->bases the matrices at hand, and measures what they leave out. */
tlrs_status tlrs_batch_project(tlrs_batches *batches, tlrs_error *err);

/* Finds the squared singular values and the receivers' vectors of the matrices at hand. The rank
 * is the least that leaves no more than is allowed, or -1. */
tlrs_status tlrs_batch_factor(tlrs_batches *batches, tlrs_error *err);

/* Brings each item's first `rank` terms to the handler: the receivers' vectors U, then U^H times
 * the matrix at hand, and then that matrix if it is wanted. */
tlrs_status tlrs_batch_fetch(tlrs_batches *batches, tlrs_piece_handler *handler, void *state,
                             tlrs_error *err);

/* Each strip has a Gram matrix. A batch adds to them its tiles' first `rank` terms, or a whole tile
 * where the rank is -1. */
void tlrs_strips_clear(tlrs_batches *batches);
void tlrs_strips_add(tlrs_batches *batches);
double *tlrs_strip_gram(const tlrs_batches *batches, int64_t strip);

/* Diagonalises and destroys the strips' Gram matrices, leaving at most allowed[strip], or nothing
 * if that is NULL. The handler gets each strip's item number, and its eigenvectors. */
tlrs_status tlrs_strips_factor(tlrs_batches *batches, const double *allowed,
                               tlrs_piece_handler *handler, void *state, tlrs_error *err);

/* The energy of the source less the matrix, which may be NULL. */
tlrs_status tlrs_batches_distance(tlrs_batches *batches, const tlrs_matrix *matrix, double *energy,
                                  tlrs_error *err);

#endif
