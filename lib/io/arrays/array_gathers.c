#include "io/arrays/array_gathers.h"

#include "io/arrays/memory_file.h"
#include "io/arrays/slice_catalogue.h"
#include "io/checks.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { GATHER, TRACE, TIME };
enum { DEFAULT_CACHE_BYTES = 1 << 28 };

static const char *find_first(const tlrs_variables *file, const char *const *names) {
    const char *found = NULL;
    while (!found && *names) found = tlrs_variables_find(file, *names++);
    return found;
}

/* The only array, the one called data, or else the only one with three axes. */
static tlrs_status choose_samples(const tlrs_variables *file, const char **chosen,
                                  tlrs_error *err) {
    *chosen = file->names.count == 1 ? file->names.items[0] : tlrs_variables_find(file, "data");
    if (*chosen) return TLRS_OK;
    tlrs_error failure = {0};
    for (int64_t i = 0; i < file->names.count; i++) {
        TLRS_SCRATCH(scratch);
        const char *name = file->names.items[i];
        tlrs_variable variable;
        if (tlrs_variable_open(scratch, file, name, TLRS_AMPLITUDE, &variable, &failure) ||
            variable.rank != 3)
            continue;
        if (*chosen)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: both %s and %s could be the traces; pick one, as in FILE:/%s",
                             file->path, *chosen, name, name);
        *chosen = name;
    }
    if (*chosen) return TLRS_OK;
    if (failure.status) return TLRS_FAIL(err, TLRS_EDATA, "%s", failure.text);
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: has no array of three axes; name the traces, as in FILE:/name",
                     file->path);
}

static tlrs_status open_samples(tlrs_pool *pool, const char *text, tlrs_array_gathers *self,
                                tlrs_error *err) {
    const tlrs_variable *samples = &self->samples;
    tlrs_input_name name;
    TLRS_TRY(tlrs_input_name_parse(pool, text, &name, err));
    TLRS_TRY(tlrs_variables_open(pool, name.path, &self->file, err));
    if (!name.dataset) TLRS_TRY(choose_samples(self->file, &name.dataset, err));
    TLRS_TRY(
        tlrs_variable_open(pool, self->file, name.dataset, TLRS_AMPLITUDE, &self->samples, err));
    if (samples->is_complex)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s is complex, not traces in time; give frequency slices to "
                         "tlr-compress",
                         samples->path, samples->name);
    const bool empty = samples->rank < 1 || samples->shape[0] < 1 ||
                       samples->shape[samples->rank / 2] < 1 ||
                       samples->shape[samples->rank - 1] < 1;
    if (empty || samples->rank > 3)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: %s has shape %s; give [source, receiver, time]",
                         samples->path, samples->name,
                         tlrs_shape_format(samples->rank, samples->shape).text);
    return TLRS_OK;
}

static tlrs_status find_stations(tlrs_pool *pool, const tlrs_array_layout *layout,
                                 const tlrs_variables *geometry, int role, tlrs_array_gathers *self,
                                 tlrs_error *err) {
    /* PyLops's examples keep one gather's virtual source as vs. */
    static const char *const names[][6] = {{"vs", "gather_xyz", "source_xyz", "srcs", "s"},
                                           {"trace_xyz", "receiver_xyz", "recs", "r"}};
    const int rank = self->samples.rank;
    const char *option = role == GATHER ? layout->sources : layout->receivers;
    tlrs_stations *stations = role == GATHER ? &self->axes.gathers : &self->axes.traces;
    if (option) return tlrs_stations_from_option(pool, role == GATHER, option, stations, err);
    if (rank == 1) {
        stations->count = 1;
        TLRS_ALLOC(pool, stations->xyz, 3, err);
        return TLRS_OK;
    }
    const tlrs_variables *files[] = {geometry, self->file};
    for (int i = 0; i < 2; i++) {
        const char *name = find_first(files[i], names[role] + (role == GATHER && rank == 3));
        if (name)
            return tlrs_stations_from_variable(pool, files[i], name, stations, &(bool){0}, err);
    }
    return TLRS_FAIL(err, TLRS_EDATA, "%s: has no coordinates of the %s; give %s or {geometry}",
                     self->file->path, role == GATHER ? "sources" : "receivers",
                     tlrs_spell(role == GATHER ? "{sources}" : "{receivers}").text);
}

/* Leaves the count of samples 0 where nothing tells it. A lone trace takes only the interval from
 * times of another length. */
