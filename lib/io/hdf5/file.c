#include "io/hdf5/file.h"

#include "io/plain_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CAUSE_LENGTH = 200, READ_SIEVE_BYTES = 4096 };

/* HDF5 1.10 crashes in its exit handler after a failed close, and prints its own errors. */
static void quieten_library(void) {
    H5dont_atexit();
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

static void close_id(void *id) {
    if (H5Iis_valid(*(hid_t *)id) > 0) H5Idec_ref(*(hid_t *)id);
}

hid_t tlrs_h5_own(tlrs_pool *pool, hid_t id) {
    if (id < 0) return id;
    tlrs_error ignored;
    hid_t *kept = tlrs_pool_alloc(pool, 1, sizeof id, &ignored);
    if (!kept) {
        close_id(&id);
        return H5I_INVALID_HID;
    }
    *kept = id;
    return tlrs_pool_defer(pool, close_id, kept, &ignored) == TLRS_OK ? id : H5I_INVALID_HID;
}

/* Keeps the innermost message, or only the system's words if it quotes any. */
static herr_t keep_cause(unsigned depth, const H5E_error2_t *entry, void *cause) {
    static const char quote[] = "error message = '";
    if (depth > 0 || !entry->desc) return 0;
    const char *quoted = strstr(entry->desc, quote);
    const char *text = quoted ? quoted + strlen(quote) : entry->desc;
    snprintf(cause, CAUSE_LENGTH, "%.*s", (int)strcspn(text, quoted ? "'" : ":\n"), text);
    return 0;
}

void tlrs_h5_explain(const tlrs_h5 *file, const char *name, tlrs_error *err) {
    char cause[CAUSE_LENGTH] = "unknown cause";
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_cause, cause);
    if (file->staged)
        tlrs_error_set(err, TLRS_EIO, "%s: cannot be written (%s); check the free space and quota",
                       file->path, cause);
    else if (strstr(cause, "version") || strstr(cause, "datatype class"))
        tlrs_error_set(err, TLRS_EDATA,
                       "%s: %s is damaged or needs a newer HDF5 than this %d.%d (%s); save it "
                       "again with libver='earliest' and complex numbers as a compound of r and i",
                       file->path, name, H5_VERS_MAJOR, H5_VERS_MINOR, cause);
    else
        tlrs_error_set(err, TLRS_EDATA,
                       "%s: %s is damaged or cut short (%s); copy or make the file again",
                       file->path, name, cause);
}

static void close_file(void *object) {
    const tlrs_h5 *file = object;
    if (file->id >= 0) H5Fclose(file->id);
    if (file->checkpoint) close(file->skeleton);
}

static tlrs_status start_file(tlrs_pool *pool, const char *path, tlrs_h5 **file, hid_t *access,
                              tlrs_error *err) {
    quieten_library();
    TLRS_ALLOC(pool, *file, 1, err);
    **file = (tlrs_h5){.id = H5I_INVALID_HID, .path = tlrs_pool_format(pool, err, "%s", path)};
    if (!(*file)->path) return TLRS_ENOMEM;
    *access = tlrs_h5_own(pool, H5Pcreate(H5P_FILE_ACCESS));
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
    H5Pset_file_locking(*access, false, true); /* locks fail on some Lustre and NFS mounts */
#endif
    return TLRS_OK;
}

tlrs_status tlrs_h5_open(tlrs_pool *pool, const char *path, tlrs_h5 **file, tlrs_error *err) {
    tlrs_format format;
    hid_t access;
    TLRS_TRY(tlrs_format_of(path, &format, err));
    if (format != TLRS_FORMAT_HDF5)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: is not an HDF5 file but %s; %s", path,
                         tlrs_format_name(format),
                         format == TLRS_FORMAT_UNKNOWN   ? "bring SEG-Y and SU in with seis-import"
                         : format == TLRS_FORMAT_PACKED  ? "unpack it first"
                         : format == TLRS_FORMAT_NETCDF3 ? "convert it with nccopy -k nc4"
                                                         : "give an HDF5 file here");
    TLRS_TRY(start_file(pool, path, file, &access, err));
    TLRS_ALLOC(pool, (*file)->scales, TLRS_KEPT_SCALES, err);
    H5Pset_sieve_buf_size(access, READ_SIEVE_BYTES); /* so that a column costs a page a row */
    (*file)->id = H5Fopen(path, H5F_ACC_RDONLY, access);
    if ((*file)->id < 0) return tlrs_h5_fail(*file, "the file", err);
    return tlrs_pool_defer(pool, close_file, *file, err);
}

