#include "control/sampler.h"

#include <string.h>

/* The residuals of one pass stay in the CPU's cache, or fill a GPU. */
enum { CPU_PASS_VALUES = 1 << 20, GPU_PASS_VALUES = 1 << 25 };

tlrs_status tlrs_sampler_make(tlrs_pool *pool, tlrs_sampler *sampler, tlrs_error *err) {
    const tlrs_lapack *lapack = sampler->lapack;
    const int64_t order = sampler->parameters + 1,
                  values = tlrs_has_own_memory(lapack->device) ? GPU_PASS_VALUES : CPU_PASS_VALUES,
                  rows =
                      tlrs_min(sampler->count, tlrs_min(values / order, TLRS_MOST_SAMPLED_AT_ONCE));
    TLRS_STAGING_ALLOC(pool, lapack->device, sampler->indices[0], rows, err);
    TLRS_DEVICE_ALLOC(pool, lapack->device, sampler->indices[1], rows, err);
    TLRS_ALLOC(pool, sampler->moved, sampler->parameters, err);
    TLRS_TRY(tlrs_doubles_make(pool, lapack, rows, order, &sampler->values, err));
    return tlrs_doubles_make(pool, lapack, order, TLRS_SAMPLE_GROUPS * order, &sampler->grams, err);
}

static tlrs_span draw_block(const tlrs_sampler *sampler, int64_t stretch) {
    const __int128 all = tlrs_sampler_all_blocks(sampler);
    const int64_t first = (int64_t)(all * stretch / sampler->blocks),
                  choices = (int64_t)(all * (stretch + 1) / sampler->blocks) - first,
                  block = first + (int64_t)(tlrs_random_bits(sampler->seed, (uint64_t)stretch) %
                                            (uint64_t)choices),
                  start = block * sampler->block_length;
    return (tlrs_span){start, tlrs_min(sampler->block_length, sampler->count - start)};
}

/* Adds the `rows` residuals that the host has listed to a Gram matrix. */
static tlrs_status add_pass(tlrs_sampler *sampler, int64_t rows, const double *x, const double *h,
                            tlrs_doubles gram, tlrs_error *err) {
    const tlrs_lapack *lapack = sampler->lapack;
    const tlrs_doubles values =
        tlrs_doubles_columns(tlrs_doubles_rows(sampler->values, 0, rows), 0, gram.rows);
    tlrs_device_copy(lapack->device, sampler->indices[1], sampler->indices[0],
                     rows * (int64_t)sizeof(int64_t));
    TLRS_TRY(tlrs_lapack_check(lapack, err));
    for (int64_t k = 0; k < values.columns; k++) {
        const tlrs_fit_sample sample = {rows, sampler->indices[1], k == 0, lapack->stream};
        memcpy(sampler->moved, x, (size_t)sampler->parameters * sizeof *x);
        if (h && k > 0) sampler->moved[k - 1] += h[k - 1];
        const int answer = sampler->function(sampler->state, sampler->moved, &sample,
                                             values.at + k * values.pitch);
        if (answer != 0)
            return TLRS_FAIL(err, TLRS_ESTOPPED, "residual: gave %d, which stops the fit", answer);
    }
    if (h)
        lapack->update(lapack, &(tlrs_update){tlrs_doubles_columns(values, 1, values.columns - 1),
                                              {.at = values.at},
                                              -1,
                                              .beta = 1});
    lapack->multiply(lapack, &(tlrs_gemm){gram, values, values, 1, 1, .transpose_a = true});
    sampler->size += rows;
    sampler->evaluated += (double)(rows * values.columns);
    return TLRS_OK;
}

tlrs_status tlrs_sampler_grams(tlrs_sampler *sampler, const double *x, const double *h,
                               double *grams, tlrs_error *err) {
    const tlrs_lapack *lapack = sampler->lapack;
    const int64_t order = h ? sampler->parameters + 1 : 1;
    const tlrs_doubles all = {sampler->grams.at, order, TLRS_SAMPLE_GROUPS * order,
                              sampler->grams.pitch};
    lapack->update(lapack, &(tlrs_update){.to = all});
    sampler->size = 0;
    for (int64_t group = 0; group < TLRS_SAMPLE_GROUPS; group++) {
        const tlrs_doubles gram = tlrs_doubles_columns(all, group * order, order);
        int64_t rows = 0;
        for (int64_t stretch = group; stretch < sampler->blocks; stretch += TLRS_SAMPLE_GROUPS) {
            const tlrs_span block = draw_block(sampler, stretch);
            for (int64_t i = block.first; i < block.first + block.count; i++) {
                sampler->indices[0][rows++] = i;
                if (rows < sampler->values.rows) continue;
                TLRS_TRY(add_pass(sampler, rows, x, h, gram, err));
                rows = 0;
            }
        }
        if (rows > 0) TLRS_TRY(add_pass(sampler, rows, x, h, gram, err));
    }
    tlrs_doubles_transfer(lapack, (tlrs_doubles){grams, order, all.columns, order}, all);
    return tlrs_lapack_check(lapack, err);
}
