#include "compress/batches.h"

#include "compress/blas.h"
#include "compress/expand.h"
#include "core/parallel.h"

#include <string.h>

/* In tiles: an item's four matrices, and its Gram matrix, whose place also serves for packing. */
enum { ITEM_TILES = 7, GRAM_TILES = 3 };
enum { MOST_ITEMS = 1 << 13, STAGING_VALUES = 1 << 22, TASK_BYTES = 256 };

int64_t tlrs_strip_first(const tlrs_tiling *tiling, int64_t strip) {
    const int64_t rows = tiling[TLRS_SOURCES].tile_count;
    return strip < rows ? tiling[TLRS_SOURCES].tile_start[strip]
                        : tiling[TLRS_SOURCES].station_count +
                              tiling[TLRS_RECEIVERS].tile_start[strip - rows];
}

/* Floats, in a number that keeps every array aligned for double precision. */
static int64_t tile_floats(int64_t side) {
    return tlrs_round_up(2 * tlrs_padded_square(side), 32);
}

int64_t tlrs_batches_bytes(const tlrs_tiling *tiling, int64_t capacity) {
    enum { STRIP_TILES = 5 }; /* A strip has a Gram matrix, two bases and a dual. */
    return (capacity * ITEM_TILES + tlrs_tile_panel(tiling, 0, 0) * STRIP_TILES) *
           tile_floats(tlrs_largest_tile(tiling)) * (int64_t)sizeof(float);
}

static tlrs_status make_items(tlrs_pool *pool, tlrs_batches *batches, tlrs_error *err) {
    const int64_t capacity = batches->capacity, floats = tile_floats(batches->side),
                  numbers = TLRS_SPECTRUM_VALUES + batches->side;
    float *tiles;
    TLRS_ALLOC(pool, batches->items, capacity, err);
    TLRS_STAGING_ALLOC(pool, batches->device, batches->spectra, capacity * numbers, err);
    TLRS_DEVICE_ALLOC(pool, batches->device, batches->device_spectra, capacity * numbers, err);
    TLRS_DEVICE_ALLOC(pool, batches->device, tiles, capacity * ITEM_TILES * floats, err);
    batches->packed = tiles + capacity * (ITEM_TILES - GRAM_TILES) * floats;
    for (int64_t i = 0; i < capacity; i++, tiles += (ITEM_TILES - GRAM_TILES) * floats)
        batches->items[i] =
            (tlrs_batch_item){.spectrum = batches->spectra + i * numbers,
                              .device_spectrum = batches->device_spectra + i * numbers,
                              .tile = tiles,
                              .core = tiles + floats,
                              .between = tiles + 2 * floats,
                              .vectors = tiles + 3 * floats,
                              .gram = (double *)(batches->packed + i * GRAM_TILES * floats)};
    return TLRS_OK;
}

void tlrs_batches_set_tiling(tlrs_batches *batches, const tlrs_tiling *tiling) {
    batches->tiling = tiling;
    batches->strip_count = tlrs_tile_panel(tiling, 0, 0);
    batches->tile_count = tlrs_panel_total(tiling) - batches->strip_count;
    for (int side = 0; side < 2; side++)
        tlrs_device_transfer(batches->device, batches->stations[side], tiling[side].station,
                             tiling[side].station_count * (int64_t)sizeof(int64_t));
}

tlrs_status tlrs_batches_make(tlrs_pool *pool, tlrs_device *device, const tlrs_tiling *tiling,
                              int64_t memory, tlrs_batches *batches, tlrs_error *err) {
    const int64_t side = tlrs_largest_tile(tiling), strips = tlrs_tile_panel(tiling, 0, 0),
                  tiles = tlrs_panel_total(tiling) - strips, floats = tile_floats(side),
                  fixed = tlrs_batches_bytes(tiling, 0);
    *batches = (tlrs_batches){.device = device, .side = side};
    TLRS_TRY(tlrs_tile_algebra_make(pool, device, side, &batches->algebra, err));
    const int64_t usual = tlrs_min(MOST_ITEMS, batches->algebra.usual_values / (side * side)),
                  fitting = (memory - fixed) / (tlrs_batches_bytes(tiling, 1) - fixed);
    batches->capacity = tlrs_max(1, tlrs_min(tlrs_min(usual, fitting), tlrs_max(tiles, strips)));
    TLRS_TRY(make_items(pool, batches, err));
    TLRS_ALLOC(pool, batches->offsets, tlrs_max(batches->capacity, strips) + 1, err);
    if (!(batches->tasks = tlrs_pool_alloc(pool, batches->capacity, TASK_BYTES, err)))
        return TLRS_ENOMEM;
    TLRS_DEVICE_ALLOC(pool, device, batches->strip_grams, strips * floats, err);
    TLRS_DEVICE_ALLOC(pool, device, batches->gains, tlrs_strip_first(tiling, strips), err);
    TLRS_DEVICE_ALLOC(pool, device, batches->bases.values, 2 * strips * floats, err);
    TLRS_DEVICE_ALLOC(pool, device, batches->source_bases.values, strips * floats, err);
    TLRS_ALLOC(pool, batches->bases.strips, strips, err);
    TLRS_ALLOC(pool, batches->source_bases.strips, strips, err);
    for (int which = 0; which < 2; which++)
        TLRS_DEVICE_ALLOC(pool, device, batches->stations[which], tiling[which].station_count, err);
    tlrs_batches_set_tiling(batches, tiling);
    if (!tlrs_has_own_memory(device)) return TLRS_OK;
    batches->staging_count =
        GRAM_TILES * side * side + tlrs_min(STAGING_VALUES, batches->capacity * side * side);
    TLRS_STAGING_ALLOC(pool, device, batches->staging, batches->staging_count, err);
    return TLRS_OK;
}

