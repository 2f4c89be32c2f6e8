/* Checked access to HDF5 files, for lib/io alone. Messages name the file and the dataset. */
#ifndef TLRS_IO_HDF5_FILE_H
#define TLRS_IO_HDF5_FILE_H

#include "core/scratch.h"
#include "io/output/checkpoint.h"
#include "io/output/staged_file.h"

#include <hdf5.h>

/* HDF5 searches the whole file for the name of a dimension scale, so the names found are kept. */
typedef struct {
    hobj_ref_t reference;
    char name[256];
} tlrs_h5_scale;
enum { TLRS_KEPT_SCALES = 8 };

typedef struct tlrs_h5 {
    hid_t id;
    const char *path;         /* as the user gave it */
    tlrs_staged_file *staged; /* NULL when reading */
    const char *command;
    tlrs_h5_scale *scales;       /* [TLRS_KEPT_SCALES] when reading */
    tlrs_checkpoint *checkpoint; /* if set, the HDF5 file is only the skeleton of the output */
    int skeleton;                /* its descriptor */
} tlrs_h5;

/* Read-only and without file locks; the pool closes it. */
tlrs_status tlrs_h5_open(tlrs_pool *pool, const char *path, tlrs_h5 **file, tlrs_error *err);

/* Starts a staged output in the HDF5 1.8 format, whose metadata carry checksums, and records the
 * command and version. Unless committed, it vanishes with the pool. If the context has a
 * checkpoint for this path, the file is written through that. */
tlrs_status tlrs_h5_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                           tlrs_h5 **file, tlrs_error *err);

/* Closes the file and gives it its name. */
tlrs_status tlrs_h5_commit(tlrs_h5 *file, tlrs_error *err);

/* HDF5's own descriptor of the file, for reading at an offset; -1 if it has none. */
int tlrs_h5_descriptor(const tlrs_h5 *file);

bool tlrs_h5_has_dataset(const tlrs_h5 *file, const char *name);
bool tlrs_h5_has_attribute(const tlrs_h5 *file, const char *name); /* of the root, as below */

/* Reads a whole dataset of `rank` axes into the pool, converted to `type`. An entry of `shape`
 * that is 0 or more is required; one that is -1 is filled in. */
tlrs_status tlrs_h5_read(tlrs_pool *pool, const tlrs_h5 *file, const char *name, hid_t type,
                         int rank, int64_t *shape, void **values, tlrs_error *err);

/* Writes a whole contiguous dataset of `type`, making any groups in its name. */
tlrs_status tlrs_h5_write(const tlrs_h5 *file, const char *name, hid_t type, int rank,
                          const int64_t *shape, const void *values, tlrs_error *err);

tlrs_status tlrs_h5_read_number(const tlrs_h5 *file, const char *name, double *value,
                                tlrs_error *err);
/* Refuses a value that is not whole or lies outside [least, most]. */
tlrs_status tlrs_h5_read_integer(const tlrs_h5 *file, const char *name, int64_t least, int64_t most,
                                 int64_t *value, tlrs_error *err);

tlrs_status tlrs_h5_write_number(const tlrs_h5 *file, const char *name, double value,
                                 tlrs_error *err);
tlrs_status tlrs_h5_write_integer(const tlrs_h5 *file, const char *name, int64_t value,
                                  tlrs_error *err);
/* A fixed-length string, which unlike a variable one is covered by the metadata's checksum. */
tlrs_status tlrs_h5_write_text(const tlrs_h5 *file, const char *name, const char *text,
                               tlrs_error *err);

/* Makes the pool close a new identifier. Returns that identifier, or a negative one if it
 * is invalid or memory has run out. */
hid_t tlrs_h5_own(tlrs_pool *pool, hid_t id);

/* Reports the HDF5 call that has just failed on `name`. Closing anything first loses the cause. */
void tlrs_h5_explain(const tlrs_h5 *file, const char *name, tlrs_error *err);
static inline tlrs_status tlrs_h5_fail(const tlrs_h5 *file, const char *name, tlrs_error *err) {
    tlrs_h5_explain(file, name, err);
    return file->staged ? TLRS_EIO : TLRS_EDATA;
}

/* As tlrs_h5_write_text, for an attribute of the dataset or group `owner`. */
tlrs_status tlrs_h5_annotate(const tlrs_h5 *file, const char *owner, const char *name,
                             const char *text, tlrs_error *err);

/* A text attribute of `owner`, or NULL if there is none. */
const char *tlrs_h5_annotation(tlrs_pool *pool, const tlrs_h5 *file, const char *owner,
                               const char *name);

#endif
