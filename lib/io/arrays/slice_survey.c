/* The sampling, stations and weights of slices, from the options and then from the file. */
#include "io/arrays/slice_catalogue.h"
#include "io/checks.h"
#include "io/text/grid.h"
#include "io/text/table.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *option;
    const char *names[2]; /* ours, and the one usual with PyLops */
} station_role;

static const station_role source_role = {"{sources}", {"source_xyz", "srcs"}};
static const station_role receiver_role = {"{receivers}", {"receiver_xyz", "recs"}};

static const char *find_either(const tlrs_variables *file, const char *const names[2]) {
    const char *first = tlrs_variables_find(file, names[0]);
    return first ? first : tlrs_variables_find(file, names[1]);
}

/* A table of three columns may be three stations, as PyLops has them. The file's other table then
 * shows it. HDF5 has the names of the axes for that. */
static bool follows_other_table(const tlrs_variables *file, const char *name,
                                const tlrs_small_array *table) {
    static const char *const pairs[] = {"s", "r", "srcs", "recs"};
    TLRS_SCRATCH(scratch);
    tlrs_small_array other;
    tlrs_error ignored;
    for (int i = 0; !file->h5 && table->rows <= 3 && i < 4; i++)
        if (strcmp(name, pairs[i]) == 0)
            return tlrs_variables_read(scratch, file, pairs[i ^ 1], TLRS_LENGTH, &other,
                                       &ignored) == TLRS_OK &&
                   table->rows > 1 && other.rows == table->rows && other.columns != 3;
    return false;
}

tlrs_status tlrs_stations_from_variable(tlrs_pool *pool, const tlrs_variables *file,
                                        const char *name, tlrs_stations *stations, bool *transposed,
                                        tlrs_error *err) {
    tlrs_small_array table;
    TLRS_TRY(tlrs_variables_read(pool, file, name, TLRS_LENGTH, &table, err));
    *stations = (tlrs_stations){table.rows, table.values};
    if (table.columns != 3 || follows_other_table(file, name, &table)) {
        if (table.rows != 3 && (table.rows != 2 || table.columns == 2))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: %s has shape (%" PRId64 ", %" PRId64
                             "); give x, y and z, as (n, 3)",
                             file->path, name, table.rows, table.columns);
        *transposed = true;
        stations->count = table.columns;
        TLRS_ALLOC(pool, stations->xyz, 3 * stations->count, err);
        for (int64_t row = 0; row < table.rows; row++)
            for (int64_t i = 0; i < stations->count; i++)
                stations->xyz[3 * i + (row + 1 == table.rows ? 2 : row)] =
                    table.values[row * stations->count + i];
    }
    return tlrs_check_stations(stations, file->path, name, err);
}

/* Leaves *file NULL if the text names a table. */
static tlrs_status open_option(tlrs_pool *scratch, const char *text, tlrs_variables **file,
                               const char **dataset, tlrs_error *err) {
    tlrs_input_name name;
    tlrs_format format;
    *file = NULL;
    *dataset = NULL;
    TLRS_TRY(tlrs_input_name_parse(scratch, text, &name, err));
    if (tlrs_format_of(name.path, &format, err) != TLRS_OK || format == TLRS_FORMAT_UNKNOWN)
        return TLRS_OK; /* perhaps a pipe */
    TLRS_TRY(tlrs_variables_open(scratch, name.path, file, err));
    *dataset = !name.dataset && (*file)->names.count == 1 ? (*file)->names.items[0] : name.dataset;
    return TLRS_OK;
}

tlrs_status tlrs_stations_from_option(tlrs_pool *pool, bool sources, const char *text,
                                      tlrs_stations *stations, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const station_role *role = sources ? &source_role : &receiver_role;
    tlrs_variables *file;
    const char *name;
    bool transposed;
    if (access(text, F_OK) != 0 && !strchr(text, '/') && strpbrk(text, ",:="))
        return tlrs_grid_stations(pool, tlrs_spell(role->option).text, text, stations, err);
    TLRS_TRY(open_option(scratch, text, &file, &name, err));
    if (!file) return tlrs_points_read(pool, text, stations, err);
    if (!name) name = find_either(file, role->names);
    if (!name)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has neither %s nor %s; give %s FILE:/name", text,
                         role->names[0], role->names[1], tlrs_spell(role->option).text);
    return tlrs_stations_from_variable(pool, file, name, stations, &transposed, err);
}

