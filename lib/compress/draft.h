/* A slice on its way to being compressed; private to lib/compress. Its factors are still floats
 * and hold more than will be kept. Energies are squared norms, in the slice's unit. */
#ifndef TLRS_COMPRESS_DRAFT_H
#define TLRS_COMPRESS_DRAFT_H

#include "compress/batches.h"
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
    tlrs_c32 *basis;   /* stations x length, before rounding; NULL for the identity */
    tlrs_c32 *rounded; /* the same after it */
    tlrs_c32 *gram;    /* of the rounded basis */
    tlrs_c32 *dual;    /* length x stations: its pseudo-inverse */
} tlrs_draft_strip;

enum { TLRS_DRAFT_BUFFERS = 6 };

typedef struct {
    tlrs_svd_scratch *svd;
    tlrs_c32 *buffer[TLRS_DRAFT_BUFFERS]; /* each holds a tile */
} tlrs_draft_scratch;

typedef struct tlrs_draft tlrs_draft;

/* The steps that read the whole slice. */
typedef struct {
    /* Finds at least the singular values of every tile. */
    tlrs_status (*factor_tiles)(tlrs_draft *, tlrs_error *);
    /* Finds each strip's singular vectors. `price` is that of the slice without bases. */
    tlrs_status (*factor_strips)(tlrs_draft *, double price, tlrs_error *);
    /* Factors every tile in the strips' bases; `shared` says whether any strip has one. */
    tlrs_status (*project)(tlrs_draft *, bool shared, tlrs_error *);
    /* The energy of the slice less the matrix. */
    tlrs_status (*measure)(const tlrs_draft *, const tlrs_matrix *, double *loss, tlrs_error *);
} tlrs_draft_steps;

/* The host's threads each keep a tile in their cache. A device takes batches of them. */
extern const tlrs_draft_steps tlrs_host_steps, tlrs_batched_steps;

/* Shares of the budget that the two rounds of SVDs may leave out. They are small because the
 * budget buys more when singular vectors are dropped by size, over the whole slice. */
static const double TLRS_FIRST_SVD_SHARE = 0.12, TLRS_CORE_SVD_SHARE = 0.02;

struct tlrs_draft {
    const tlrs_tiling *tiling;
    const tlrs_compression *rule;
    const tlrs_draft_steps *steps;
    const tlrs_c32 *slice; /* for the host's steps: its receivers sorted, its sources not */
    tlrs_batches *batches; /* for the batched steps, with the slice as their source */
    double unit, energy;
    double budget; /* energy that may be lost */
    bool thorough; /* leave no option untried, to reach a tolerance that is barely possible */
    int64_t strip_count, tile_count;
    tlrs_draft_strip *strips;    /* by panel */
    tlrs_draft_tile *tiles;      /* by panel, less strip_count */
    tlrs_panel *panels;          /* the choices made so far */
    double basis_loss;           /* estimated, until the tiles are projected */
    double rank_share;           /* as in tlrs_matrix */
    tlrs_draft_scratch *scratch; /* by thread */
};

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

static inline bool tlrs_dense_may_pay(int64_t rank, int64_t sources, int64_t receivers) {
    return rank < 0 || 4 * rank * (sources + receivers) > 3 * sources * receivers;
}

/* compress.c */

/* A power of two scales exactly, so dense fp32 tiles lose nothing and any tolerance is met. */
double tlrs_unit_for(double energy);
/* Sorts the slice's receivers in place, and gives the draft the slice and its energy. */
tlrs_status tlrs_draft_take_slice(tlrs_draft *draft, tlrs_c32 *slice, tlrs_error *err);
/* Takes all steps. The draft is set as far as its energy, which is not yet in its unit. */
tlrs_status tlrs_draft_compress(tlrs_pool *pool, const tlrs_draft *draft, tlrs_matrix *matrix,
                                tlrs_error *err);

/* tiles.c */

/* Fills in what the caller has not (from strip_count on). */
tlrs_status tlrs_draft_start(tlrs_pool *pool, tlrs_draft *draft, tlrs_error *err);
/* Copies out the slice's own tile[source][receiver]. */
void tlrs_draft_original(const tlrs_draft *draft, int64_t tile, tlrs_c32 *out);
/* The SVD of a tile in its present bases, which may leave this share of the tile's budget. */
tlrs_svd_problem tlrs_draft_tile_problem(const tlrs_draft *draft, int64_t tile, double share,
                                         tlrs_c32 *matrix);
/* Gives a tile that has just been factored the typical rounding errors. */
tlrs_status tlrs_draft_expect_rounding(tlrs_draft_tile *tile, tlrs_error *err);
/* Two of the host's steps. */
tlrs_status tlrs_draft_factor_tiles(tlrs_draft *draft, tlrs_error *err);
tlrs_status tlrs_draft_project(tlrs_draft *draft, bool shared, tlrs_error *err);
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
/* The energy that a strip's SVD may leave out. */
double tlrs_draft_strip_share(const tlrs_draft *draft, int64_t strip);
/* One of the host's steps. */
tlrs_status tlrs_draft_factor_strips(tlrs_draft *draft, double price, tlrs_error *err);

/* encode.c */

/* Rounds the chosen factors into a matrix. */
tlrs_status tlrs_draft_encode(tlrs_pool *pool, const tlrs_draft *draft, tlrs_matrix *matrix,
                              tlrs_error *err);
/* One of the host's steps. */
tlrs_status tlrs_draft_measure(const tlrs_draft *draft, const tlrs_matrix *matrix, double *loss,
                               tlrs_error *err);

/* batched_steps.c */

/* Makes the strips' rounded bases those of the batches. */
tlrs_status tlrs_draft_send_bases(tlrs_draft *draft, tlrs_error *err);
/* Keeps the terms that tlrs_batch_fetch brought for an item. */
tlrs_status tlrs_batch_item_svd(tlrs_pool *pool, const tlrs_batch_item *item,
                                const tlrs_c32 *values, tlrs_svd *svd, tlrs_error *err);

/* denoise.c */

typedef struct {
    double noise_energy; /* It is 0, and nothing else is set, if the slice shows no noise. */
    float *by_station;   /* The caller's, for that energy by station as in tlrs_noise. */
    tlrs_matrix signal;  /* in single precision, and in the source's unit */
} tlrs_separation;

/* Separates the batches' source, which has this energy in its unit, into signal and noise. */
tlrs_status tlrs_separate_noise(tlrs_pool *pool, tlrs_batches *batches, double energy,
                                tlrs_separation *result, tlrs_error *err);

#endif
