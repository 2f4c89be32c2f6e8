/* Products, Gram matrices and singular vectors of a batch of tiles. */
#include "compress/batches.h"
#include "compress/expand.h"
#include "compress/range.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const tlrs_batches *batches;
    const tlrs_matrix *matrix;
} expansion;

static const tlrs_panel *panel_of(const expansion *work, const tlrs_batch_item *item) {
    return &work->matrix->factors.panels[work->batches->strip_count + item->index];
}

static int64_t core_length(const expansion *work, const tlrs_batch_item *item, tlrs_side side) {
    return tlrs_matrix_core_length(
        work->matrix, side, item->strip[side] - tlrs_basis_panel(work->batches->tiling, side, 0));
}

/* The sources' vectors come first. A dense tile has the identity on the receivers' side. */
static tlrs_status decode_tile(void *state, int64_t index, tlrs_c32 *values, tlrs_error *err) {
    (void)err;
    const expansion *work = state;
    const tlrs_batch_item *item = &work->batches->items[index];
    const int64_t panel = work->batches->strip_count + item->index,
                  rank = tlrs_panel_rank(panel_of(work, item));
    tlrs_matrix_decode(work->matrix, panel, TLRS_SOURCES, true, values);
    values += rank * core_length(work, item, TLRS_SOURCES);
    if (panel_of(work, item)->kind == TLRS_PANEL_DENSE)
        for (int64_t i = 0; i < rank * rank; i++) values[i] = i % (rank + 1) == 0 ? 1 : 0;
    else
        tlrs_matrix_decode(work->matrix, panel, TLRS_RECEIVERS, false, values);
    return TLRS_OK;
}

tlrs_status tlrs_batch_expand(tlrs_batches *batches, const tlrs_matrix *matrix,
                              const struct tlrs_basis_set *set, bool subtract, tlrs_error *err) {
    expansion work = {batches, matrix};
    tlrs_tile_product *tiles = batches->tasks, *sides = tiles + batches->count;
    int64_t side_count = 0;
    for (int64_t i = 0; i < batches->count; i++) {
        const tlrs_batch_item *item = &batches->items[i];
        const int64_t rank = tlrs_panel_rank(panel_of(&work, item));
        const float *vectors[2];
        batches->offsets[i + 1] = batches->offsets[i];
        for (int side = 0; side < 2; side++) {
            const tlrs_strip_basis *strip = &set->strips[item->strip[side]];
            float *expanded = side == TLRS_SOURCES ? item->between : item->vectors;
            vectors[side] = batches->packed + 2 * batches->offsets[i + 1];
            batches->offsets[i + 1] += rank * strip->length;
            if (!strip->basis) continue;
            sides[side_count++] =
                (tlrs_tile_product){item->stations[side], rank,          strip->length,
                                    .a = strip->basis,    vectors[side], expanded};
            vectors[side] = expanded;
        }
        tiles[i] = (tlrs_tile_product){.rows = item->stations[TLRS_RECEIVERS],
                                       .columns = item->stations[TLRS_SOURCES],
                                       .inner = rank,
                                       .transposed_b = true,
                                       .subtract = subtract,
                                       .a = vectors[TLRS_RECEIVERS],
                                       .b = vectors[TLRS_SOURCES],
                                       .c = item->tile};
    }
    TLRS_TRY(tlrs_batches_exchange(batches, true, batches->packed, batches->count, decode_tile,
                                   &work, err));
    batches->algebra.multiply(&batches->algebra, sides, side_count);
    batches->algebra.multiply(&batches->algebra, tiles, batches->count);
    return TLRS_OK;
}

