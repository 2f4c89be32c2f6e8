#include "io/hdf5/array.h"

#include "io/hdf5/axis_names.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_VIRTUAL_DEPTH = 4, NAME_LENGTH = 4096 };

static tlrs_status open_array(tlrs_pool *pool, const tlrs_h5 *file, const char *name, int depth,
                              tlrs_h5_array *array, tlrs_error *err);

tlrs_shape_text tlrs_shape_format(int rank, const int64_t *shape) {
    tlrs_shape_text shown = {"("};
    char *end = shown.text + 1;
    for (int axis = 0; axis < rank; axis++) {
        if (axis > 0) end = stpcpy(end, ", ");
        end += snprintf(end, 20, shape[axis] < 0 ? "n" : "%" PRId64, shape[axis]);
    }
    *end = ')';
    return shown;
}

static double element_count(const tlrs_h5_array *array) {
    double count = 1;
    for (int axis = 0; axis < array->rank; axis++) count *= (double)array->shape[axis];
    return count;
}

static tlrs_status refuse_holes(const tlrs_h5_array *array, tlrs_error *err) {
    if (tlrs_h5_is_bare_dimension(array->file, array->name))
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: %s is a netCDF dimension without coordinates; add a variable of that name",
            array->file->path, array->name);
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: all or part of %s was never written; finish the job that makes it, and "
                     "write zeros where zeros are meant",
                     array->file->path, array->name);
}

static tlrs_status check_chunks(tlrs_h5_array *array, hid_t space, tlrs_error *err) {
    for (int i = 0; i < H5Pget_nfilters(array->creation); i++) {
        char name[64] = "";
        const H5Z_filter_t filter =
            H5Pget_filter2(array->creation, (unsigned)i, NULL, NULL, NULL, sizeof name, name, NULL);
        if (H5Zfilter_avail(filter) <= 0)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: %s is compressed with filter %d (%.20s), which this HDF5 lacks; "
                             "save it again with compression='gzip' or none",
                             array->file->path, array->name, (int)filter, name);
    }
    hsize_t chunk[TLRS_MOST_AXES], written;
    if (H5Pget_chunk(array->creation, array->rank, chunk) != array->rank ||
        H5Dget_num_chunks(array->id, space, &written) < 0)
        return tlrs_h5_fail(array->file, array->name, err);
    int64_t needed = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        array->chunk[axis] = tlrs_max((int64_t)chunk[axis], 1);
        needed *= tlrs_ceil_div(array->shape[axis], array->chunk[axis]);
    }
    return (int64_t)written < needed ? refuse_holes(array, err) : TLRS_OK;
}

/* HDF5 looks for a source under its own name if that is absolute, then beside the virtual file,
 * then in the working folder. */
static const char *locate_source(tlrs_pool *scratch, const char *parent, const char *source,
                                 tlrs_error *err) {
    if (strcmp(source, ".") == 0) return parent;
    if (source[0] == '/' && access(source, F_OK) == 0) return source;
    const char *relative = source[0] == '/' ? strrchr(source, '/') + 1 : source;
    const char *slash = strrchr(parent, '/');
    const char *beside = tlrs_pool_format(scratch, err, "%.*s%s",
                                          slash ? (int)(slash - parent) + 1 : 0, parent, relative);
    return beside && access(beside, F_OK) == 0 ? beside : relative;
}

static tlrs_status check_source(tlrs_h5_array *array, size_t index, int depth, double *covered,
                                tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    char path[NAME_LENGTH] = "", name[NAME_LENGTH] = "";
    tlrs_h5 *file;
    tlrs_h5_array source;
    H5Pget_virtual_filename(array->creation, index, path, sizeof path);
    H5Pget_virtual_dsetname(array->creation, index, name, sizeof name);
    TLRS_TRY(
        tlrs_h5_open(scratch, locate_source(scratch, array->file->path, path, err), &file, err));
    TLRS_TRY(open_array(scratch, file, name, depth + 1, &source, err));
    for (int axis = 0; source.rank == array->rank && axis < array->rank; axis++)
        array->chunk[axis] = tlrs_max(array->chunk[axis], source.chunk[axis]);
    const double mapped = (double)H5Sget_select_npoints(
        tlrs_h5_own(scratch, H5Pget_virtual_vspace(array->creation, index)));
    *covered += mapped < 0 ? element_count(&source) : mapped; /* negative if without a limit */
    return mapped > element_count(&source) ? refuse_holes(&source, err) : TLRS_OK;
}

