/* A caller's matrix becomes a kernel of one slice, its rows the sources. */
#include "api/lowrank.h"

#include "compress/compress.h"
#include "core/parallel.h"
#include "io/checks.h"
#include "reorder/ordering.h"

#include <string.h>

enum { LONGEST_SIDE = 1 << 24, MOST_THREADS = 4096, TRANSPOSED_ROWS = 64 };
/* Real vectors need twice the values to be read as fast, which a large matrix can afford. */
enum { USUAL_TILE = 128, LARGE_SIDE = 4096 };

typedef struct {
    int64_t size[2], stride;
    const float *values;
    const double *xyz[2];
    double tolerance, tile, threads, real, device;
} request;

static tlrs_status check_request(request *asked, const tlrs_setting *settings, tlrs_error *err) {
    const tlrs_known_setting known[] = {{"tolerance", &asked->tolerance, 1e-12, 0.99, false},
                                        {"tile", &asked->tile, 1, TLRS_LARGEST_TILE, true},
                                        {"threads", &asked->threads, 1, MOST_THREADS, true},
                                        {"real", &asked->real, 0, 1, true},
                                        {"device", &asked->device, 0, TLRS_DEVICE_CUDA, true},
                                        {0}};
    TLRS_TRY(tlrs_settings_read(settings, known, err));
    const bool is_large = tlrs_min(asked->size[0], asked->size[1]) >= LARGE_SIDE;
    if (asked->tile == 0) asked->tile = asked->real != 0 && is_large ? 2 * USUAL_TILE : USUAL_TILE;
    for (int side = 0; side < 2; side++) {
        const int64_t size = asked->size[side];
        if (size < 1 || size > LONGEST_SIDE)
            return TLRS_FAIL(err, TLRS_EUSAGE, "a: cannot have %lld %s; give from 1 to %d",
                             (long long)size, side ? "columns" : "rows", LONGEST_SIDE);
        if (asked->xyz[side])
            TLRS_TRY(tlrs_check_finite(asked->xyz[side], 3 * size, "a",
                                       side ? "column_xyz" : "row_xyz", err));
    }
    return tlrs_columns_check("a", asked->values, asked->size[0], asked->size[1], asked->stride,
                              err);
}

static tlrs_status make_tiling(tlrs_pool *pool, const request *asked, int side, tlrs_tiling *tiling,
                               tlrs_error *err) {
    tlrs_stations stations = {.count = asked->size[side]};
    const double *xyz = asked->xyz[side];
    TLRS_ALLOC(pool, stations.xyz, 3 * stations.count, err);
    if (xyz) memcpy(stations.xyz, xyz, 3 * (size_t)stations.count * sizeof *xyz);
    return tlrs_tiling_make(pool, &stations, xyz ? TLRS_ORDER_HILBERT : TLRS_ORDER_NONE,
                            (int64_t)asked->tile, tiling, err);
}

static tlrs_status copy_by_rows(const request *asked, int parts, float *slice, tlrs_error *err) {
    const int64_t rows = asked->size[0], columns = asked->size[1];
#pragma omp parallel for
    for (int64_t first = 0; first < rows; first += TRANSPOSED_ROWS)
        for (int64_t column = 0; column < columns; column++)
            for (int64_t row = first; row < tlrs_min(rows, first + TRANSPOSED_ROWS); row++)
                for (int part = 0; part < parts; part++)
                    slice[2 * (row * columns + column) + part] =
                        asked->values[parts * (column * asked->stride + row) + part];
    const int64_t bad = tlrs_find_non_finite(slice, 2 * rows * columns);
    return bad < 0 ? TLRS_OK
                   : TLRS_FAIL(err, TLRS_EDATA, "a: column %lld has NaN or Inf; repair it",
                               (long long)(bad / 2 % columns));
}

static tlrs_status pack(tlrs_pool *scratch, const request *asked, const tlrs_matrix *compressed,
                        tlrs_device *device, tlrs_lowrank *matrix, tlrs_error *err) {
    const bool real = matrix->parts == 1;
    int64_t bin = real ? 0 : 1, first = 0, *position;
    tlrs_survey survey = {.sampling = {1, 4, 2},
                          .sources.count = asked->size[0],
                          .receivers.count = asked->size[1],
                          .bin_count = 1,
                          .bins = &bin};
    tlrs_kernel kernel;
    TLRS_ALLOC(scratch, survey.receiver_weight, asked->size[1], err);
    TLRS_TRY(tlrs_kernel_hold(scratch, "a", &survey, asked->tolerance, compressed, &kernel, err));
    TLRS_ALLOC(scratch, position, asked->size[0], err);
    TLRS_ALLOC(&matrix->pool, matrix->row_order, asked->size[0], err);
    for (int64_t i = 0; i < asked->size[0]; i++) {
        matrix->row_order[i] = compressed->tiling[TLRS_SOURCES].station[i];
        position[matrix->row_order[i]] = i;
    }
    const tlrs_pack_request whole = {.kernel = &kernel,
                                     .count = 1,
                                     .slices = &first,
                                     .trace = {position},
                                     .device_budget = INT64_MAX,
                                     .paired = real};
    matrix->loaded =
        (tlrs_loaded_kernel){.group = tlrs_lone_rank, .unit = tlrs_pack_unit(&kernel, false)};
    TLRS_TRY(tlrs_pack(&matrix->pool, device, &whole, &matrix->loaded.packed, err));
    TLRS_TRY(tlrs_pool_adopt(&matrix->pool, &matrix->workspace, err));
    return tlrs_device_check(device, &tlrs_lone_rank, err);
}

