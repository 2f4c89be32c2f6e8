/* A compressed kernel: in one file, in its parts, in files of separate frequencies, or in memory.
 */
#ifndef TLRS_COMPRESS_KERNEL_H
#define TLRS_COMPRESS_KERNEL_H

#include "compress/matrix.h"
#include "io/hdf5/kernel_file.h"
#include "io/input_name.h"

typedef struct {
    const tlrs_kernel_file *file; /* NULL for a kernel in memory */
    int64_t index;                /* in that file */
    double norm, error;
    int64_t stored_bytes;
} tlrs_kernel_slice;

typedef struct tlrs_kernel {
    const char *name; /* for messages */
    tlrs_survey survey;
    int dimensions;
    double tolerance, error, norm; /* the largest of each */
    int64_t stored_bytes, dense_bytes;
    int64_t file_count;
    tlrs_kernel_file *files;     /* their tilings all number the stations as `survey` does */
    tlrs_kernel_slice *slices;   /* by position in survey.bins */
    const tlrs_matrix *resident; /* likewise, for a kernel in memory; NULL otherwise */
    const struct tlrs_kernel *transpose_of; /* see transpose.h; NULL otherwise */
} tlrs_kernel;

static inline bool tlrs_kernel_slice_is_real(const tlrs_kernel *kernel, int64_t index) {
    return tlrs_bin_is_real(&kernel->survey.sampling, kernel->survey.bins[index]);
}

/* Each part has its own order of the stations. A kernel in memory is one part. */
static inline int64_t tlrs_kernel_parts(const tlrs_kernel *kernel) {
    return kernel->resident ? 1 : kernel->file_count;
}

static inline int64_t tlrs_kernel_part(const tlrs_kernel *kernel, int64_t index) {
    return kernel->resident ? 0 : kernel->slices[index].file - kernel->files;
}

static inline const tlrs_tiling *tlrs_kernel_tiling(const tlrs_kernel *kernel, int64_t part) {
    return kernel->resident ? kernel->resident->tiling : kernel->files[part].header.tiling;
}

/* Makes a kernel of matrices[survey->bin_count], which share one tiling and must outlive it. */
tlrs_status tlrs_kernel_hold(tlrs_pool *pool, const char *name, const tlrs_survey *survey,
                             double tolerance, const tlrs_matrix *matrices, tlrs_kernel *kernel,
                             tlrs_error *err);

/* Reads the headers only. A missing, repeated or foreign part is TLRS_EDATA, unless there is a
 * single file and `lone_part` allows it. Not collective. */
tlrs_status tlrs_kernel_open(tlrs_pool *pool, tlrs_names paths, bool lone_part, tlrs_kernel *kernel,
                             tlrs_error *err);

/* Reads and checks slice `index`. */
tlrs_status tlrs_kernel_load(tlrs_pool *pool, const tlrs_kernel *kernel, int64_t index,
                             tlrs_matrix *matrix, tlrs_error *err);

/* The two steps of that. The first needs HDF5, and so the caller's thread; the second does not. */
tlrs_status tlrs_kernel_fetch(tlrs_pool *pool, const tlrs_kernel *kernel, int64_t index,
                              tlrs_located_slice *located, tlrs_error *err);
tlrs_status tlrs_kernel_accept(tlrs_pool *pool, const tlrs_kernel *kernel, int64_t index,
                               tlrs_located_slice *located, tlrs_matrix *matrix, tlrs_error *err);

/* For sizing work: gives a matrix that may have only its tiling and its panels. Their ranks may be
 * anything until the slice has been loaded. */
tlrs_status tlrs_kernel_outline(tlrs_pool *pool, const tlrs_kernel *kernel, int64_t index,
                                tlrs_matrix *matrix, tlrs_error *err);

/* Writes the decompressed slices, holding one at a time. Not collective. */
tlrs_status tlrs_kernel_expand(const tlrs_context *context, const tlrs_kernel *kernel,
                               const char *path, tlrs_error *err);

#endif