static tlrs_status check_sources(tlrs_h5_array *array, int depth, tlrs_error *err) {
    size_t count;
    double covered = 0;
    if (depth == MOST_VIRTUAL_DEPTH || H5Pget_virtual_count(array->creation, &count) < 0)
        return tlrs_h5_fail(array->file, array->name, err);
    for (size_t i = 0; i < count; i++)
        if (check_source(array, i, depth, &covered, err))
            return TLRS_FAIL(err, TLRS_EDATA, "%s: the virtual dataset %s lacks a source: %s",
                             array->file->path, array->name, err->text);
    return covered < element_count(array) ? refuse_holes(array, err) : TLRS_OK;
}

static tlrs_status check_storage(tlrs_h5_array *array, hid_t space, int depth, tlrs_error *err) {
    const H5D_layout_t layout = H5Pget_layout(array->creation);
    if (element_count(array) == 0) return TLRS_OK;
    if (layout == H5D_CHUNKED) return check_chunks(array, space, err);
    if (layout == H5D_VIRTUAL) return check_sources(array, depth, err);
    if (H5Pget_external_count(array->creation) > 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s keeps its values in raw external files, whose missing parts "
                         "would read as zeros; copy them in with h5repack",
                         array->file->path, array->name);
    const double bytes = element_count(array) * (double)H5Tget_size(array->type);
    hsize_t file_bytes = 0;
    hid_t home = H5Iget_file_id(array->id); /* another file, behind an external link */
    H5Fget_filesize(home, &file_bytes);
    H5Fclose(home);
    if ((double)H5Dget_storage_size(array->id) < bytes || (double)file_bytes < bytes)
        return refuse_holes(array, err);
    return TLRS_OK;
}

static tlrs_status read_shape(tlrs_h5_array *array, hid_t space, tlrs_error *err) {
    hsize_t lengths[H5S_MAX_RANK];
    array->rank = H5Sget_simple_extent_dims(space, lengths, NULL);
    if (array->rank < 0) return tlrs_h5_fail(array->file, array->name, err);
    if (array->rank > TLRS_MOST_AXES || H5Sget_simple_extent_type(space) == H5S_NULL)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: %s has %d axes; check that it is the right dataset",
                         array->file->path, array->name, array->rank);
    double count = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        count *= lengths[axis] ? (double)lengths[axis] : 1;
        array->shape[axis] = (int64_t)lengths[axis];
    }
    if (count > TLRS_MOST_ELEMENTS)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s claims %.3g values, above the limit of %.3g; make the file again",
                         array->file->path, array->name, count, TLRS_MOST_ELEMENTS);
    return TLRS_OK;
}

static tlrs_status open_array(tlrs_pool *pool, const tlrs_h5 *file, const char *name, int depth,
                              tlrs_h5_array *array, tlrs_error *err) {
    *array = (tlrs_h5_array){.file = file, .name = name};
    array->id = tlrs_h5_own(pool, H5Dopen2(file->id, name, H5P_DEFAULT));
    if (array->id < 0) {
        const tlrs_status status =
            tlrs_h5_fail(file, name, err); /* before HDF5 forgets the cause */
        if (tlrs_h5_has_dataset(file, name)) return status;
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has no dataset %s; check that it is the right file, or add one",
                         file->path, name);
    }
    array->type = tlrs_h5_own(pool, H5Dget_type(array->id));
    array->creation = tlrs_h5_own(pool, H5Dget_create_plist(array->id));
    const hid_t space = tlrs_h5_own(pool, H5Dget_space(array->id));
    TLRS_TRY(read_shape(array, space, err));
    return check_storage(array, space, depth, err);
}

tlrs_status tlrs_h5_array_open(tlrs_pool *pool, const tlrs_h5 *file, const char *name,
                               tlrs_h5_array *array, tlrs_error *err) {
    return open_array(pool, file, name, 0, array, err);
}

static bool is_number(hid_t type) {
    return H5Tget_class(type) == H5T_FLOAT || H5Tget_class(type) == H5T_INTEGER;
}

static tlrs_status expect_shape(const tlrs_h5_array *array, int rank, int64_t *shape,
                                tlrs_error *err) {
    bool fits = array->rank == rank;
    for (int axis = 0; fits && axis < rank; axis++)
        fits = shape[axis] < 0 || shape[axis] == array->shape[axis];
    if (!fits)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s has shape %s where %s is needed; check its axes and their order",
                         array->file->path, array->name,
                         tlrs_shape_format(array->rank, array->shape).text,
                         tlrs_shape_format(rank, shape).text);
    for (int axis = 0; axis < rank; axis++) shape[axis] = array->shape[axis];
    return TLRS_OK;
}

