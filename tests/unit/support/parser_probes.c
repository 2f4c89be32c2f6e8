#include "parser_probes.h"

#include "io/arrays/mat5_elements.h"
#include "io/arrays/numbered_names.h"
#include "io/arrays/variables.h"
#include "io/segy/segy.h"
#include "io/text/grid.h"
#include "io/text/number_list.h"
#include "io/text/table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#define DEMAND(condition)                                                                          \
    if (!(condition)) fprintf(stderr, "broken contract: %s\n", #condition), abort()

typedef struct {
    tlrs_pool pool;
    tlrs_error err;
    const char *path; /* of a file that holds the bytes */
    char *text;       /* the bytes, terminated */
    int64_t size;
} sample;

static tlrs_status probe_segy(sample *in) {
    const tlrs_segy_options options = {.allow_cut = in->size % 2};
    tlrs_plain_file *file;
    tlrs_segy_layout layout;
    tlrs_header_map map;
    double *samples;
    TLRS_TRY(tlrs_plain_file_open(&in->pool, in->path, &file, &in->err));
    TLRS_TRY(tlrs_header_map_parse(NULL, &map, &in->err));
    TLRS_TRY(tlrs_segy_detect(&(tlrs_context){0}, file, &options, &layout, &in->err));
    DEMAND(layout.trace_count > 0 && layout.sample_count > 0 && isfinite(layout.dt));
    DEMAND(layout.first_trace + layout.trace_count * layout.trace_bytes <= in->size);
    TLRS_ALLOC(&in->pool, samples, layout.sample_count, &in->err);
    for (int64_t trace = 0; trace < layout.trace_count; trace++) {
        const char *bytes = in->text + layout.first_trace + trace * layout.trace_bytes;
        tlrs_trace_header header;
        TLRS_TRY(tlrs_segy_header(&layout, &options, &map, bytes, trace, &header, &in->err));
        DEMAND(isfinite(header.source[0] + header.receiver[2] + header.start_time));
        tlrs_decode_numbers(layout.samples, bytes + layout.header_bytes, layout.sample_count,
                            samples);
    }
    return TLRS_OK;
}

static tlrs_status probe_table(sample *in) {
    tlrs_stations points;
    double *values;
    int64_t count;
    if (tlrs_column_read(&in->pool, in->path, &values, &count, &in->err) == TLRS_OK)
        DEMAND(count > 0 && count <= in->size && isfinite(values[count - 1]));
    TLRS_TRY(tlrs_points_read(&in->pool, in->path, &points, &in->err));
    DEMAND(points.count > 0 && points.count <= in->size);
    for (int64_t i = 0; i < 3 * points.count; i++) DEMAND(isfinite(points.xyz[i]));
    return TLRS_OK;
}

/* Reads each array whole, and then its last value alone, which must agree. */
static tlrs_status read_variables(sample *in, const tlrs_variables *file) {
    for (int64_t i = 0; i < file->names.count; i++) {
        tlrs_variable array;
        tlrs_span whole[TLRS_MOST_AXES], corner[TLRS_MOST_AXES];
        double *values, last[2];
        TLRS_TRY(tlrs_variable_open(&in->pool, file, file->names.items[i], TLRS_AMPLITUDE, &array,
                                    &in->err));
        for (int axis = 0; axis < array.rank; axis++) {
            whole[axis] = (tlrs_span){0, array.shape[axis]};
            corner[axis] = (tlrs_span){array.shape[axis] - 1, 1};
        }
        const int64_t count = tlrs_box_size(array.rank, whole), parts = 1 + array.is_complex;
        DEMAND(count >= 0 && count <= TLRS_MOST_INFLATION * in->size);
        if (count == 0) continue;
        TLRS_ALLOC(&in->pool, values, parts * count, &in->err);
        TLRS_TRY(array.read(&array, whole, false, values, &in->err));
        TLRS_TRY(array.read(&array, corner, false, last, &in->err));
        DEMAND(last[0] == values[parts * (count - 1)] || isnan(last[0]));
    }
    return TLRS_OK;
}

static tlrs_status probe_npy(sample *in) {
    tlrs_variables file = {.path = in->path};
    TLRS_TRY(tlrs_npy_variables(&in->pool, &file, &in->err));
    return read_variables(in, &file);
}

static tlrs_status probe_npz(sample *in) {
    tlrs_variables file = {.path = in->path};
    TLRS_TRY(tlrs_npz_variables(&in->pool, &file, &in->err));
    return read_variables(in, &file);
}

/* Our own checks, without matio: the elements tile the file, and a compressed one is intact just
 * when zlib unpacks it in one call. */
static tlrs_status probe_mat5(sample *in) {
    tlrs_plain_file *file;
    tlrs_mat5_element *elements;
    unsigned char *unpacked;
    int64_t count, end = 128;
    bool all_intact = true;
    TLRS_TRY(tlrs_plain_file_open(&in->pool, in->path, &file, &in->err));
    TLRS_TRY(tlrs_mat5_elements(&in->pool, file, &elements, &count, &in->err));
    for (int64_t i = 0; i < count; i++) {
        const tlrs_span body = elements[i].body;
        DEMAND(body.first == end + 8 && body.count > 0 && body.first + body.count <= in->size);
        end = body.first + body.count;
        if (!elements[i].compressed) continue;
        uLongf capacity = (uLongf)(TLRS_MOST_INFLATION * body.count);
        unpacked = malloc(capacity);
        DEMAND(unpacked);
        const bool intact = uncompress(unpacked, &capacity, (Bytef *)in->text + body.first,
                                       (uLong)body.count) == Z_OK;
        free(unpacked);
        DEMAND(tlrs_mat5_is_intact(file, elements[i]) == intact);
        all_intact = all_intact && intact;
    }
    DEMAND(end == in->size);
    return all_intact ? TLRS_OK : tlrs_mat5_refuse(in->path, &in->err);
}

/* The text as two kinds of list, header places, a grid, and two file names. */
static tlrs_status probe_options(sample *in) {
    tlrs_number_list list;
    tlrs_value_list values;
    tlrs_header_map map;
    tlrs_grid grid;
    int64_t order[2], lowest;
    const char *names[] = {"slice12.mat", in->text};
    if (tlrs_names_sort_by_number((tlrs_names){2, names}, false, order, &lowest, &in->err) ==
        TLRS_OK)
        DEMAND(order[0] + order[1] == 1 && (lowest == 11 || lowest == 12));
    if (tlrs_value_list_parse(&in->pool, "--values", in->text, &values, &in->err) == TLRS_OK)
        DEMAND(values.count > 0 && isfinite(values.items[0] + values.items[values.count - 1]));
    if (tlrs_number_list_parse(&in->pool, "--list", in->text, 50, &list, &in->err) == TLRS_OK) {
        for (int64_t i = 0; i < list.count; i++) DEMAND(list.items[i] >= 0 && list.items[i] < 50);
        return TLRS_OK;
    }
    if (tlrs_header_map_parse(in->text, &map, &in->err) == TLRS_OK) {
        for (int i = 0; i < TLRS_HEADER_FIELDS; i++)
            DEMAND(map.fields[i].position >= 0 &&
                   map.fields[i].position + map.fields[i].size <= 241);
        return TLRS_OK;
    }
    TLRS_TRY(tlrs_grid_parse(&in->pool, "--grid", in->text, &grid, &in->err));
    for (int axis = 0; axis < 3; axis++)
        DEMAND(grid.count[axis] > 0 && isfinite(grid.axis[axis][grid.count[axis] - 1]));
    return TLRS_OK;
}

bool probe_parser(const char *parser, const void *bytes, size_t size) {
    static const struct {
        const char *name;
        tlrs_status (*probe)(sample *);
    } probes[] = {{"segy", probe_segy}, {"table", probe_table}, {"npy", probe_npy},
                  {"npz", probe_npz},   {"mat5", probe_mat5},   {"options", probe_options},
                  {NULL, NULL}};
    size_t chosen = 0;
    while (probes[chosen].name && strcmp(probes[chosen].name, parser) != 0) chosen++;
    char path[64];
    const int file = memfd_create("sample", 0);
    sample in = {.path = path, .text = calloc(size + 1, 1), .size = (int64_t)size};
    DEMAND(probes[chosen].probe && in.text && write(file, bytes, size) == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    memcpy(in.text, bytes, size);
    const tlrs_status status = tlrs_pool_finish(&in.pool, probes[chosen].probe(&in));
    DEMAND(status == TLRS_OK || (status != TLRS_ENOMEM && status == in.err.status && *in.err.text));
    free(in.text);
    close(file);
    return status == TLRS_OK;
}