tlrs_status tlrs_vector_from_option(tlrs_pool *pool, const char *text, tlrs_small_array *vector,
                                    tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_variables *file;
    const char *name;
    vector->columns = 1;
    TLRS_TRY(open_option(scratch, text, &file, &name, err));
    return file ? tlrs_variables_read(pool, file, name ? name : "frequency", TLRS_FREQUENCY, vector,
                                      err)
                : tlrs_column_read(pool, text, &vector->values, &vector->rows, err);
}

/* The times of the recorded samples give dt and nt. */
static tlrs_status read_times(tlrs_pool *scratch, const tlrs_variables *file,
                              tlrs_sampling *sampling, tlrs_error *err) {
    const char *name = find_either(file, (const char *[]){"t", "time"});
    tlrs_small_array times;
    double dt;
    if (!name) return TLRS_OK;
    TLRS_TRY(tlrs_variables_read(scratch, file, name, TLRS_TIME, &times, err));
    const int64_t count = times.rows * times.columns;
    if (count < 2 || !tlrs_even_step(times.values, count, &dt) || fabs(times.values[0]) > 1e-3 * dt)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s does not rise evenly from 0; give {dt} and {nt} instead",
                         file->path, name);
    if (sampling->dt == 0) sampling->dt = dt;
    if (sampling->nt == 0) sampling->nt = count;
    return TLRS_OK;
}

tlrs_status tlrs_survey_from_options(tlrs_pool *pool, const tlrs_slice_dialect *dialect,
                                     tlrs_survey *survey, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const char *sources = dialect->sources ? dialect->sources : dialect->geometry;
    const char *receivers = dialect->receivers ? dialect->receivers : dialect->geometry;
    *survey = (tlrs_survey){.sampling = {dialect->dt, dialect->nfft, dialect->nt}};
    if (dialect->geometry && (dialect->dt == 0 || dialect->nt == 0)) {
        tlrs_variables *file;
        TLRS_TRY(tlrs_variables_open(scratch, dialect->geometry, &file, err));
        TLRS_TRY(read_times(scratch, file, &survey->sampling, err));
    }
    if (sources) TLRS_TRY(tlrs_stations_from_option(pool, true, sources, &survey->sources, err));
    if (!receivers) return TLRS_OK;
    return tlrs_stations_from_option(pool, false, receivers, &survey->receivers, err);
}

/* From an attribute or a variable, unless *value is set already. It stays 0 if there is none. */
static tlrs_status read_positive(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                                 tlrs_quantity quantity, double *value, tlrs_error *err) {
    tlrs_small_array scalar = {1, 1, value};
    if (*value != 0) return TLRS_OK;
    if (file->h5 && tlrs_h5_has_attribute(file->h5, name))
        TLRS_TRY(tlrs_h5_read_number(file->h5, name, value, err));
    else if (tlrs_variables_find(file, name))
        TLRS_TRY(tlrs_variables_read(pool, file, name, quantity, &scalar, err));
    else
        return TLRS_OK;
    *value = scalar.values[0];
    if (scalar.rows * scalar.columns == 1 && *value > 0) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: %s is %g; it must be one number above 0", file->path,
                     name, *value);
}

static tlrs_status read_length(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                               int64_t *length, tlrs_error *err) {
    double value = (double)*length;
    TLRS_TRY(read_positive(pool, file, name, TLRS_AMPLITUDE, &value, err));
    if (value != floor(value) || value > TLRS_MOST_SAMPLES)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: %s is %.15g; it must be a whole number up to %d",
                         file->path, name, value, TLRS_MOST_SAMPLES);
    *length = (int64_t)value;
    return TLRS_OK;
}