static tlrs_status find_times(const tlrs_array_layout *layout, const tlrs_variables *geometry,
                              tlrs_array_gathers *self, tlrs_error *err) {
    static const char *const names[] = {"t", "time", NULL};
    TLRS_SCRATCH(scratch);
    tlrs_gather_axes *axes = &self->axes;
    const tlrs_variables *file = find_first(geometry, names) ? geometry : self->file;
    const char *name = find_first(file, names);
    tlrs_small_array times;
    axes->dt = layout->dt;
    if (layout->dt > 0) return TLRS_OK;
    if (!name) {
        if (!tlrs_variables_find(file, "dt"))
            return TLRS_FAIL(err, TLRS_EDATA, "%s: has no times t; give {dt} or {geometry}",
                             file->path);
        TLRS_TRY(tlrs_variables_read(scratch, file, "dt", TLRS_TIME, &times, err));
        axes->dt = times.values[0];
        if (times.rows * times.columns == 1 && axes->dt > 0) return TLRS_OK;
        return TLRS_FAIL(err, TLRS_EDATA, "%s: dt is not one number above 0; give {dt}",
                         file->path);
    }
    TLRS_TRY(tlrs_variables_read(scratch, file, name, TLRS_TIME, &times, err));
    const int64_t count = times.rows * times.columns;
    if (!tlrs_even_step(times.values, count, &axes->dt))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: %s does not rise evenly; resample the traces",
                         file->path, name);
    if (self->samples.rank == 1 && count != self->samples.shape[0]) return TLRS_OK;
    axes->sample_count = count;
    axes->start_time = times.values[0];
    return TLRS_OK;
}

/* `order` lists the axes as NumPy shows them. Sets self->axis, and tells whether the shape fits. */
static bool try_order(tlrs_array_gathers *self, const char *order) {
    const tlrs_variable *samples = &self->samples;
    const int64_t counts[] = {self->axes.gathers.count, self->axes.traces.count,
                              self->axes.sample_count};
    bool fits = (int)strlen(order) == samples->rank;
    for (int role = GATHER; fits && role <= TIME; role++) {
        const char *letter = strchr(order, "srt"[role]);
        const int shown = letter ? (int)(letter - order) : -1;
        self->axis[role] = letter && samples->reversed ? samples->rank - 1 - shown : shown;
        fits = counts[role] == 0 || counts[role] == (letter ? samples->shape[self->axis[role]] : 1);
    }
    return fits;
}

static tlrs_status refuse_shape(const tlrs_array_gathers *self, const char *order,
                                tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_variable *samples = &self->samples;
    const tlrs_gather_axes *axes = &self->axes;
    int64_t shown[3];
    for (int axis = 0; axis < samples->rank; axis++)
        shown[axis] = samples->shape[samples->reversed ? samples->rank - 1 - axis : axis];
    const char *times = tlrs_pool_format(scratch, err, " of %" PRId64 " times", axes->sample_count);
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: %s has shape %s, which does not fit %" PRId64 " gather(s) of %" PRId64
                     " trace(s)%s%s%s; check the coordinates and the axes",
                     samples->path, samples->name, tlrs_shape_format(samples->rank, shown).text,
                     axes->gathers.count, axes->traces.count,
                     times && axes->sample_count ? times : "", order ? " in the order " : "",
                     order ? order : "");
}

/* The first of the usual orders that fits is taken. */
static tlrs_status find_order(const tlrs_context *context, const char *given,
                              tlrs_array_gathers *self, tlrs_error *err) {
    static const char *const orders[] = {"srt", "rst", "tsr", "trs", "str", "rts",
                                         "rt",  "tr",  "st",  "ts",  "t"};
    const char *first = NULL, *rival = NULL;
    bool known = !given;
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
        if (given && strcmp(given, orders[i]) != 0) continue;
        known = true;
        if (try_order(self, orders[i]) && !rival) *(first ? &rival : &first) = orders[i];
    }
    if (!known)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{axes}: cannot use '%s'; give an order of s, r and t, such as rst",
                         given);
    if (!first) return refuse_shape(self, given, err);
    if (rival && self->axes.gathers.count * self->axes.traces.count > 1 &&
        !tlrs_variables_find(self->file, "gather_xyz"))
        tlrs_warn(context, "%s: taking the axes of %s as %s, though %s fits too; {axes} settles it",
                  self->samples.path, self->samples.name, first, rival);
    try_order(self, first);
    self->axes.sample_count = self->samples.shape[self->axis[TIME]];
    if (self->axes.sample_count <= TLRS_MOST_SAMPLES) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: has %" PRId64 " samples a trace; keep at most %d",
                     self->samples.path, self->axes.sample_count, TLRS_MOST_SAMPLES);
}

