/* How a .tlr file lays out its header and slices on the disk, which is apart from their layout in
 * memory. Each format version has a decoder, and the newest has the encoder too. */
#ifndef TLRS_IO_HDF5_KERNEL_FORMAT_H
#define TLRS_IO_HDF5_KERNEL_FORMAT_H

#include "io/hdf5/array.h"
#include "io/hdf5/kernel_file.h"

typedef struct tlrs_kernel_decoder {
    /* Fills file->header, and refuses it if it fails its checksum. */
    tlrs_status (*read_header)(tlrs_pool *pool, tlrs_kernel_file *file, tlrs_error *err);
    /* Fills the factors' counts, and their arrays or else the offsets of those. */
    tlrs_status (*read_slice)(tlrs_pool *pool, const tlrs_kernel_file *file, int64_t bin,
                              bool only_panels, tlrs_located_slice *slice, tlrs_error *err);
    /* The checksum of the bytes that these factors have on the disk. It calls no HDF5. */
    uint32_t (*checksum)(const tlrs_factors *factors);
} tlrs_kernel_decoder;

extern const tlrs_kernel_decoder tlrs_kernel_decoder_1;

/* Writes slice `index`, and notes its stored bytes in the header. Arrays that are NULL are on the
 * disk already, from an earlier run, and only their datasets are made. */
tlrs_status tlrs_kernel_encode_slice(tlrs_kernel_file *file, int64_t index, tlrs_factors factors,
                                     tlrs_error *err);
tlrs_status tlrs_kernel_encode_header(tlrs_kernel_file *file, tlrs_error *err);

/* Reports damage; `part` says which. */
tlrs_status tlrs_kernel_file_refuse(const tlrs_kernel_file *file, const char *part,
                                    tlrs_error *err);

#endif