static double stored_bytes(const tlrs_factors *factors, int parts) {
    int64_t imaginary = 0;
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
        imaginary += factors->value_count[p] * tlrs_value_bytes(p) / 2;
    return (double)(tlrs_factors_bytes(factors) - (parts == 1 ? imaginary : 0));
}

static tlrs_status compress(tlrs_pool *scratch, const request *asked, tlrs_lowrank *matrix,
                            tlrs_error *err) {
    const tlrs_compression rule = {.tolerance = asked->tolerance,
                                   .precision = TLRS_ANY_PRECISION,
                                   .shared_bases = true,
                                   .seed = 1,
                                   .real = asked->real != 0};
    tlrs_tiling tiling[2];
    tlrs_matrix compressed;
    tlrs_c32 *slice;
    tlrs_device *device;
    matrix->threads = (int)asked->threads;
    matrix->parts = rule.real ? 1 : 2;
    TLRS_TRY(tlrs_threads_borrow(scratch, matrix->threads, err));
    TLRS_TRY(tlrs_lone_device_open(&matrix->pool, (tlrs_device_choice)asked->device, &device, err));
    matrix->gpu = tlrs_has_own_memory(device) ? tlrs_gpu_current() : -1;
    for (int side = 0; side < 2; side++)
        TLRS_TRY(make_tiling(scratch, asked, side, &tiling[side], err));
    TLRS_ALLOC(scratch, slice, asked->size[0] * asked->size[1], err);
    TLRS_TRY(copy_by_rows(asked, matrix->parts, (float *)slice, err));
    TLRS_TRY(tlrs_matrix_compress(scratch, tiling, &rule, slice, &compressed, err));
    matrix->error = compressed.factors.error;
    matrix->stored_bytes = stored_bytes(&compressed.factors, matrix->parts);
    if (matrix->error > asked->tolerance)
        return TLRS_FAIL(err, TLRS_ENUMERIC, "a: compresses only to %.1e; raise the tolerance",
                         matrix->error);
    return pack(scratch, asked, &compressed, device, matrix, err);
}

tlrs_status tlrs_lowrank_compress(int64_t rows, int64_t columns, const float *a, int64_t a_stride,
                                  const double *row_xyz, const double *column_xyz,
                                  const tlrs_setting *settings, tlrs_lowrank **matrix,
                                  tlrs_error *err) {
    request asked = {.size = {rows, columns},
                     .stride = a_stride,
                     .values = a,
                     .xyz = {row_xyz, column_xyz},
                     .tolerance = 1e-2,
                     .threads = tlrs_thread_count(),
                     .device = TLRS_DEVICE_CPU};
    tlrs_pool own = {0}, scratch = {0};
    tlrs_lowrank *made;
    tlrs_error unread;
    if (!err) err = &unread;
    if (!matrix) return TLRS_FAIL(err, TLRS_EUSAGE, "matrix: is NULL; give a place for the result");
    *matrix = NULL;
    TLRS_TRY(check_request(&asked, settings, err));
    TLRS_ALLOC(&own, made, 1, err);
    made->pool = own;
    atomic_init(&made->owners, 1);
    const tlrs_status status = tlrs_pool_finish(&scratch, compress(&scratch, &asked, made, err));
    if (status == TLRS_OK)
        *matrix = made;
    else
        tlrs_lowrank_free(made);
    return status;
}

void tlrs_lowrank_free(tlrs_lowrank *matrix) {
    if (!matrix || atomic_fetch_sub(&matrix->owners, 1) > 1) return;
    tlrs_pool own = matrix->pool; /* which holds the matrix itself */
    tlrs_pool_release(&own);
}

tlrs_status tlrs_lowrank_query(const tlrs_lowrank *matrix, const char *name, double *value,
                               tlrs_error *err) {
    tlrs_error unread;
    if (!err) err = &unread;
    if (!matrix || !name || !value)
        return TLRS_FAIL(err, TLRS_EUSAGE, "a query has a NULL argument; give all three");
    const tlrs_setting facts[] = {{"rows", (double)matrix->loaded.packed.trace_count[0]},
                                  {"columns", (double)matrix->loaded.packed.trace_count[1]},
                                  {"stored_bytes", matrix->stored_bytes},
                                  {"error", matrix->error},
                                  {"real", matrix->parts == 1},
                                  {"gpu", matrix->gpu},
                                  {0}};
    const tlrs_setting *fact = facts;
    while (fact->name && strcmp(fact->name, name) != 0) fact++;
    if (!fact->name)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: is not known of a matrix; see tlrseis.h", name);
    *value = fact->value;
    return TLRS_OK;
}
