/* A slice on its way to being compressed; private to lib/compress. Its factors are still floats
 * and hold more than will be kept. Energies are squared norms, in the slice's unit. */
#ifndef TLRS_COMPRESS_DRAFT_H
#define TLRS_COMPRESS_DRAFT_H

#include "compress/compress.h"
#include "compress/svd.h"
#include "core/scratch.h"

/* A tile is held as [source][receiver], so its SVD has the receivers on the left. */
typedef struct {
    tlrs_pool pool;
    tlrs_svd svd;        /* of rank -1 for a tile that can only be dense */
    tlrs_c32 *core;      /* such a tile, when it is no longer the slice's own */
    double lost;         /* energy that no choice can bring back */
    double beyond_bases; /* energy that their projection loses; NaN if not known */
    double energy;       /* what is left to store */
    float (*rounding)[TLRS_PRECISION_COUNT];     /* each term's share lost in each precision */
    double dense_rounding[TLRS_PRECISION_COUNT]; /* energy; infinite where not considered */
} tlrs_draft_tile;

typedef struct {
    tlrs_pool pool;
    int64_t stations, length; /* length is that of the core's vectors */
    tlrs_svd svd;
    tlrs_c32 *basis; /* stations x length, before rounding; NULL for the identity */
    tlrs_c32 *gram;  /* of the rounded basis */
    tlrs_c32 *dual;  /* length x stations: its pseudo-inverse */
} tlrs_draft_strip;

enum { TLRS_DRAFT_BUFFERS = 6 };

typedef struct {
    tlrs_svd_scratch *svd;
    tlrs_c32 *buffer[TLRS_DRAFT_BUFFERS]; /* each holds a tile */
} tlrs_draft_scratch;

typedef struct {
    const tlrs_tiling *tiling;
    const tlrs_compression *rule;
    const tlrs_c32 *slice; /* its receivers sorted, its sources not */
    double unit, energy;
    double budget; /* energy that may be lost */
    bool thorough; /* leave no option untried, to reach a tolerance that is barely possible */
    int64_t strip_count, tile_count;
    tlrs_draft_strip *strips;    /* by panel */
    tlrs_draft_tile *tiles;      /* by panel, less strip_count */
    tlrs_panel *panels;          /* the choices made so far */
    double basis_loss;           /* estimated, until the tiles are projected */
    tlrs_draft_scratch *scratch; /* by thread */
} tlrs_draft;

static inline tlrs_draft_strip *tlrs_draft_strip_of(const tlrs_draft *draft, int64_t tile,
                                                    tlrs_side side) {
    const int64_t columns = draft->tiling[TLRS_RECEIVERS].tile_count;
    return &draft->strips[tlrs_basis_panel(draft->tiling, side,
                                           side == TLRS_SOURCES ? tile / columns : tile % columns)];
}

static inline const tlrs_c32 *tlrs_draft_vectors(const tlrs_draft_tile *tile, tlrs_side side) {
    return side == TLRS_RECEIVERS ? tile->svd.left : tile->svd.right;
}

static inline bool tlrs_draft_allows(const tlrs_draft *draft, int precision) {
    return draft->rule->precision == TLRS_ANY_PRECISION || draft->rule->precision == precision;
}

/* tiles.c */

/* Fills in what the caller has not (from strip_count on), and factors every tile. */
tlrs_status tlrs_draft_start(tlrs_pool *pool, tlrs_draft *draft, tlrs_error *err);
/* Copies out the slice's own tile[source][receiver]. */
void tlrs_draft_original(const tlrs_draft *draft, int64_t tile, tlrs_c32 *out);
/* Refactors every tile in the strips' bases. */
tlrs_status tlrs_draft_project(tlrs_draft *draft, tlrs_error *err);
/* Fills scratch->buffer[0] with the core tile as it would be stored dense, [receiver][source]. */
void tlrs_draft_dense(const tlrs_draft *draft, int64_t index, const tlrs_draft_scratch *scratch);
/* Replaces the typical rounding errors by measured ones. */
tlrs_status tlrs_draft_measure_rounding(tlrs_draft *draft, tlrs_error *err);

/* budget.c: a price is the energy that one byte must save to be worth storing. */

typedef struct {
    double loss, bytes;
} tlrs_cost;

static inline void tlrs_cost_add(tlrs_cost *sum, tlrs_cost cost) {
    sum->loss += cost.loss;
    sum->bytes += cost.bytes;
}

/* Makes each tile's choice at this price, in draft->panels. */
tlrs_cost tlrs_draft_choose_tiles(tlrs_draft *draft, double price);
/* Leaves the choices of the highest price whose loss is within the budget, or else of price 0. */
tlrs_cost tlrs_draft_spend(tlrs_draft *draft, tlrs_cost (*choose)(tlrs_draft *, double),
                           double budget, double *price);
/* Picks the cheapest precision for a vector that loses rounding[p] * energy in precision p. */
tlrs_cost tlrs_draft_best_precision(const tlrs_draft *draft, double price, double energy,
                                    const float *rounding, int64_t length, int *precision);

/* bases.c */

/* Gives a shared basis to each strip where one pays, and sets *any if one did. */
tlrs_status tlrs_draft_share_bases(tlrs_draft *draft, bool *any, tlrs_error *err);

/* encode.c */

/* Rounds the chosen factors into a matrix, and measures the energy of its error. */
tlrs_status tlrs_draft_encode(tlrs_pool *pool, const tlrs_draft *draft, tlrs_matrix *matrix,
                              double *loss, tlrs_error *err);

#endif