tlrs_status tlrs_h5_array_expect(const tlrs_h5_array *array, int rank, int64_t *shape,
                                 tlrs_error *err) {
    if (!is_number(array->type))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: %s does not hold real numbers; store it as floats",
                         array->file->path, array->name);
    return expect_shape(array, rank, shape, err);
}

tlrs_status tlrs_h5_array_create(tlrs_pool *pool, const tlrs_h5 *file, const char *name, hid_t type,
                                 int rank, const int64_t *shape, tlrs_h5_array *array,
                                 tlrs_error *err) {
    hsize_t lengths[TLRS_MOST_AXES];
    *array = (tlrs_h5_array){.file = file, .name = name, .type = type, .rank = rank};
    for (int axis = 0; axis < rank; axis++) lengths[axis] = array->shape[axis] = shape[axis];
    const hid_t space = tlrs_h5_own(pool, H5Screate_simple(rank, lengths, NULL));
    const hid_t links = tlrs_h5_own(pool, H5Pcreate(H5P_LINK_CREATE));
    array->creation = tlrs_h5_own(pool, H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_create_intermediate_group(links, 1);
    H5Pset_alloc_time(array->creation, H5D_ALLOC_TIME_EARLY);
    H5Pset_obj_track_times(array->creation, false);
    array->id = tlrs_h5_own(
        pool, H5Dcreate2(file->id, name, type, space, links, array->creation, H5P_DEFAULT));
    return array->id < 0 ? tlrs_h5_fail(file, name, err) : TLRS_OK;
}

bool tlrs_h5_array_is_linked(const tlrs_h5_array *array) {
    char names[2][NAME_LENGTH] = {0};
    H5Fget_name(array->id, names[0], NAME_LENGTH);
    H5Fget_name(array->file->id, names[1], NAME_LENGTH);
    return strcmp(names[0], names[1]) != 0;
}

int64_t tlrs_h5_array_offset(const tlrs_h5_array *array) {
    const haddr_t offset = H5Dget_offset(array->id);
    return offset == HADDR_UNDEF || tlrs_h5_array_is_linked(array) ? -1 : (int64_t)offset;
}

tlrs_status tlrs_h5_array_keep(tlrs_h5_array *array, tlrs_error *err) {
    if (!array->file->checkpoint || element_count(array) == 0) return TLRS_OK;
    array->region = tlrs_h5_array_offset(array);
    if (array->region < 0) return tlrs_h5_fail(array->file, array->name, err);
    return tlrs_checkpoint_add_region(
        array->file->checkpoint,
        (tlrs_span){array->region, (int64_t)H5Dget_storage_size(array->id)}, err);
}

static tlrs_status write_region(const tlrs_h5_array *array, const tlrs_span *box, hid_t type,
                                const void *values, tlrs_error *err) {
    const int64_t size = (int64_t)H5Tget_size(array->type);
    int64_t first = 0, count = 1;
    bool is_run = H5Tequal(type, array->type) > 0;
    for (int axis = 0; axis < array->rank; axis++) {
        const int64_t length = array->shape[axis];
        const tlrs_span span = box ? box[axis] : (tlrs_span){0, length};
        is_run = is_run && span.first >= 0 && span.first + span.count <= length &&
                 (count <= 1 || span.count == length);
        first = first * length + span.first;
        count *= span.count;
    }
    if (!is_run)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: the values do not fit %s; write one run of it at a time",
                         array->file->path, array->name);
    return tlrs_checkpoint_write(array->file->checkpoint, array->region + first * size, values,
                                 count * size, err);
}

/* The memory side has the box's own shape, without which chunks are mapped value by value. */
static bool select_box(tlrs_pool *scratch, const tlrs_h5_array *array, const tlrs_span *box,
                       hid_t *in_memory, hid_t *in_file) {
    hsize_t start[TLRS_MOST_AXES], count[TLRS_MOST_AXES];
    *in_memory = *in_file = H5S_ALL;
    if (!box || array->rank == 0) return true;
    for (int axis = 0; axis < array->rank; axis++) {
        start[axis] = (hsize_t)box[axis].first;
        count[axis] = (hsize_t)box[axis].count;
    }
    *in_memory = tlrs_h5_own(scratch, H5Screate_simple(array->rank, count, NULL));
    *in_file = tlrs_h5_own(scratch, H5Dget_space(array->id));
    return H5Sselect_hyperslab(*in_file, H5S_SELECT_SET, start, NULL, count, NULL) >= 0;
}

