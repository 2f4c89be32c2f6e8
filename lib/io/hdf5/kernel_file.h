/* One .tlr file; docs/kernel-format.md is its specification. Not collective. */
#ifndef TLRS_IO_HDF5_KERNEL_FILE_H
#define TLRS_IO_HDF5_KERNEL_FILE_H

#include "core/context.h"
#include "core/factors.h"
#include "core/survey.h"
#include "core/tiling.h"
#include "io/parameters.h"

enum { TLRS_KERNEL_FORMAT_VERSION = 1 };

typedef struct {
    tlrs_survey survey; /* with weights; its bins are this file's, and may be none */
    tlrs_tiling tiling[2];
    int64_t dimensions;
    double tolerance;
    int64_t part_index, part_count;
    int64_t set_id;        /* shared by the parts of one kernel */
    int64_t data_checksum; /* shared by parts made from the same data; 0 if it is not known */
    /* Each of these has an entry for each slice, and is the writer's to fill. */
    double *unit, *norm, *error;
    int64_t *stored_bytes;
    uint32_t *checksum;
    /* A denoised kernel has each slice's level of noise, and the noise's energy in all slices at
     * each source and then each receiver. The writer fills both. */
    bool denoised;
    double *noise, *station_noise;
} tlrs_kernel_header;

typedef struct {
    tlrs_kernel_header header;
    const char *path;
    int64_t written;              /* slices, those of a resumed job's earlier runs included */
    struct tlrs_slice_note *note; /* The writer keeps here what a checkpoint gets of a slice. */
    struct tlrs_h5 *h5;
    const struct tlrs_kernel_decoder *decoder; /* of its format version */
} tlrs_kernel_file;

/* Reads the header, and checks its checksum and its consistency. */
tlrs_status tlrs_kernel_file_open(tlrs_pool *pool, const char *path, tlrs_kernel_file *file,
                                  tlrs_error *err);

/* A slice whose values may still be in the file. */
typedef struct {
    tlrs_factors factors;
    int descriptor;
    int64_t offset[TLRS_PRECISION_COUNT]; /* of the arrays that are NULL */
} tlrs_located_slice;

/* These read one slice, which may be damaged until tlrs_kernel_file_check has passed it. The second
 * calls no HDF5, so any thread may do it. */
tlrs_status tlrs_kernel_file_locate(tlrs_pool *pool, const tlrs_kernel_file *file, int64_t index,
                                    tlrs_located_slice *slice, tlrs_error *err);
tlrs_status tlrs_kernel_file_read_values(tlrs_pool *pool, const tlrs_kernel_file *file,
                                         tlrs_located_slice *slice, tlrs_error *err);

/* Reads only the slice's panels, which nothing checks. */
tlrs_status tlrs_kernel_file_read_panels(tlrs_pool *pool, const tlrs_kernel_file *file,
                                         int64_t index, tlrs_factors *factors, tlrs_error *err);

/* Calls no HDF5, so any thread may do this. */
tlrs_status tlrs_kernel_file_check(const tlrs_kernel_file *file, int64_t index,
                                   const tlrs_factors *factors, tlrs_error *err);

/* Unless committed, the file vanishes with the pool. `order` and `precision` are for people. */
tlrs_status tlrs_kernel_file_create(tlrs_pool *pool, const tlrs_context *context, const char *path,
                                    const tlrs_kernel_header *header, const char *order,
                                    const char *precision, tlrs_kernel_file *file, tlrs_error *err);

/* Creating a file takes up the slices that earlier runs saved, as far as the first note of another
 * kind. A job that has recalled such a note of its own calls this to go on. */
tlrs_status tlrs_kernel_file_recall(tlrs_kernel_file *file, tlrs_error *err);

/* Adds slice number file->written, and saves the progress. */
tlrs_status tlrs_kernel_file_append(tlrs_kernel_file *file, const tlrs_factors *factors,
                                    tlrs_error *err);

/* The same, with the noise that was dropped. That counts only in a denoised kernel. */
tlrs_status tlrs_kernel_file_append_denoised(tlrs_kernel_file *file, const tlrs_factors *factors,
                                             tlrs_noise noise, tlrs_error *err);

tlrs_status tlrs_kernel_file_record(tlrs_kernel_file *file, const tlrs_parameter *parameters,
                                    tlrs_error *err);

tlrs_status tlrs_kernel_file_commit(tlrs_kernel_file *file, tlrs_error *err);

#endif
