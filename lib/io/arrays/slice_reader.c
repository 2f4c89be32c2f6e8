#include "core/outliers.h"
#include "io/arrays/slice_catalogue.h"
#include "io/checks.h"

#include <complex.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    STRIP_VALUES = 1 << 20, /* read at a time when values must be put in another order */
    PAGE_VALUES = 512,      /* a shorter gap in a row is read rather than skipped */
    CACHE_SHARE = 16        /* of the free memory, for slices that are stored interleaved */
};

struct tlrs_slice_reader {
    tlrs_survey survey;
    tlrs_slice_place *places;
    tlrs_convention convention;
    int64_t cache_limit; /* slices */
    /* One file and one array are open at a time, so that there may be thousands. */
    tlrs_pool file_pool, array_pool;
    tlrs_variables *file;
    const tlrs_slice_array *array;
    tlrs_complex_array stored;
    tlrs_c32 *cache;
    tlrs_span cached; /* the positions in the array that `cache` holds */
};

/* Stored values, addressed from the first source and receiver that were asked for. */
typedef struct {
    const tlrs_c32 *values;
    int64_t source_stride, receiver_stride;
} view;

typedef struct {
    int64_t receiver; /* as stored */
    int64_t column;
} pick;

static void close_array(tlrs_slice_reader *reader) {
    tlrs_pool_release(&reader->array_pool);
    reader->array = NULL;
    reader->cache = NULL;
    reader->cached.count = 0;
}

static void close_file(void *object) {
    tlrs_slice_reader *reader = object;
    close_array(reader);
    tlrs_pool_release(&reader->file_pool);
    reader->file = NULL;
}

static tlrs_status open_array(tlrs_slice_reader *reader, const tlrs_slice_array *array,
                              tlrs_error *err) {
    if (reader->array == array) return TLRS_OK;
    close_array(reader);
    if (!reader->file || reader->file->path != array->path || !reader->file->h5) {
        tlrs_variables *file;
        close_file(reader);
        TLRS_TRY(tlrs_variables_open(&reader->file_pool, array->path, &file, err));
        reader->file = file;
    }
    TLRS_TRY(tlrs_complex_array_open(&reader->array_pool, reader->file, array->dataset,
                                     array->imaginary, &reader->stored, err));
    const int64_t *shape = reader->stored.shape;
    if (shape[array->source_axis] != reader->survey.sources.count ||
        shape[array->receiver_axis] != reader->survey.receivers.count ||
        (array->frequency_axis >= 0 && shape[array->frequency_axis] != array->slice_count))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: changed while it was being read; run again",
                         array->path);
    reader->array = array;
    return TLRS_OK;
}

tlrs_status tlrs_slice_reader_open_as(tlrs_pool *pool, const tlrs_context *context,
                                      tlrs_names inputs, const tlrs_slice_dialect *dialect,
                                      tlrs_slice_reader **opened, tlrs_error *err) {
    tlrs_slice_reader *reader;
    TLRS_ALLOC(pool, reader, 1, err);
    *opened = reader;
    tlrs_survey *survey = &reader->survey;
    TLRS_TRY(tlrs_slice_catalogue(pool, context, inputs, dialect, survey, &reader->places, err));
    tlrs_survey_warn_of_outliers(context, inputs.items[0], survey);
    reader->convention = dialect->convention;
    reader->cache_limit = tlrs_context_free_memory(context) / CACHE_SHARE /
                          (survey->sources.count * survey->receivers.count) /
                          (int64_t)sizeof(tlrs_c32);
    return tlrs_pool_defer(pool, close_file, reader, err);
}

tlrs_status tlrs_slice_reader_open(tlrs_pool *pool, const tlrs_context *context, tlrs_names inputs,
                                   tlrs_slice_reader **reader, tlrs_error *err) {
    return tlrs_slice_reader_open_as(pool, context, inputs, &(tlrs_slice_dialect){0}, reader, err);
}