/* HDF5 inflates a compressed chunk whole, beside its stored bytes and outside any pool. */
static int64_t inflation_bytes(const tlrs_h5_array *array, hid_t type) {
    hsize_t chunk[TLRS_MOST_AXES];
    if (H5Pget_nfilters(array->creation) <= 0 ||
        H5Pget_chunk(array->creation, array->rank, chunk) != array->rank)
        return 0;
    int64_t bytes = 2 * (int64_t)H5Tget_size(type);
    for (int axis = 0; axis < array->rank; axis++) bytes *= (int64_t)chunk[axis];
    return bytes;
}

tlrs_status tlrs_h5_array_read(const tlrs_h5_array *array, const tlrs_span *box, hid_t type,
                               void *values, tlrs_error *err) {
    TLRS_TRY(tlrs_memory_check(inflation_bytes(array, type), err));
    TLRS_SCRATCH(scratch);
    hid_t in_memory, in_file;
    const bool done = select_box(scratch, array, box, &in_memory, &in_file) &&
                      H5Dread(array->id, type, in_memory, in_file, H5P_DEFAULT, values) >= 0;
    return done ? TLRS_OK : tlrs_h5_fail(array->file, array->name, err);
}

tlrs_status tlrs_h5_array_write(const tlrs_h5_array *array, const tlrs_span *box, hid_t type,
                                const void *values, tlrs_error *err) {
    if (array->region) return write_region(array, box, type, values, err);
    TLRS_SCRATCH(scratch);
    hid_t in_memory, in_file;
    const bool done = select_box(scratch, array, box, &in_memory, &in_file) &&
                      H5Dwrite(array->id, type, in_memory, in_file, H5P_DEFAULT, values) >= 0;
    return done ? TLRS_OK : tlrs_h5_fail(array->file, array->name, err);
}

tlrs_status tlrs_h5_read(tlrs_pool *pool, const tlrs_h5 *file, const char *name, hid_t type,
                         int rank, int64_t *shape, void **values, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_h5_array array;
    TLRS_TRY(tlrs_h5_array_open(scratch, file, name, &array, err));
    TLRS_TRY(is_number(type) ? tlrs_h5_array_expect(&array, rank, shape, err)
                             : expect_shape(&array, rank, shape, err));
    *values = tlrs_pool_alloc(pool, (int64_t)element_count(&array), H5Tget_size(type), err);
    return *values ? tlrs_h5_array_read(&array, NULL, type, *values, err) : TLRS_ENOMEM;
}

tlrs_status tlrs_h5_write(const tlrs_h5 *file, const char *name, hid_t type, int rank,
                          const int64_t *shape, const void *values, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_h5_array array;
    TLRS_TRY(tlrs_h5_array_create(scratch, file, name, type, rank, shape, &array, err));
    return element_count(&array) > 0 ? tlrs_h5_array_write(&array, NULL, type, values, err)
                                     : TLRS_OK;
}

hid_t tlrs_h5_complex_type(tlrs_pool *pool, hid_t part, const char *real, const char *imaginary) {
    const hid_t type = tlrs_h5_own(pool, H5Tcreate(H5T_COMPOUND, 2 * H5Tget_size(part)));
    H5Tinsert(type, real, 0, part);
    H5Tinsert(type, imaginary, H5Tget_size(part), part);
    return type;
}

bool tlrs_h5_array_is_reversed(const tlrs_h5_array *array) {
    static const char octave_ending[] = "/value";
    char group[NAME_LENGTH];
    const int length = (int)strlen(array->name) - (int)strlen(octave_ending);
    if (H5Aexists(array->id, "MATLAB_class") > 0) return true;
    if (length <= 0 || strcmp(array->name + length, octave_ending) != 0) return false;
    snprintf(group, sizeof group, "%.*s", length, array->name);
    return H5Aexists_by_name(array->file->id, group, "OCTAVE_NEW_FORMAT", H5P_DEFAULT) > 0;
}

tlrs_file_kind tlrs_h5_kind(const tlrs_h5 *file, const char *dataset) {
    if (tlrs_h5_has_attribute(file, "tlr_format_version")) return TLRS_FILE_KERNEL;
    TLRS_SCRATCH(scratch);
    const hid_t data =
        tlrs_h5_own(scratch, H5Dopen2(file->id, dataset ? dataset : "/data", H5P_DEFAULT));
    const bool gathers = tlrs_h5_has_dataset(file, "/time") &&
                         is_number(tlrs_h5_own(scratch, H5Dget_type(data))) &&
                         H5Sget_simple_extent_ndims(tlrs_h5_own(scratch, H5Dget_space(data))) == 3;
    return gathers ? TLRS_FILE_GATHERS : TLRS_FILE_SLICES;
}