tlrs_status tlrs_batch_measure(tlrs_batches *batches, tlrs_error *err) {
    tlrs_tile_energy *tasks = batches->tasks;
    for (int64_t i = 0; i < batches->count; i++) {
        const tlrs_batch_item *item = &batches->items[i];
        tasks[i] = (tlrs_tile_energy){item->stations[0] * item->stations[1], item->tile,
                                      batches->device_spectra + 2 * i};
    }
    batches->algebra.energy(&batches->algebra, tasks, batches->count);
    tlrs_device_copy(batches->device, batches->spectra, batches->device_spectra,
                     2 * batches->count * (int64_t)sizeof(double));
    TLRS_TRY(tlrs_batches_wait(batches, err));
    for (int64_t i = 0; i < batches->count; i++) {
        batches->items[i].energy = batches->spectra[2 * i];
        batches->items[i].live = batches->spectra[2 * i + 1];
    }
    return TLRS_OK;
}

static const tlrs_strip_basis *basis_of(const tlrs_batches *batches, const tlrs_batch_item *item,
                                        tlrs_side side) {
    return &batches->bases.strips[item->strip[side]];
}

/* The product that takes one side of the matrix at hand into its basis, or out of it. */
static tlrs_tile_product change_basis(const tlrs_strip_basis *strip, tlrs_side side, bool into,
                                      const float *from, int64_t stations, int64_t other) {
    const float *factor = into ? strip->dual : strip->basis;
    const int64_t outer = into ? strip->length : stations, inner = into ? stations : strip->length;
    if (side == TLRS_RECEIVERS) return (tlrs_tile_product){outer, other, inner, .a = factor, from};
    return (tlrs_tile_product){other, outer, inner, .transposed_b = true, .a = from, factor};
}

static void enter_bases(tlrs_batches *batches, tlrs_side side) {
    tlrs_tile_product *tasks = batches->tasks, *task = tasks;
    for (tlrs_batch_item *item = batches->items; item < batches->items + batches->count; item++) {
        const tlrs_strip_basis *strip = basis_of(batches, item, side);
        if (!strip->basis) continue;
        const bool last = side == TLRS_SOURCES || !basis_of(batches, item, TLRS_SOURCES)->basis;
        *task =
            change_basis(strip, side, true, item->held, item->stations[side], item->length[!side]);
        item->held = (task++)->c = last ? item->core : item->between;
        item->length[side] = strip->length;
    }
    batches->algebra.multiply(&batches->algebra, tasks, task - tasks);
}

/* The sources' side goes first. The last product of each tile is subtracted from it. */
static void leave_bases(tlrs_batches *batches, tlrs_side side) {
    tlrs_tile_product *tasks = batches->tasks, *task = tasks;
    for (tlrs_batch_item *item = batches->items; item < batches->items + batches->count; item++) {
        const tlrs_strip_basis *strip = basis_of(batches, item, side);
        if (!strip->basis) continue;
        const bool both = basis_of(batches, item, !side)->basis != NULL,
                   second = both && side == TLRS_RECEIVERS;
        *task = change_basis(strip, side, false, second ? item->between : item->core,
                             item->stations[side],
                             second ? item->stations[TLRS_SOURCES] : item->length[!side]);
        task->subtract = second || !both;
        task->c = task->subtract ? item->tile : item->between;
        task++;
    }
    batches->algebra.multiply(&batches->algebra, tasks, task - tasks);
}

tlrs_status tlrs_batch_project(tlrs_batches *batches, tlrs_error *err) {
    enter_bases(batches, TLRS_RECEIVERS);
    enter_bases(batches, TLRS_SOURCES);
    leave_bases(batches, TLRS_SOURCES);
    leave_bases(batches, TLRS_RECEIVERS);
    TLRS_TRY(tlrs_batch_measure(batches, err));
    for (tlrs_batch_item *item = batches->items; item < batches->items + batches->count; item++)
        if (item->held == item->tile) item->energy = 0;
    return TLRS_OK;
}