double *tlrs_strip_gram(const tlrs_batches *batches, int64_t strip) {
    return batches->strip_grams + strip * tile_floats(batches->side);
}

tlrs_status tlrs_batches_wait(const tlrs_batches *batches, tlrs_error *err) {
    batches->device->ops->wait(batches->device);
    return tlrs_device_status(batches->device, err);
}

/* Consecutive pieces, as the host sees them. */
typedef struct {
    const int64_t *offsets;
    int64_t first;
    tlrs_c32 *values;
    tlrs_piece_handler *handler;
    void *state;
} piece_run;

static tlrs_status handle_piece(void *state, int64_t index, int thread, tlrs_error *err) {
    (void)thread;
    const piece_run *run = state;
    const int64_t *offsets = run->offsets + run->first;
    return run->handler(run->state, run->first + index, run->values + offsets[index] - offsets[0],
                        err);
}

tlrs_status tlrs_batches_exchange(const tlrs_batches *batches, bool send, float *at, int64_t count,
                                  tlrs_piece_handler *handler, void *state, tlrs_error *err) {
    const int64_t *offsets = batches->offsets;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count &&
               (!batches->staging || offsets[end + 1] - offsets[first] <= batches->staging_count))
            end++;
        tlrs_c32 *there = (tlrs_c32 *)at + offsets[first],
                 *here = batches->staging ? batches->staging : there;
        const int64_t bytes = (offsets[end] - offsets[first]) * (int64_t)sizeof *here;
        if (!send) tlrs_device_transfer(batches->device, here, there, bytes);
        if (!send) TLRS_TRY(tlrs_batches_wait(batches, err));
        TLRS_TRY(tlrs_parallel_for(end - first, handle_piece,
                                   &(piece_run){offsets, first, here, handler, state}, err));
        if (send) tlrs_device_transfer(batches->device, there, here, bytes);
    }
    return tlrs_batches_wait(batches, err);
}

tlrs_status tlrs_batches_send_bases(tlrs_batches *batches, struct tlrs_basis_set *set,
                                    bool with_duals, tlrs_piece_handler *handler, void *state,
                                    tlrs_error *err) {
    for (int64_t i = 0; i < batches->strip_count; i++) {
        const int64_t stations = tlrs_strip_size(batches->tiling, i),
                      length = set->strips[i].length, size = stations * tlrs_max(length, 0);
        const float *basis = set->values + 2 * batches->offsets[i];
        set->strips[i] = length < 0 ? (tlrs_strip_basis){.length = stations}
                                    : (tlrs_strip_basis){length, basis, basis + 2 * size};
        batches->offsets[i + 1] = batches->offsets[i] + (with_duals ? 2 : 1) * size;
    }
    return tlrs_batches_exchange(batches, true, set->values, batches->strip_count, handler, state,
                                 err);
}

static tlrs_status decode_basis(void *state, int64_t strip, tlrs_c32 *values, tlrs_error *err) {
    (void)err;
    tlrs_matrix_decode(state, strip, TLRS_SOURCES, true, values);
    return TLRS_OK;
}

tlrs_status tlrs_batches_send_bases_of(tlrs_batches *batches, struct tlrs_basis_set *set,
                                       const tlrs_matrix *matrix, tlrs_error *err) {
    tlrs_matrix shared = *matrix;
    for (int64_t i = 0; i < batches->strip_count; i++) {
        const tlrs_panel *panel = &matrix->factors.panels[i];
        set->strips[i].length = panel->kind == TLRS_PANEL_ABSENT ? -1 : tlrs_panel_rank(panel);
    }
    return tlrs_batches_send_bases(batches, set, false, decode_basis, &shared, err);
}

tlrs_status tlrs_batches_use(tlrs_batches *batches, tlrs_tile_source source, tlrs_error *err) {
    batches->source = source;
    if (source.matrix)
        return tlrs_batches_send_bases_of(batches, &batches->source_bases, source.matrix, err);
    if (source.gains)
        tlrs_device_transfer(batches->device, batches->gains, source.gains,
                             tlrs_strip_first(batches->tiling, batches->strip_count) *
                                 (int64_t)sizeof(float));
    return TLRS_OK;
}

