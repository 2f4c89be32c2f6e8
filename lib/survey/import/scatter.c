/* Readings of one station never share a gather, so merging them repeats no trace. The search widens
 * the merging distance until it does. */
#include "survey/import/scatter.h"

#include "survey/import/station_set.h"

#include <math.h>
#include <stdlib.h>

enum { SAMPLED_TRACES = 1 << 16, ROWS = 0, COLUMNS = 1 };

/* A merge that shrinks the table so many times counts even if it finds no separate clusters. */
static const double DECISIVE_SAVING = 8;

typedef struct {
    const tlrs_trace_index *index;
    int64_t count, *cells, *merged_cells; /* These are of the first traces. */
    int64_t distinct;
} trace_sample;

typedef struct {
    int64_t counts[2];
    bool repeats, clustered;
} merge_result;

static tlrs_status keep_cell(void *state, int64_t trace, int64_t cell, tlrs_error *err) {
    (void)trace, (void)err;
    trace_sample *sample = state;
    if (sample->count < SAMPLED_TRACES) sample->cells[sample->count++] = cell;
    return TLRS_OK;
}

static int ascending(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static int64_t count_distinct(int64_t *values, int64_t count) {
    int64_t distinct = 0;
    qsort(values, (size_t)count, sizeof *values, ascending);
    for (int64_t i = 0; i < count; i++) distinct += i == 0 || values[i] != values[i - 1];
    return distinct;
}

static tlrs_status take_sample(tlrs_pool *scratch, trace_sample *sample, tlrs_error *err) {
    const int64_t rows = sample->index->rows.count;
    int64_t *place;
    TLRS_ALLOC(scratch, place, rows, err);
    TLRS_ALLOC(scratch, sample->cells, SAMPLED_TRACES, err);
    TLRS_ALLOC(scratch, sample->merged_cells, SAMPLED_TRACES, err);
    for (int64_t row = 0; row < rows; row++) place[row] = row;
    TLRS_TRY(tlrs_trace_index_visit(sample->index, &(tlrs_row_choice){place, {0, rows}, false},
                                    keep_cell, sample, err));
    sample->distinct = count_distinct(sample->cells, sample->count);
    return TLRS_OK;
}

static tlrs_status try_merge(tlrs_pool *scratch, const trace_sample *sample, double snap,
                             merge_result *result, tlrs_error *err) {
    tlrs_stations sides[] = {sample->index->rows, sample->index->columns};
    const int64_t columns = sides[COLUMNS].count;
    int64_t *numbers[2];
    result->clustered = true;
    for (int side = ROWS; side <= COLUMNS; side++) {
        const int64_t before = sides[side].count;
        double spacing = 0;
        TLRS_TRY(tlrs_stations_merge(scratch, &sides[side], snap, &numbers[side], err));
        if (sides[side].count < before)
            TLRS_TRY(tlrs_stations_spacing(&sides[side], &spacing, err));
        /* Thinning out a regular spread leaves a spacing of at most twice the distance. */
        result->clustered &= spacing == 0 || spacing > 2.1 * snap;
        result->counts[side] = sides[side].count;
    }
    for (int64_t i = 0; i < sample->count; i++)
        sample->merged_cells[i] = numbers[ROWS][sample->cells[i] / columns] * columns +
                                  numbers[COLUMNS][sample->cells[i] % columns];
    result->repeats = count_distinct(sample->merged_cells, sample->count) < sample->distinct;
    return TLRS_OK;
}

static tlrs_status search(tlrs_pool *scratch, const tlrs_trace_index *index, tlrs_scatter *scatter,
                          tlrs_error *err) {
    static const double round_numbers[] = {1, 1.5, 2, 3, 4, 5, 7};
    enum { A_DECADE = sizeof round_numbers / sizeof *round_numbers, DECADES = 5 };
    const int64_t cells = index->rows.count * index->columns.count;
    trace_sample sample = {.index = index};
    double spacings[2];
    bool found_clusters = false;
    TLRS_TRY(take_sample(scratch, &sample, err));
    TLRS_TRY(tlrs_stations_spacing(&index->rows, &spacings[ROWS], err));
    TLRS_TRY(tlrs_stations_spacing(&index->columns, &spacings[COLUMNS], err));
    const double finest = fmin(spacings[ROWS] > 0 ? spacings[ROWS] : INFINITY,
                               spacings[COLUMNS] > 0 ? spacings[COLUMNS] : INFINITY);
    for (int step = 0; step < DECADES * A_DECADE; step++) {
        const int decade = step / A_DECADE;
        const double snap = round_numbers[step % A_DECADE] * pow(10, decade) / 1000;
        tlrs_pool trial = {0};
        merge_result result;
        if (snap < finest / 8) continue;
        TLRS_TRY(tlrs_pool_finish(&trial, try_merge(&trial, &sample, snap, &result, err)));
        if (result.repeats) break;
        const int64_t left = result.counts[ROWS] * result.counts[COLUMNS];
        const bool decisive = !found_clusters && (double)cells >= DECISIVE_SAVING * (double)left;
        if (left >= scatter->rows * scatter->columns || !(result.clustered || decisive)) continue;
        *scatter = (tlrs_scatter){snap, result.counts[ROWS], result.counts[COLUMNS]};
        found_clusters |= result.clustered && 2 * cells >= 3 * left;
    }
    return TLRS_OK;
}

tlrs_status tlrs_scatter_find(const tlrs_trace_index *index, tlrs_scatter *scatter,
                              tlrs_error *err) {
    tlrs_pool scratch = {0};
    *scatter = (tlrs_scatter){0, index->rows.count, index->columns.count};
    if (index->unplaced || index->live_count >= scatter->rows * scatter->columns) return TLRS_OK;
    return tlrs_pool_finish(&scratch, search(&scratch, index, scatter, err));
}