tlrs_status tlrs_array_gathers_open(tlrs_pool *pool, const tlrs_context *context, const char *text,
                                    const tlrs_array_layout *layout, tlrs_array_gathers *gathers,
                                    tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    *gathers = (tlrs_array_gathers){.cache_bytes = DEFAULT_CACHE_BYTES, .pool = pool};
    TLRS_TRY(open_samples(pool, text, gathers, err));
    tlrs_variables *geometry = gathers->file;
    if (layout->geometry) TLRS_TRY(tlrs_variables_open(scratch, layout->geometry, &geometry, err));
    TLRS_TRY(find_stations(pool, layout, geometry, GATHER, gathers, err));
    TLRS_TRY(find_stations(pool, layout, geometry, TRACE, gathers, err));
    TLRS_TRY(find_times(layout, geometry, gathers, err));
    const bool is_fixed = tlrs_memory_file_find(text) && gathers->samples.rank == 3;
    return find_order(context, is_fixed ? "srt" : layout->axes, gathers, err);
}

/* Gathers that are stored interleaved are read together, as many as the limit allows. */
static tlrs_status load(tlrs_array_gathers *self, int64_t gather, tlrs_error *err) {
    const tlrs_gather_axes *axes = &self->axes;
    const int64_t size = axes->traces.count * axes->sample_count,
                  most = self->cache_bytes / size / (int64_t)sizeof(double),
                  length =
                      self->axis[GATHER] > 0 ? tlrs_max(1, tlrs_min(most, axes->gathers.count)) : 1,
                  first = gather / length * length;
    const tlrs_span held = {first, tlrs_min(length, axes->gathers.count - first)};
    tlrs_span box[3];
    for (int axis = 0; axis < self->samples.rank; axis++)
        box[axis] = axis == self->axis[GATHER] ? held : (tlrs_span){0, self->samples.shape[axis]};
    if (!self->cache) TLRS_RESERVE(self->pool, self->cache, length * size, err);
    self->cached.count = 0;
    TLRS_TRY(self->samples.read(&self->samples, box, false, self->cache, err));
    self->cached = held;
    return TLRS_OK;
}

tlrs_status tlrs_array_gathers_read(tlrs_array_gathers *gathers, int64_t gather, double *values,
                                    tlrs_error *err) {
    const tlrs_span *cached = &gathers->cached;
    if (gather < cached->first || gather >= cached->first + cached->count)
        TLRS_TRY(load(gathers, gather, err));
    const int64_t counts[] = {cached->count, gathers->axes.traces.count,
                              gathers->axes.sample_count};
    int64_t strides[] = {1, 1, 1};
    for (int role = GATHER; role <= TIME; role++)
        for (int other = GATHER; other <= TIME; other++)
            if (gathers->axis[other] > gathers->axis[role]) strides[role] *= counts[other];
    const double *from = gathers->cache + (gather - cached->first) * strides[GATHER];
#pragma omp parallel for if (counts[TRACE] * counts[TIME] > 1 << 18)
    for (int64_t trace = 0; trace < counts[TRACE]; trace++)
        for (int64_t t = 0; t < counts[TIME]; t++)
            values[trace * counts[TIME] + t] = from[trace * strides[TRACE] + t * strides[TIME]];
    return TLRS_OK;
}

tlrs_status tlrs_array_gathers_row(const tlrs_array_gathers *gathers, const char *name,
                                   bool by_trace, int64_t gather, double *values, bool *found,
                                   tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int64_t shape[] = {gathers->axes.gathers.count, gathers->axes.traces.count};
    const int rank = 1 + by_trace;
    tlrs_variable table;
    *found = tlrs_variables_find(gathers->file, name);
    if (!*found) return TLRS_OK;
    TLRS_TRY(tlrs_variable_open(scratch, gathers->file, name, TLRS_AMPLITUDE, &table, err));
    const int along = table.reversed && by_trace;
    if (table.is_complex || table.rank != rank || table.shape[along] != shape[0] ||
        (by_trace && table.shape[!along] != shape[1]))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: %s has shape %s; give real numbers of shape %s",
                         table.path, table.name, tlrs_shape_format(table.rank, table.shape).text,
                         tlrs_shape_format(rank, shape).text);
    tlrs_span box[2];
    box[along] = (tlrs_span){gather, 1};
    box[!along] = (tlrs_span){0, shape[1]};
    return table.read(&table, box, false, values, err);
}