/* The copy of an item's tile out of a whole slice, whose stations the two lists sort. */
static tlrs_tile_copy copy_from(const tlrs_batches *batches, const tlrs_batch_item *item,
                                const float *slice, int64_t *const stations[2]) {
    const tlrs_tiling *tiling = batches->tiling;
    return (tlrs_tile_copy){
        .rows = item->stations[TLRS_RECEIVERS],
        .columns = item->stations[TLRS_SOURCES],
        .pitch = tiling[TLRS_RECEIVERS].station_count,
        .from = slice,
        .row = stations[TLRS_RECEIVERS] + tlrs_strip_first(tiling, item->strip[TLRS_RECEIVERS]) -
               tiling[TLRS_SOURCES].station_count,
        .column = stations[TLRS_SOURCES] + tlrs_strip_first(tiling, item->strip[TLRS_SOURCES]),
        .gain = 1};
}

static tlrs_status pack_tile(void *state, int64_t index, tlrs_c32 *values, tlrs_error *err) {
    (void)err;
    const tlrs_batches *batches = state;
    int64_t *const stations[] = {batches->tiling[0].station, batches->tiling[1].station};
    tlrs_tile_copy task =
        copy_from(batches, &batches->items[index], (const float *)batches->source.host, stations);
    task.to = (float *)values;
    for (int64_t j = 0; j < task.columns; j++)
        for (int64_t i = 0; i < task.rows; i++) tlrs_tile_copy_value(&task, i, j);
    return TLRS_OK;
}

static tlrs_status load(tlrs_batches *batches, tlrs_error *err) {
    const tlrs_tile_source *source = &batches->source;
    tlrs_tile_copy *tasks = batches->tasks;
    if (source->matrix)
        return tlrs_batch_expand(batches, source->matrix, &batches->source_bases, false, err);
    for (int64_t i = 0; i < batches->count; i++) {
        const tlrs_batch_item *item = &batches->items[i];
        tlrs_tile_copy *task = &tasks[i];
        *task = copy_from(batches, item, source->resident, batches->stations);
        batches->offsets[i + 1] = batches->offsets[i] + task->rows * task->columns;
        if (!source->resident)
            *task = (tlrs_tile_copy){task->rows, task->columns, task->rows,
                                     .from = batches->packed + 2 * batches->offsets[i]};
        task->gain = (float)(1 / source->unit);
        task->to = item->tile;
        if (!source->gains) continue;
        task->row_gain = batches->gains + tlrs_strip_first(batches->tiling, item->strip[1]);
        task->column_gain = batches->gains + tlrs_strip_first(batches->tiling, item->strip[0]);
    }
    if (!source->resident)
        TLRS_TRY(tlrs_batches_exchange(batches, true, batches->packed, batches->count, pack_tile,
                                       batches, err));
    batches->algebra.copy(&batches->algebra, tasks, batches->count);
    return TLRS_OK;
}

/* Tiles are taken by diagonals that wrap around, so that neighbours in a batch lie in different
 * strips. A sweep of some of them takes evenly spread diagonals. */
static void place_item(const tlrs_batches *batches, int64_t position, int64_t count,
                       tlrs_batch_item *item) {
    const tlrs_tiling *tiling = batches->tiling;
    const tlrs_side longer = tiling[TLRS_RECEIVERS].tile_count > tiling[TLRS_SOURCES].tile_count;
    const int64_t along = tiling[longer].tile_count, across = tiling[!longer].tile_count,
                  diagonals = tlrs_ceil_div(count, along);
    int64_t at[2];
    at[longer] = count < along ? position * along / count : position % along;
    at[!longer] = (at[longer] + (2 * (position / along) + 1) * across / (2 * diagonals)) % across;
    item->index = at[TLRS_SOURCES] * tiling[TLRS_RECEIVERS].tile_count + at[TLRS_RECEIVERS];
    for (int side = 0; side < 2; side++) {
        item->strip[side] = tlrs_basis_panel(tiling, side, at[side]);
        item->stations[side] = item->length[side] = tlrs_tile_size(&tiling[side], at[side]);
    }
    item->held = item->tile;
    item->rank = -1;
    item->overlap = 0;
    item->wants_held = false;
}

tlrs_status tlrs_batches_sweep(tlrs_batches *batches, int64_t count, tlrs_batch_step *step,
                               void *state, tlrs_error *err) {
    count = tlrs_min(count, batches->tile_count);
    for (int64_t done = 0; done < count; done += batches->count) {
        batches->count = tlrs_min(batches->capacity, count - done);
        for (int64_t i = 0; i < batches->count; i++)
            place_item(batches, done + i, count, &batches->items[i]);
        TLRS_TRY(load(batches, err));
        TLRS_TRY(step(state, batches, err));
        TLRS_TRY(tlrs_memory_check(0, err));
    }
    return TLRS_OK;
}