static tlrs_status read_sampling(tlrs_pool *pool, const tlrs_variables *file, bool pylops,
                                 tlrs_sampling *sampling, tlrs_error *err) {
    TLRS_TRY(read_positive(pool, file, "dt", TLRS_TIME, &sampling->dt, err));
    TLRS_TRY(read_length(pool, file, "nfft", &sampling->nfft, err));
    TLRS_TRY(read_length(pool, file, "nt", &sampling->nt, err));
    if (sampling->dt == 0) TLRS_TRY(read_times(pool, file, sampling, err));
    if (pylops && !sampling->nfft && sampling->nt) sampling->nfft = 2 * sampling->nt - 1;
    if (!sampling->nt) sampling->nt = (sampling->nfft + 1) / 2;
    const char *missing = sampling->dt == 0 ? "dt" : sampling->nfft == 0 ? "nfft" : NULL;
    if (missing)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has no attribute %s; add it, or give {%s}",
                         file->path, missing, missing);
    if (sampling->dt < 1e-12 || sampling->dt > 1e6)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: dt is %g; give it in seconds", file->path,
                         sampling->dt);
    if (pylops ? sampling->nfft != 2 * sampling->nt - 1 : sampling->nt > sampling->nfft)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: nt is %" PRId64 " and nfft is %" PRId64 "; %s",
                         file->path, sampling->nt, sampling->nfft,
                         pylops ? tlrs_spell("{convention} pylops needs nfft = 2 nt - 1").text
                                : "a trace cannot be longer than nfft, so correct one of them");
    return TLRS_OK;
}

static tlrs_status stations_from_file(tlrs_pool *pool, const tlrs_variables *file,
                                      const station_role *role, tlrs_stations *stations,
                                      bool *transposed, tlrs_error *err) {
    const char *name = find_either(file, role->names);
    if (stations->count > 0) return TLRS_OK;
    if (name) return tlrs_stations_from_variable(pool, file, name, stations, transposed, err);
    return TLRS_FAIL(err, TLRS_EDATA, "%s: has no dataset /%s; add it, or give %s or {geometry}",
                     file->path, role->names[0], tlrs_spell(role->option).text);
}

static tlrs_status read_weights(tlrs_pool *pool, const tlrs_variables *file, tlrs_survey *survey,
                                tlrs_error *err) {
    const int64_t count = survey->receivers.count;
    tlrs_small_array weights;
    if (!tlrs_variables_find(file, "receiver_weight")) return TLRS_OK;
    TLRS_TRY(
        tlrs_variables_read(pool, file, "receiver_weight", TLRS_LENGTH_OR_AREA, &weights, err));
    if (weights.rows * weights.columns != count)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: /receiver_weight has %" PRId64 " values for %" PRId64
                         " receivers; give one for each",
                         file->path, weights.rows * weights.columns, count);
    double least = INFINITY, most = 0;
    for (int64_t i = 0; i < count; i++) {
        least = fmin(least, weights.values[i]);
        most = fmax(most, weights.values[i]);
    }
    survey->receiver_weight = weights.values;
    if (least >= 0 && most > 0) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: /receiver_weight is %s; give each receiver's length or area", file->path,
                     least < 0 ? "negative in places" : "zero throughout");
}

tlrs_status tlrs_survey_from_file(tlrs_pool *pool, const tlrs_variables *file,
                                  tlrs_convention convention, tlrs_survey *survey, bool *transposed,
                                  tlrs_error *err) {
    *transposed = false;
    TLRS_TRY(
        read_sampling(pool, file, convention == TLRS_CONVENTION_PYLOPS, &survey->sampling, err));
    TLRS_TRY(stations_from_file(pool, file, &source_role, &survey->sources, transposed, err));
    TLRS_TRY(stations_from_file(pool, file, &receiver_role, &survey->receivers, transposed, err));
    return read_weights(pool, file, survey, err);
}
