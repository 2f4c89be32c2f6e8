/* Exchanges the sources and the receivers of compressed slices, and loses nothing. */
#ifndef TLRS_COMPRESS_TRANSPOSE_H
#define TLRS_COMPRESS_TRANSPOSE_H

#include "compress/kernel.h"

/* `tiling` is the matrix's own, with its two sides exchanged. */
tlrs_status tlrs_matrix_transpose(tlrs_pool *pool, const tlrs_matrix *matrix,
                                  const tlrs_tiling *tiling, tlrs_matrix *transposed,
                                  tlrs_error *err);

/* A view of a kernel in files, which must outlive it. Slices are transposed as they are loaded,
 * and the weights come from the positions of the sources. */
tlrs_status tlrs_kernel_transpose(tlrs_pool *pool, const tlrs_kernel *kernel,
                                  tlrs_kernel *transposed, tlrs_error *err);

#endif
