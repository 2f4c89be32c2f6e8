/* The kernels of tlrs_folded_pass, a part of backend/cpu/kernels_body.h. Their
 * operands are [step][even, odd][GROUP]. */

/* tile[row][part] = the sum over k of table[row][k][part] operand[k][part]. */
INLINE void multiply_parts(int64_t steps, const float *table, int64_t pitch, const float *operand,
                           vec tile[TILE_ROWS][2][2]) {
    vec sums[TILE_ROWS][2][2] = {0};
    for (int64_t k = 0; k < steps; k++, table += 2)
        UNROLL for (int part = 0; part < 2; part++, operand += GROUP) {
            const vec left = load(operand), right = load(operand + LANES);
            UNROLL for (int row = 0; row < TILE_ROWS; row++) {
                sums[row][part][0] += table[row * pitch + part] * left;
                sums[row][part][1] += table[row * pitch + part] * right;
            }
        }
    memcpy(tile, sums, sizeof sums);
}

/* A group's row, of which only `count` signals exist. */
INLINE void load_row(const float *from, int64_t count, vec row[2]) {
    float padded[GROUP];
    if (count < GROUP) {
        memset(padded, 0, sizeof padded);
        from = memcpy(padded, from, (size_t)count * sizeof *from);
    } else {
        __builtin_prefetch(from + GROUP, 0, 2), __builtin_prefetch(from + GROUP + LANES, 0, 2);
    }
    row[0] = load(from), row[1] = load(from + LANES);
}

INLINE void store_row(float *to, int64_t count, vec left, vec right) {
    float padded[GROUP], *whole = count < GROUP ? padded : to;
    store(whole, left), store(whole + LANES, right);
    if (count < GROUP) memcpy(to, padded, (size_t)count * sizeof *to);
}

INLINE void expect_store(float *to) {
    __builtin_prefetch(to, 1), __builtin_prefetch(to + LANES, 1),
        __builtin_prefetch(to + GROUP - 1, 1);
}

static void folded_to_spectrum(const tlrs_folded_pass *pass, int64_t count, const float *time,
                               float *spectrum, float *scratch) {
    const int64_t lags = (pass->samples + 1) / 2, pitch = pass->signals;
    for (int64_t j = 0; j < lags; j++) {
        const int64_t late = pass->samples / 2 + j, early = lags - 1 - j;
        vec after[2], before[2] = {0};
        load_row(time + late * pitch, count, after);
        if (early < late) load_row(time + early * pitch, count, before);
        store_row(scratch + 2 * j * GROUP, GROUP, after[0] + before[0], after[1] + before[1]);
        store_row(scratch + (2 * j + 1) * GROUP, GROUP, after[0] - before[0], after[1] - before[1]);
    }
    for (int64_t first = 0; first < pass->bins; first += TILE_ROWS) {
        const int64_t rows = tlrs_min(TILE_ROWS, pass->bins - first);
        vec tile[TILE_ROWS][2][2];
        for (int64_t i = 2 * first; i < 2 * (first + rows); i++) expect_store(spectrum + i * pitch);
        multiply_parts(lags, pass->by_bin + first * 2 * pass->most_lags, 2 * pass->most_lags,
                       scratch, tile);
        for (int64_t row = 0; row < rows; row++)
            for (int part = 0; part < 2; part++) {
                const float *turn = pass->turns[first + row][part];
                store_row(spectrum + (2 * (first + row) + part) * pitch, count,
                          turn[0] * tile[row][0][0] + turn[1] * tile[row][1][0],
                          turn[0] * tile[row][0][1] + turn[1] * tile[row][1][1]);
            }
    }
}

static void folded_to_time(const tlrs_folded_pass *pass, int64_t count, const float *spectrum,
                           float *time, float *scratch) {
    const int64_t lags = (pass->samples + 1) / 2, pitch = pass->signals;
    for (int64_t bin = 0; bin < pass->bins; bin++) {
        vec real[2], imaginary[2];
        load_row(spectrum + 2 * bin * pitch, count, real);
        load_row(spectrum + (2 * bin + 1) * pitch, count, imaginary);
        for (int part = 0; part < 2; part++) {
            const float a = pass->turns[bin][0][part], b = pass->turns[bin][1][part];
            store_row(scratch + (2 * bin + part) * GROUP, GROUP, a * real[0] + b * imaginary[0],
                      a * real[1] + b * imaginary[1]);
        }
    }
    for (int64_t first = 0; first < lags; first += TILE_ROWS) {
        const int64_t rows = tlrs_min(TILE_ROWS, lags - first);
        float *late = time + (pass->samples / 2 + first) * pitch,
              *early = time + (lags - 1 - first) * pitch;
        vec tile[TILE_ROWS][2][2];
        for (int64_t row = 0; row < rows; row++)
            expect_store(late + row * pitch), expect_store(early - row * pitch);
        multiply_parts(pass->bins, pass->by_lag + first * 2 * pass->bins, 2 * pass->bins, scratch,
                       tile);
        for (int64_t row = 0; row < rows; row++) {
            const vec *even = tile[row][0], *odd = tile[row][1];
            store_row(late + row * pitch, count, even[0] + odd[0], even[1] + odd[1]);
            store_row(early - row * pitch, count, even[0] - odd[0], even[1] - odd[1]);
        }
    }
}