const tlrs_survey *tlrs_slice_reader_survey(const tlrs_slice_reader *reader) {
    return &reader->survey;
}

const char *tlrs_slice_reader_path(const tlrs_slice_reader *reader, int64_t index) {
    return reader->places[index].array->path;
}

static void make_box(const tlrs_slice_array *array, tlrs_span positions, tlrs_span sources,
                     tlrs_span receivers, tlrs_span box[3]) {
    box[2] = (tlrs_span){0, 1};
    if (array->frequency_axis >= 0) box[array->frequency_axis] = positions;
    box[array->source_axis] = sources;
    box[array->receiver_axis] = receivers;
}

/* Where `box` lies in values that were read as the larger box `held`. */
static view view_within(const tlrs_slice_array *array, const tlrs_c32 *values,
                        const tlrs_span held[3], const tlrs_span box[3]) {
    const int64_t strides[] = {held[1].count * held[2].count, held[2].count, 1};
    for (int axis = 0; axis < 3; axis++)
        values += (box[axis].first - held[axis].first) * strides[axis];
    return (view){values, strides[array->source_axis], strides[array->receiver_axis]};
}

static int64_t cache_length(const tlrs_slice_reader *reader) {
    const tlrs_slice_array *array = reader->array;
    return tlrs_min(tlrs_min(array->slices_per_chunk, array->slice_count), reader->cache_limit);
}

static tlrs_status view_cached(tlrs_slice_reader *reader, const tlrs_span box[3], view *seen,
                               tlrs_error *err) {
    const tlrs_slice_array *array = reader->array;
    const tlrs_span sources = {0, reader->survey.sources.count};
    const tlrs_span receivers = {0, reader->survey.receivers.count};
    const int64_t length = cache_length(reader);
    const int64_t first = box[array->frequency_axis].first / length * length;
    const tlrs_span positions = {first, tlrs_min(length, array->slice_count - first)};
    tlrs_span held[3];
    make_box(array, positions, sources, receivers, held);
    if (!reader->cache)
        TLRS_ALLOC(&reader->array_pool, reader->cache, length * sources.count * receivers.count,
                   err);
    if (reader->cached.count == 0 || reader->cached.first != first) {
        reader->cached.count = 0;
        TLRS_TRY(tlrs_complex_array_read(&reader->stored, held, reader->cache, err));
        reader->cached = positions;
    }
    *seen = view_within(array, reader->cache, held, box);
    return TLRS_OK;
}

/* The wanted receivers of one slice, on their way to out[source][count]. */
typedef struct {
    int64_t position;
    pick *picks; /* sorted by receiver */
    int64_t count;
    const int64_t *sources; /* NULL for all of them */
    int64_t source_count;
    int64_t *rows; /* of `out`, for each stored source; -1 where it is not wanted */
    tlrs_c32 *out;
} request;

static tlrs_status copy_strip(tlrs_slice_reader *reader, const request *wanted, tlrs_span sources,
                              tlrs_span run, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const pick *picks = wanted->picks + run.first;
    const tlrs_span receivers = {picks->receiver,
                                 picks[run.count - 1].receiver + 1 - picks->receiver};
    tlrs_span box[3];
    view seen;
    make_box(reader->array, (tlrs_span){wanted->position, 1}, sources, receivers, box);
    if (cache_length(reader) > 1) {
        TLRS_TRY(view_cached(reader, box, &seen, err));
    } else {
        tlrs_c32 *strip;
        TLRS_ALLOC(scratch, strip, sources.count * receivers.count, err);
        TLRS_TRY(tlrs_complex_array_read(&reader->stored, box, strip, err));
        seen = view_within(reader->array, strip, box, box);
    }
#pragma omp parallel for if (sources.count * run.count > 1 << 16)
    for (int64_t s = 0; s < sources.count; s++) {
        if (wanted->rows[sources.first + s] < 0) continue;
        const tlrs_c32 *from = seen.values + s * seen.source_stride;
        tlrs_c32 *to = wanted->out + wanted->rows[sources.first + s] * wanted->count;
        for (int64_t i = 0; i < run.count; i++)
            to[picks[i].column] =
                from[(picks[i].receiver - receivers.first) * seen.receiver_stride];
    }
    return TLRS_OK;
}