static tlrs_status make_skeleton(tlrs_h5 *file, const tlrs_context *context, tlrs_error *err) {
    file->skeleton = open(file->staged->temporary, O_RDONLY | O_CLOEXEC);
    if (file->skeleton < 0) return tlrs_output_refuse(file->path, errno, err);
    file->checkpoint = context->checkpoint;
    unlink(file->staged->temporary);
    return tlrs_checkpoint_begin(file->checkpoint, err);
}

tlrs_status tlrs_h5_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                           tlrs_h5 **file, tlrs_error *err) {
    hid_t access;
    TLRS_TRY(start_file(pool, path, file, &access, err));
    TLRS_TRY(tlrs_staged_file_begin(pool, path, &(*file)->staged, err));
    H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
    H5Pset_sieve_buf_size(access, 0); /* a full disk then shows in the write, not in H5Dclose */
    H5Pset_fclose_degree(access, H5F_CLOSE_STRONG);
    (*file)->id = H5Fcreate((*file)->staged->temporary, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    if ((*file)->id < 0) return tlrs_h5_fail(*file, path, err);
    TLRS_TRY(tlrs_pool_defer(pool, close_file, *file, err));
    if (tlrs_checkpoint_covers(context->checkpoint, path))
        TLRS_TRY(make_skeleton(*file, context, err));
    (*file)->command = context->command;
    return tlrs_h5_write_text(*file, "tlrseis_version", TLRS_VERSION, err);
}

tlrs_status tlrs_h5_commit(tlrs_h5 *file, tlrs_error *err) {
    /* Last, because its length differs between the runs of one job and would move the regions. */
    if (file->command) TLRS_TRY(tlrs_h5_write_text(file, "command", file->command, err));
    if (file->checkpoint)
        TLRS_TRY(tlrs_h5_write_text(file, TLRS_IDENTITY_ATTRIBUTE,
                                    tlrs_checkpoint_identity(file->checkpoint), err));
    if (H5Fflush(file->id, H5F_SCOPE_LOCAL) < 0) return tlrs_h5_fail(file, file->path, err);
    const herr_t closed = H5Fclose(file->id);
    file->id = H5I_INVALID_HID;
    if (closed < 0) return tlrs_h5_fail(file, file->path, err);
    return file->checkpoint ? tlrs_checkpoint_commit(file->checkpoint, file->skeleton, err)
                            : tlrs_staged_file_commit(file->staged, err);
}

/* A link whose object cannot be opened counts, so that reading it reports why. */
int tlrs_h5_descriptor(const tlrs_h5 *file) {
    TLRS_SCRATCH(scratch);
    int *descriptor;
    const hid_t access = tlrs_h5_own(scratch, H5Fget_access_plist(file->id));
    return H5Pget_driver(access) == H5FD_SEC2 &&
                   H5Fget_vfd_handle(file->id, access, (void **)&descriptor) >= 0
               ? *descriptor
               : -1;
}

bool tlrs_h5_has_dataset(const tlrs_h5 *file, const char *name) {
    if (H5Lexists(file->id, name, H5P_DEFAULT) <= 0) return false;
    hid_t object = H5Oopen(file->id, name, H5P_DEFAULT);
    const bool found = object < 0 || H5Iget_type(object) == H5I_DATASET;
    close_id(&object);
    return found;
}

bool tlrs_h5_has_attribute(const tlrs_h5 *file, const char *name) {
    return H5Aexists(file->id, name) > 0;
}

tlrs_status tlrs_h5_read_number(const tlrs_h5 *file, const char *name, double *value,
                                tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    if (H5Aexists(file->id, name) == 0)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has no attribute %s; add it to the file's root",
                         file->path, name);
    const hid_t attribute = tlrs_h5_own(scratch, H5Aopen(file->id, name, H5P_DEFAULT));
    if (attribute < 0) return tlrs_h5_fail(file, name, err);
    const H5T_class_t kind = H5Tget_class(tlrs_h5_own(scratch, H5Aget_type(attribute)));
    if (H5Sget_simple_extent_npoints(tlrs_h5_own(scratch, H5Aget_space(attribute))) != 1 ||
        (kind != H5T_INTEGER && kind != H5T_FLOAT) ||
        H5Aread(attribute, H5T_NATIVE_DOUBLE, value) < 0 || !isfinite(*value))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: attribute %s is not one finite number; store it as one", file->path,
                         name);
    return TLRS_OK;
}

