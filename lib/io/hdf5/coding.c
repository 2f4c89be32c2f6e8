#include "io/hdf5/coding.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const double NETCDF_FLOAT_FILL = 0x1.ep122; /* 9.97e36 */

typedef struct {
    int count;
    bool is_float;
    double items[TLRS_MOST_MISSING_VALUES / 2];
} numbers;

/* An absent attribute has no numbers, and a complex one has two for each value. */
static tlrs_status read_numbers(const tlrs_h5_array *array, hid_t wide_type, const char *name,
                                int most, numbers *found, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    *found = (numbers){0};
    if (H5Aexists(array->id, name) <= 0) return TLRS_OK;
    const char *text = tlrs_h5_annotation(scratch, array->file, array->name, name);
    const hid_t attribute = tlrs_h5_own(scratch, H5Aopen(array->id, name, H5P_DEFAULT));
    const H5T_class_t kind = H5Tget_class(tlrs_h5_own(scratch, H5Aget_type(attribute)));
    const hid_t type = kind == H5T_FLOAT || kind == H5T_INTEGER ? H5T_NATIVE_DOUBLE : wide_type;
    const int64_t count =
        H5Sget_simple_extent_npoints(tlrs_h5_own(scratch, H5Aget_space(attribute))) *
        (int64_t)(H5Tget_size(type) / sizeof(double));
    char *end = NULL;
    if (text) found->items[0] = strtod(text, &end);
    if (text ? end == text || *end
             : count > most || (count > 0 && H5Aread(attribute, type, found->items) < 0))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: attribute %s of %s is not %s; correct or delete it",
                         array->file->path, name, array->name,
                         most == 1 ? "one number" : "a short list of numbers");
    found->count = text ? 1 : (int)count;
    found->is_float = kind == H5T_FLOAT;
    return TLRS_OK;
}

static void read_signedness(const tlrs_h5_array *array, tlrs_h5_coding *coding) {
    TLRS_SCRATCH(scratch);
    const char *is_unsigned = tlrs_h5_annotation(scratch, array->file, array->name, "_Unsigned");
    if (!is_unsigned || H5Tget_class(array->type) != H5T_INTEGER) return;
    coding->span = ldexp(1, 8 * (int)H5Tget_size(array->type));
    coding->lowest = strcasecmp(is_unsigned, "true") == 0 ? 0 : -coding->span / 2;
}

static inline double wrapped(const tlrs_h5_coding *coding, double number) {
    if (number < coding->lowest) return number + coding->span;
    return number < coding->lowest + coding->span ? number : number - coding->span;
}

/* An attribute is often a double where the dataset holds its nearest float. */
static double as_stored(const tlrs_h5_array *array, const tlrs_h5_coding *coding, double number) {
    const hid_t type = array->type;
    const size_t parts = H5Tget_class(type) == H5T_FLOAT ? 1 : 2;
    if (H5Tget_class(type) == H5T_INTEGER) return wrapped(coding, number);
    return H5Tget_size(type) == parts * sizeof(float) ? (float)number : number;
}

static tlrs_status read_packing(const tlrs_h5_array *array, hid_t wide_type, tlrs_h5_coding *coding,
                                tlrs_error *err) {
    numbers scale, offset;
    TLRS_TRY(read_numbers(array, wide_type, "scale_factor", 1, &scale, err));
    TLRS_TRY(read_numbers(array, wide_type, "add_offset", 1, &offset, err));
    coding->scale = scale.count ? scale.items[0] : 1;
    coding->offset = offset.items[0];
    if (coding->scale == 0 || !isfinite(coding->scale + coding->offset) ||
        (coding->offset != 0 && H5Tget_size(wide_type) > sizeof(double)))
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: %s cannot be unpacked with scale_factor %g and add_offset %g; save it unpacked",
            array->file->path, array->name, coding->scale, coding->offset);
    return TLRS_OK;
}

/* A mark that unpacks to 0 is passed over, because a dead or muted sample is meant to be 0. */
static void add_missing(const tlrs_h5_array *array, const numbers *marks, tlrs_h5_coding *coding) {
    for (int i = 0; i < marks->count; i++) {
        const double mark = as_stored(array, coding, marks->items[i]);
        if (!isnan(mark) && mark * coding->scale + coding->offset != 0)
            coding->missing[coding->missing_count++] = mark;
    }
}

/* Gives what HDF5 or netCDF leaves where nothing was written, if that is a mark and not a
 * background such as the velocity of water. Bytes have no number to spare for a mark. */
static numbers default_fill(const tlrs_h5_array *array, hid_t wide_type) {
    numbers fill = {.count = 1};
    H5D_fill_value_t source = H5D_FILL_VALUE_UNDEFINED;
    H5Pfill_value_defined(array->creation, &source);
    if (source == H5D_FILL_VALUE_USER_DEFINED)
        H5Pget_fill_value(array->creation, wide_type, fill.items);
    else if (tlrs_h5_has_attribute(array->file, "_NCProperties") &&
             H5Tget_class(array->type) == H5T_FLOAT)
        fill.items[0] = NETCDF_FLOAT_FILL;
    if (H5Tget_size(array->type) == 1 || (fill.items[0] >= 0 && fill.items[0] < INT16_MAX))
        fill.count = 0;
    return fill;
}