static int64_t strip_length(int64_t width, int64_t chunk) {
    return tlrs_max(STRIP_VALUES / width / chunk, 1) * chunk;
}

/* Reads runs of nearby receivers, in strips across whichever axis is stored slower. */
static tlrs_status copy_picks(tlrs_slice_reader *reader, const request *wanted, tlrs_error *err) {
    const tlrs_slice_array *array = reader->array;
    const pick *picks = wanted->picks;
    const int64_t sources = reader->survey.sources.count, *chunk = reader->stored.chunk;
    const bool by_source = array->source_axis < array->receiver_axis;
    const int64_t widest_gap = tlrs_max(chunk[array->receiver_axis], by_source ? PAGE_VALUES : 1);
    const int64_t widest_run =
        by_source ? INT64_MAX : strip_length(sources, chunk[array->receiver_axis]);
    for (int64_t first = 0, end = 1; first < wanted->count; first = end++) {
        while (end < wanted->count && picks[end].receiver - picks[end - 1].receiver <= widest_gap &&
               picks[end].receiver - picks[first].receiver < widest_run)
            end++;
        const int64_t width = picks[end - 1].receiver + 1 - picks[first].receiver;
        const int64_t step = by_source ? strip_length(width, chunk[array->source_axis]) : sources;
        for (int64_t s = 0; s < sources; s += step) {
            tlrs_span strip = {s, tlrs_min(step, sources - s)};
            while (strip.count && wanted->rows[strip.first] < 0) strip.first++, strip.count--;
            while (strip.count && wanted->rows[strip.first + strip.count - 1] < 0) strip.count--;
            if (strip.count)
                TLRS_TRY(copy_strip(reader, wanted, strip, (tlrs_span){first, end - first}, err));
        }
    }
    return TLRS_OK;
}

static int by_receiver(const void *left, const void *right) {
    const pick *a = left, *b = right;
    return (a->receiver > b->receiver) - (a->receiver < b->receiver);
}

/* `receivers` is NULL for all of them. */
static tlrs_status read_rearranged(tlrs_slice_reader *reader, const int64_t *receivers,
                                   request wanted, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_survey_map *map = &reader->array->map;
    TLRS_ALLOC(scratch, wanted.rows, reader->survey.sources.count, err);
    TLRS_ALLOC(scratch, wanted.picks, wanted.count, err);
    for (int64_t s = 0; s < reader->survey.sources.count; s++) wanted.rows[s] = -1;
    for (int64_t i = 0; i < wanted.source_count; i++) {
        const int64_t s = wanted.sources ? wanted.sources[i] : i;
        wanted.rows[map->sources ? map->sources[s] : s] = i;
    }
    for (int64_t i = 0; i < wanted.count; i++) {
        const int64_t r = receivers ? receivers[i] : i;
        if (r < 0 || r >= reader->survey.receivers.count)
            return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has no receiver %" PRId64 "; count them from 0",
                             reader->array->path, r);
        wanted.picks[i] = (pick){map->receivers ? map->receivers[r] : r, i};
    }
    qsort(wanted.picks, (size_t)wanted.count, sizeof *wanted.picks, by_receiver);
    return copy_picks(reader, &wanted, err);
}

/* PyLops transforms [nt - 1 zeros, trace] and divides by the root of its length. */
static void undo_pylops(const tlrs_sampling *sampling, int64_t bin, tlrs_c32 *values,
                        int64_t count) {
    const double length = (double)sampling->nfft;
    const double turns = (double)(bin * (sampling->nt - 1) % sampling->nfft) / length;
    const tlrs_c32 factor = (tlrs_c32)(sqrt(length) * cexp(2 * M_PI * I * turns));
#pragma omp parallel for if (count > 1 << 16)
    for (int64_t i = 0; i < count; i++) values[i] *= factor;
}