tlrs_status tlrs_h5_read_integer(const tlrs_h5 *file, const char *name, int64_t least, int64_t most,
                                 int64_t *value, tlrs_error *err) {
    double number;
    TLRS_TRY(tlrs_h5_read_number(file, name, &number, err));
    hid_t attribute = H5Aopen(file->id, name, H5P_DEFAULT);
    /* Read again, since a double does not hold every integer. */
    const bool whole = number == floor(number) && fabs(number) <= 0x1p63 &&
                       H5Aread(attribute, H5T_NATIVE_INT64, value) >= 0;
    close_id(&attribute);
    if (whole && *value >= least && *value <= most) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: attribute %s is %.15g; it must be a whole number from %" PRId64
                     " to %" PRId64,
                     file->path, name, number, least, most);
}

static tlrs_status write_attribute(const tlrs_h5 *file, const char *owner, const char *name,
                                   hid_t type, const void *value, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const hid_t object = tlrs_h5_own(scratch, H5Oopen(file->id, owner, H5P_DEFAULT));
    const hid_t space = tlrs_h5_own(scratch, H5Screate(H5S_SCALAR));
    if (H5Aexists(object, name) > 0) H5Adelete(object, name);
    const hid_t attribute =
        tlrs_h5_own(scratch, H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    if (attribute < 0 || H5Awrite(attribute, type, value) < 0) return tlrs_h5_fail(file, name, err);
    return TLRS_OK;
}

tlrs_status tlrs_h5_write_number(const tlrs_h5 *file, const char *name, double value,
                                 tlrs_error *err) {
    return write_attribute(file, "/", name, H5T_NATIVE_DOUBLE, &value, err);
}

tlrs_status tlrs_h5_write_integer(const tlrs_h5 *file, const char *name, int64_t value,
                                  tlrs_error *err) {
    return write_attribute(file, "/", name, H5T_NATIVE_INT64, &value, err);
}

tlrs_status tlrs_h5_annotate(const tlrs_h5 *file, const char *owner, const char *name,
                             const char *text, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const hid_t type = tlrs_h5_own(scratch, H5Tcopy(H5T_C_S1));
    H5Tset_size(type, strlen(text) + 1);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return write_attribute(file, owner, name, type, text, err);
}

tlrs_status tlrs_h5_write_text(const tlrs_h5 *file, const char *name, const char *text,
                               tlrs_error *err) {
    return tlrs_h5_annotate(file, "/", name, text, err);
}

const char *tlrs_h5_annotation(tlrs_pool *pool, const tlrs_h5 *file, const char *owner,
                               const char *name) {
    tlrs_error ignored;
    const hid_t attribute =
        tlrs_h5_own(pool, H5Aopen_by_name(file->id, owner, name, H5P_DEFAULT, H5P_DEFAULT));
    const hid_t type = tlrs_h5_own(pool, H5Aget_type(attribute));
    if (H5Tget_class(type) != H5T_STRING ||
        H5Sget_simple_extent_npoints(tlrs_h5_own(pool, H5Aget_space(attribute))) != 1)
        return NULL;
    char *text = NULL;
    if (H5Tis_variable_str(type) <= 0) {
        text = tlrs_pool_alloc(pool, (int64_t)H5Tget_size(type) + 1, 1, &ignored);
        return text && H5Aread(attribute, type, text) >= 0 ? text : NULL;
    }
    if (H5Aread(attribute, type, (void *)&text) < 0 || !text) return NULL;
    const char *copy = tlrs_pool_format(pool, &ignored, "%s", text);
    H5free_memory(text);
    return copy;
}
