#include "mdc/slice_packing.h"

#include "core/parallel.h"

#include <math.h>
#include <string.h>

enum { STRIP_ALIGNMENT = 128 };

static bool has_unit_vectors(const tlrs_panel *tile, tlrs_side side) {
    return tile->kind == TLRS_PANEL_DENSE && side == TLRS_RECEIVERS;
}

/* Counts the strip's vectors and numbers their slots from *slots on. */
static void measure_strip(const tlrs_slice_packing *work, tlrs_side side, int64_t index,
                          int64_t *slots) {
    const tlrs_matrix *matrix = work->matrix;
    const tlrs_panel *panels = matrix->factors.panels,
                     *basis = &panels[tlrs_basis_panel(matrix->tiling, side, index)];
    tlrs_strip *strip = &work->strips[side][index];
    strip->stations = (int32_t)tlrs_tile_size(&matrix->tiling[side], index);
    strip->length = (int32_t)tlrs_matrix_core_length(matrix, side, index);
    strip->has_basis = (int16_t)(basis->kind != TLRS_PANEL_ABSENT);
    strip->paired = work->paired;
    strip->first_slot = (int32_t)*slots;
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        strip->basis[p] = basis->count[p];
        for (int64_t across = 0; across < matrix->tiling[!side].tile_count; across++) {
            const int64_t panel = tlrs_strip_panel(matrix->tiling, side, index, across);
            if (has_unit_vectors(&panels[panel], side)) continue;
            work->slot[panel][side][p] = (int32_t)*slots;
            strip->stack[p] += panels[panel].count[p];
            *slots += panels[panel].count[p];
        }
    }
    for (int64_t across = 0; across < matrix->tiling[!side].tile_count; across++) {
        const int64_t panel = tlrs_strip_panel(matrix->tiling, side, index, across);
        if (!has_unit_vectors(&panels[panel], side)) continue;
        strip->dense_tiles++;
        for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
            work->slot[panel][side][p] = (int32_t)*slots;
            *slots += panels[panel].count[p];
        }
    }
}

tlrs_status tlrs_slice_lay_out(tlrs_pool *scratch, tlrs_slice_packing *work,
                               tlrs_packed_slice *slice, tlrs_error *err) {
    TLRS_ALLOC(scratch, work->slot, work->matrix->factors.panel_count, err);
    const tlrs_tiling *tiling = work->matrix->tiling;
    int64_t links = 0, slots = 0;
    for (int side = 0; side < 2; side++) {
        slots = 0;
        for (int64_t i = 0; i < tiling[side].tile_count; i++) {
            const int64_t before = slots;
            measure_strip(work, side, i, &slots);
            work->strips[side][i].first_link = (int32_t)links;
            links += tlrs_vector_total(work->strips[side][i].basis) + slots - before;
        }
    }
    if (links > INT32_MAX)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "a slice has over 2^31 vectors; compress it with a larger {tile}");
    slice->slots = (int32_t)slots;
    slice->bytes = tlrs_round_up(links * (int64_t)sizeof(tlrs_link), STRIP_ALIGNMENT);
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < tiling[side].tile_count; i++) {
            work->strips[side][i].values = slice->bytes;
            slice->bytes +=
                tlrs_round_up(tlrs_strip_bytes(&work->strips[side][i]), STRIP_ALIGNMENT);
        }
    return TLRS_OK;
}

/* The power of two that brings an fp32 vector to the peak of the others. */
static float peak_gain(const tlrs_vectors *vectors, int precision, int64_t k) {
    if (vectors->length == 0) return TLRS_UNIT_PEAK;
    if (precision != TLRS_FP32) return 1;
    const float *parts = (const float *)vectors->values + 2 * k * vectors->length;
    float peak = 0;
    for (int64_t i = 0; i < 2 * vectors->length; i++)
        peak = fabsf(parts[i]) > peak ? fabsf(parts[i]) : peak;
    return peak > 1e-15F ? ldexpf(TLRS_UNIT_PEAK, -ilogbf(peak)) : 1;
}

/* Copies one side of a panel in one precision. `other` is its other side, or NULL for a basis. */
static char *pack_vectors(const tlrs_vectors *vectors, const tlrs_vectors *other, int precision,
                          bool paired, int32_t first_target, tlrs_link *links, char *out) {
    const int64_t bytes = vectors->length * tlrs_value_bytes(precision),
                  part = tlrs_value_bytes(precision) / 2;
    const int32_t length = tlrs_stored_length(paired, (int32_t)vectors->length);
    const int64_t pitch = tlrs_padded(length) * tlrs_value_bytes(precision);
    for (int64_t k = 0; k < vectors->count; k++, out += pitch) {
        const float own = peak_gain(vectors, precision, k);
        links[k] =
            (tlrs_link){first_target + (int32_t)k,
                        vectors->scales[k] / own / (other ? peak_gain(other, precision, k) : 1)};
        const char *from = (const char *)vectors->values + k * bytes;
        if (!paired) memcpy(out, from, (size_t)bytes);
        for (int64_t i = 0; paired && i < vectors->length; i++)
            memcpy(out + i * part, from + 2 * i * part, (size_t)part);
        for (int64_t i = 0; precision == TLRS_FP32 && i < 2L * length; i++)
            ((float *)out)[i] *= own;
    }
    return out;
}

static tlrs_status pack_strip(void *state, int64_t basis_panel, int thread, tlrs_error *err) {
    (void)thread, (void)err;
    const tlrs_slice_packing *work = state;
    const tlrs_matrix *matrix = work->matrix;
    const tlrs_side side =
        basis_panel < matrix->tiling[TLRS_SOURCES].tile_count ? TLRS_SOURCES : TLRS_RECEIVERS;
    const int64_t index = basis_panel - tlrs_basis_panel(matrix->tiling, side, 0);
    const tlrs_strip *strip = &work->strips[side][index];
    tlrs_link *links = (tlrs_link *)work->data + strip->first_link;
    char *out = work->data + strip->values;
    for (int32_t p = 0, done = 0; p < TLRS_PRECISION_COUNT; done += strip->basis[p++]) {
        const tlrs_vectors vectors = tlrs_matrix_vectors(matrix, basis_panel, side, p);
        out = pack_vectors(&vectors, NULL, p, work->paired, done, links + done, out);
    }
    links += tlrs_vector_total(strip->basis);
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
        for (int64_t across = 0; across < matrix->tiling[!side].tile_count; across++) {
            const int64_t panel = tlrs_strip_panel(matrix->tiling, side, index, across);
            if (matrix->factors.panels[panel].count[p] == 0) continue;
            const tlrs_vectors mine = tlrs_matrix_vectors(matrix, panel, side, p),
                               other = tlrs_matrix_vectors(matrix, panel, !side, p);
            out = pack_vectors(&mine, &other, p, work->paired, work->slot[panel][!side][p],
                               links + (work->slot[panel][side][p] - strip->first_slot), out);
        }
    return TLRS_OK;
}

tlrs_status tlrs_slice_fill(tlrs_slice_packing *work, tlrs_error *err) {
    return tlrs_parallel_for(tlrs_tile_panel(work->matrix->tiling, 0, 0), pack_strip, work, err);
}