static tlrs_status read_missing(const tlrs_h5_array *array, hid_t wide_type, tlrs_h5_coding *coding,
                                tlrs_error *err) {
    numbers fill, missing;
    TLRS_TRY(read_numbers(array, wide_type, "_FillValue", 2, &fill, err));
    TLRS_TRY(read_numbers(array, wide_type, "missing_value", TLRS_MOST_MISSING_VALUES / 2, &missing,
                          err));
    if (fill.count == 0) fill = default_fill(array, wide_type);
    add_missing(array, &fill, coding);
    add_missing(array, &missing, coding);
    return TLRS_OK;
}

/* The limits apply to the packed numbers, unless they are floats beside packed integers. */
static tlrs_status read_valid_range(const tlrs_h5_array *array, hid_t wide_type,
                                    tlrs_h5_coding *coding, tlrs_error *err) {
    numbers range;
    TLRS_TRY(read_numbers(array, wide_type, "valid_range", 2, &range, err));
    for (int end = 0; end < 2; end++) {
        numbers limit = {1, range.is_float, {range.items[end]}};
        if (range.count < 2)
            TLRS_TRY(
                read_numbers(array, wide_type, end ? "valid_max" : "valid_min", 1, &limit, err));
        if (limit.count == 0) continue;
        if (limit.is_float && H5Tget_class(array->type) == H5T_INTEGER)
            coding->valid[coding->scale < 0 ? !end : end] =
                round((limit.items[0] - coding->offset) / coding->scale);
        else
            coding->valid[end] = as_stored(array, coding, limit.items[0]);
    }
    return TLRS_OK;
}

static bool states_no_unit(tlrs_quantity quantity, const char *text) {
    const char *const vague[] = {
        "", "1", "-", "arbitrary", "none", "unknown", tlrs_unit_name(quantity)};
    for (size_t i = 0; i < sizeof vague / sizeof *vague; i++)
        if (strcasecmp(text, vague[i]) == 0) return true;
    return false;
}

static tlrs_status read_unit(const tlrs_h5_array *array, tlrs_quantity quantity, double *size,
                             tlrs_error *err) {
    static const char *const names[] = {"units", "Units", "UNITS", "unit", "Unit"};
    TLRS_SCRATCH(scratch);
    const char *text = NULL;
    for (size_t i = 0; !text && i < sizeof names / sizeof *names; i++)
        text = tlrs_h5_annotation(scratch, array->file, array->name, names[i]);
    *size = 1;
    if (!text || states_no_unit(quantity, text)) return TLRS_OK;
    const char *since = quantity == TLRS_TIME ? strstr(text, " since ") : NULL;
    if (since && strpbrk(since, "0123456789"))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s counts from a date ('%.60s'), so the source's time is unknown; "
                         "give seconds from the source, with units 's'",
                         array->file->path, array->name, text);
    *size = tlrs_unit_size(quantity, text, (int)(since ? (size_t)(since - text) : strlen(text)));
    if (*size > 0) return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_EDATA,
        "%s: %s has units '%.60s', which cannot be converted to %s; convert the values, "
        "and correct that attribute",
        array->file->path, array->name, text, tlrs_unit_name(quantity));
}

/* Negates *size for a depth that is stored as a height. */
static tlrs_status read_direction(const tlrs_h5_array *array, tlrs_quantity quantity, double *size,
                                  tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const char *positive = tlrs_h5_annotation(scratch, array->file, array->name, "positive");
    const char *name = tlrs_h5_annotation(scratch, array->file, array->name, "standard_name");
    const bool up = positive
                        ? strcasecmp(positive, "up") == 0
                        : name && (strncmp(name, "height", 6) == 0 || strstr(name, "altitude"));
    if (H5Aexists(array->id, "formula_terms") > 0)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: %s has formula_terms, so it is no depth by itself; resample to depths in metres",
            array->file->path, array->name);
    if (up && quantity != TLRS_DEPTH)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s is marked as positive up; give z, which points down",
                         array->file->path, array->name);
    if (up) *size = -*size;
    return TLRS_OK;
}

tlrs_status tlrs_h5_coding_read(const tlrs_h5_array *array, hid_t wide_type, tlrs_quantity quantity,
                                tlrs_h5_coding *coding, tlrs_error *err) {
    double size = 1;
    *coding = (tlrs_h5_coding){.valid = {-INFINITY, INFINITY}};
    read_signedness(array, coding);
    TLRS_TRY(read_packing(array, wide_type, coding, err));
    TLRS_TRY(read_missing(array, wide_type, coding, err));
    TLRS_TRY(read_valid_range(array, wide_type, coding, err));
    if (quantity != TLRS_AMPLITUDE) TLRS_TRY(read_unit(array, quantity, &size, err));
    if (quantity == TLRS_LENGTH || quantity == TLRS_DEPTH)
        TLRS_TRY(read_direction(array, quantity, &size, err));
    coding->scale *= size;
    coding->offset =
        coding->offset * size + 0.0; /* Adding +0 keeps a height of 0 from becoming -0. */
    coding->is_plain = coding->scale == 1 && coding->offset == 0 && coding->span == 0 &&
                       coding->missing_count == 0 && coding->valid[0] == -INFINITY &&
                       coding->valid[1] == INFINITY;
    return TLRS_OK;
}

void tlrs_h5_decode(const tlrs_h5_coding *coding, double *values, int64_t count) {
    if (coding->is_plain) return;
#pragma omp parallel for if (count > 1 << 16)
    for (int64_t i = 0; i < count; i++) {
        const double number = wrapped(coding, values[i]);
        bool missing = number < coding->valid[0] || number > coding->valid[1];
        for (int k = 0; k < coding->missing_count; k++) missing |= number == coding->missing[k];
        values[i] = missing ? NAN : number * coding->scale + coding->offset;
    }
}