/* Diagonalises the items' own Gram matrices, or else those of the strips that they stand for. */
static tlrs_status diagonalise(tlrs_batches *batches, bool of_strips, tlrs_error *err) {
    tlrs_tile_eigen *tasks = batches->tasks;
    for (int64_t i = 0; i < batches->count; i++) {
        const tlrs_batch_item *item = &batches->items[i];
        tasks[i] = (tlrs_tile_eigen){.order = item->length[TLRS_RECEIVERS],
                                     .most_rank = item->most_rank,
                                     .allowed = item->allowed,
                                     .overlap = item->overlap,
                                     .gram = of_strips ? tlrs_strip_gram(batches, item->index)
                                                       : item->gram,
                                     .spectrum = item->device_spectrum,
                                     .vectors = item->vectors};
    }
    batches->algebra.eigen(&batches->algebra, tasks, batches->count);
    tlrs_device_copy(batches->device, batches->spectra, batches->device_spectra,
                     batches->count * (TLRS_SPECTRUM_VALUES + batches->side) *
                         (int64_t)sizeof(double));
    TLRS_TRY(tlrs_batches_wait(batches, err));
    for (tlrs_batch_item *item = batches->items; item < batches->items + batches->count; item++) {
        const double *values = item->spectrum + TLRS_SPECTRUM_VALUES;
        double *rest = item->spectrum + TLRS_SPECTRUM_REST;
        item->rank = (int64_t)item->spectrum[TLRS_SPECTRUM_RANK];
        while (item->rank > 0 && (*rest + values[item->rank - 1] <= item->allowed ||
                                  values[item->rank - 1] <= TLRS_LEAST_ENERGY ||
                                  (!of_strips && item->rank > item->length[TLRS_SOURCES])))
            *rest += values[--item->rank];
    }
    return TLRS_OK;
}

tlrs_status tlrs_batch_factor(tlrs_batches *batches, tlrs_error *err) {
    tlrs_tile_gram *tasks = batches->tasks;
    for (int64_t i = 0; i < batches->count; i++) {
        const tlrs_batch_item *item = &batches->items[i];
        tasks[i] = (tlrs_tile_gram){.order = item->length[TLRS_RECEIVERS],
                                    .inner = item->length[TLRS_SOURCES],
                                    .a = item->held,
                                    .gram = item->gram};
    }
    batches->algebra.gram(&batches->algebra, tasks, batches->count);
    return diagonalise(batches, false, err);
}

/* U^H times the matrix at hand, which is the sources' vectors times the singular values. */
static tlrs_tile_product weighted_vectors(const tlrs_batch_item *item, float *to) {
    return (tlrs_tile_product){.rows = tlrs_max(item->rank, 0),
                               .columns = item->length[TLRS_SOURCES],
                               .inner = item->length[TLRS_RECEIVERS],
                               .adjoint_a = true,
                               .a = item->vectors,
                               .b = item->held,
                               .c = to};
}

tlrs_status tlrs_batch_fetch(tlrs_batches *batches, tlrs_piece_handler *handler, void *state,
                             tlrs_error *err) {
    tlrs_tile_product *products = batches->tasks;
    tlrs_tile_copy *copies = (tlrs_tile_copy *)(products + batches->count), *copy = copies;
    for (int64_t i = 0; i < batches->count; i++) {
        const tlrs_batch_item *item = &batches->items[i];
        const int64_t rank = tlrs_max(item->rank, 0), rows = item->length[TLRS_RECEIVERS],
                      columns = item->length[TLRS_SOURCES], terms = rank * (rows + columns);
        float *to = batches->packed + 2 * batches->offsets[i];
        *copy++ = (tlrs_tile_copy){rows, rank, rows, item->vectors, .gain = 1, .to = to};
        products[i] = weighted_vectors(item, to + 2 * rank * rows);
        if (item->wants_held)
            *copy++ =
                (tlrs_tile_copy){rows, columns, rows, item->held, .gain = 1, .to = to + 2 * terms};
        batches->offsets[i + 1] = batches->offsets[i] + terms + item->wants_held * rows * columns;
    }
    batches->algebra.copy(&batches->algebra, copies, copy - copies);
    batches->algebra.multiply(&batches->algebra, products, batches->count);
    return tlrs_batches_exchange(batches, false, batches->packed, batches->count, handler, state,
                                 err);
}