/* Whether the open array stores each slice as it is wanted. */
static bool is_in_order(const tlrs_slice_reader *reader) {
    const tlrs_slice_array *array = reader->array;
    return array->source_axis < array->receiver_axis && !array->map.sources &&
           !array->map.receivers && cache_length(reader) <= 1;
}

/* Either list may be NULL, for all of its stations. An array that is in order may also give only a
 * run of its sources. */
static tlrs_status read_part(tlrs_slice_reader *reader, int64_t index, const int64_t *sources,
                             tlrs_span run, const int64_t *receivers, int64_t count,
                             tlrs_c32 *columns, tlrs_error *err) {
    const tlrs_survey *survey = &reader->survey;
    const tlrs_slice_place *place = &reader->places[index];
    const tlrs_slice_array *array = place->array;
    const int64_t size = run.count * count;
    TLRS_TRY(open_array(reader, array, err));
    if (!sources && !receivers && is_in_order(reader)) {
        tlrs_span box[3];
        make_box(array, (tlrs_span){place->position, 1}, run, (tlrs_span){0, count}, box);
        TLRS_TRY(tlrs_complex_array_read(&reader->stored, box, columns, err));
    } else {
        const request wanted = {.position = place->position,
                                .count = count,
                                .sources = sources,
                                .source_count = run.count,
                                .out = columns};
        TLRS_TRY(read_rearranged(reader, receivers, wanted, err));
    }
    if (reader->convention == TLRS_CONVENTION_PYLOPS)
        undo_pylops(&survey->sampling, place->bin, columns, size);
    const int64_t faulty = tlrs_find_non_finite((const float *)columns, 2 * size);
    if (faulty < 0) return TLRS_OK;
    const int64_t row = faulty / 2 / count, column = faulty / 2 % count;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: the slice at %g Hz has a missing value, NaN, Inf or a value above 3e38 "
                     "at source %" PRId64 ", receiver %" PRId64 "; repair or zero that trace",
                     array->path, tlrs_bin_frequency(&survey->sampling, place->bin),
                     sources ? sources[row] : run.first + row,
                     receivers ? receivers[column] : column);
}

tlrs_status tlrs_slice_reader_read_columns(tlrs_slice_reader *reader, int64_t index,
                                           const int64_t *receivers, int64_t count,
                                           tlrs_c32 *columns, tlrs_error *err) {
    return read_part(reader, index, NULL, (tlrs_span){0, reader->survey.sources.count}, receivers,
                     count, columns, err);
}

tlrs_status tlrs_slice_reader_read_rows(tlrs_slice_reader *reader, int64_t index,
                                        const int64_t *sources, int64_t count, tlrs_c32 *rows,
                                        tlrs_error *err) {
    return read_part(reader, index, sources, (tlrs_span){0, count}, NULL,
                     reader->survey.receivers.count, rows, err);
}

bool tlrs_slice_reader_has_runs(tlrs_slice_reader *reader, int64_t index) {
    const tlrs_slice_array *array = reader->places[index].array;
    return open_array(reader, array, &(tlrs_error){0}) == TLRS_OK && is_in_order(reader) &&
           reader->stored.chunk[array->source_axis] == 1;
}

tlrs_status tlrs_slice_reader_read_run(tlrs_slice_reader *reader, int64_t index, tlrs_span sources,
                                       tlrs_c32 *rows, tlrs_error *err) {
    return read_part(reader, index, NULL, sources, NULL, reader->survey.receivers.count, rows, err);
}

tlrs_status tlrs_slice_reader_read(tlrs_slice_reader *reader, int64_t index, tlrs_c32 *slice,
                                   tlrs_error *err) {
    return tlrs_slice_reader_read_columns(reader, index, NULL, reader->survey.receivers.count,
                                          slice, err);
}