void tlrs_strips_clear(tlrs_batches *batches) {
    batches->device->ops->zero(
        batches->device, batches->strip_grams,
        (tlrs_strip_gram(batches, batches->strip_count) - batches->strip_grams) *
            (int64_t)sizeof(double));
}

/* The items' arrays rise in memory, so this keeps the batch's order within each strip. */
static int by_strip(const void *left, const void *right) {
    const tlrs_tile_gram *a = left, *b = right;
    return a->gram != b->gram ? (a->gram > b->gram) - (a->gram < b->gram)
                              : (a->a > b->a) - (a->a < b->a);
}

void tlrs_strips_add(tlrs_batches *batches) {
    tlrs_tile_product *products = batches->tasks;
    tlrs_tile_gram *grams = (tlrs_tile_gram *)(products + batches->count), *gram = grams;
    for (int64_t i = 0; i < batches->count; i++) {
        const tlrs_batch_item *item = &batches->items[i];
        products[i] = weighted_vectors(item, item->between);
        for (int side = 0; side < 2; side++, gram++) {
            *gram = (tlrs_tile_gram){.order = item->stations[side],
                                     .inner = item->stations[!side],
                                     .transposed = side == TLRS_SOURCES,
                                     .add = true,
                                     .a = item->tile,
                                     .gram = tlrs_strip_gram(batches, item->strip[side])};
            if (item->rank < 0) continue;
            gram->inner = item->rank;
            gram->a = side == TLRS_SOURCES ? item->between : item->vectors;
            if (side == TLRS_RECEIVERS)
                gram->weights = item->device_spectrum + TLRS_SPECTRUM_VALUES;
        }
    }
    qsort(grams, (size_t)(gram - grams), sizeof *grams, by_strip);
    batches->algebra.multiply(&batches->algebra, products, batches->count);
    batches->algebra.gram(&batches->algebra, grams, gram - grams);
}

tlrs_status tlrs_strips_factor(tlrs_batches *batches, const double *allowed,
                               tlrs_piece_handler *handler, void *state, tlrs_error *err) {
    for (int64_t done = 0; done < batches->strip_count; done += batches->count) {
        batches->count = tlrs_min(batches->capacity, batches->strip_count - done);
        for (int64_t i = 0; i < batches->count; i++) {
            tlrs_batch_item *item = &batches->items[i];
            item->index = done + i;
            item->most_rank = item->length[TLRS_RECEIVERS] =
                tlrs_strip_size(batches->tiling, item->index);
            item->length[TLRS_SOURCES] = 0;
            item->allowed = allowed ? allowed[item->index] : 0;
            item->overlap = 0;
            item->wants_held = false;
        }
        TLRS_TRY(diagonalise(batches, true, err));
        TLRS_TRY(tlrs_batch_fetch(batches, handler, state, err));
    }
    return TLRS_OK;
}

typedef struct {
    const tlrs_matrix *matrix;
    double energy;
} distance;

static tlrs_status add_distance(void *state, tlrs_batches *batches, tlrs_error *err) {
    distance *sum = state;
    if (sum->matrix) TLRS_TRY(tlrs_batch_expand(batches, sum->matrix, &batches->bases, true, err));
    TLRS_TRY(tlrs_batch_measure(batches, err));
    for (int64_t i = 0; i < batches->count; i++) sum->energy += batches->items[i].energy;
    return TLRS_OK;
}

tlrs_status tlrs_batches_distance(tlrs_batches *batches, const tlrs_matrix *matrix, double *energy,
                                  tlrs_error *err) {
    distance sum = {matrix, 0};
    if (matrix) TLRS_TRY(tlrs_batches_send_bases_of(batches, &batches->bases, matrix, err));
    TLRS_TRY(tlrs_batches_sweep(batches, batches->tile_count, add_distance, &sum, err));
    *energy = sum.energy;
    return TLRS_OK;
}
