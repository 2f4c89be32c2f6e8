/* The public C API of tlrseis: tile low-rank compression of a complex matrix, products with it and
 * least-squares solutions, on the CPU.
 *
 * Matrices are column-major, in single precision, with each real part followed by its imaginary
 * part, as in an array of float _Complex or std::complex<float>. A stride is the distance from one
 * column to the next, in complex values. No pointer to the caller's data is kept.
 *
 * The library neither prints nor exits. A call that fails gives its status and fills *err, unless
 * err is NULL. Different matrices may be used from different threads at once; one matrix may not.
 * During a call OpenBLAS is set to one thread; its setting and OpenMP's are then put back. */
#ifndef TLRSEIS_H
#define TLRSEIS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Later releases may add values. */
typedef enum {
    TLRS_OK = 0,
    TLRS_EUSAGE,   /* arguments that make no sense, whatever the data */
    TLRS_EDATA,    /* an input is malformed, damaged, or does not fit another */
    TLRS_EIO,      /* a file cannot be opened, read or written */
    TLRS_ENOMEM,   /* too little host or GPU memory */
    TLRS_EDEVICE,  /* the GPU is missing or failed */
    TLRS_ENUMERIC, /* a tolerance is out of reach, or a solver diverged */
    TLRS_ESTOPPED  /* a signal stopped one of the programs */
} tlrs_status;

/** Filled in by a call that fails: one line that names the file, the cause and the remedy. */
typedef struct {
    tlrs_status status;
    char text[1024];
} tlrs_error;

/** The library's release, such as "0.1.0". */
const char *tlrs_version(void);

/** A list of settings ends with a NULL name; a NULL list keeps every default.
 *  An unknown name, or a value out of range, is TLRS_EUSAGE. */
typedef struct {
    const char *name;
    double value;
} tlrs_setting;

/** A compressed matrix. */
typedef struct tlrs_lowrank tlrs_lowrank;

/** Compresses a[rows x columns], so that |a - result|_F <= tolerance |a|_F, rounding included.
 *
 *  row_xyz[rows][3] and column_xyz[columns][3] give each row and column a position, by which
 *  neighbours are put in one tile. Either may be NULL, and tiles then follow the given order.
 *  Products and solutions always use the given order.
 *
 *  Settings:  "tolerance"  1e-12 to 0.99 [1e-2]
 *             "tile"       rows and columns of a tile, 1 to 1024 [128]
 *             "threads"    for this and every later call on the matrix [OpenMP's number]
 *
 *  It takes one more copy of `a` while it works. The caller frees *matrix, which is NULL after a
 *  failure. NaN or Inf is TLRS_EDATA. */
tlrs_status tlrs_lowrank_compress(int64_t rows, int64_t columns, const float *a, int64_t a_stride,
                                  const double *row_xyz, const double *column_xyz,
                                  const tlrs_setting *settings, tlrs_lowrank **matrix,
                                  tlrs_error *err);

/** Accepts NULL. */
void tlrs_lowrank_free(tlrs_lowrank *matrix);

/** Gives "rows", "columns", "stored_bytes", or "error": the measured |a - result|_F / |a|_F. */
tlrs_status tlrs_lowrank_query(const tlrs_lowrank *matrix, const char *name, double *value,
                               tlrs_error *err);

typedef enum { TLRS_APPLY_FORWARD = 0, TLRS_APPLY_ADJOINT = 1 } tlrs_direction;

/** y = A x, or y = A^H x, for `count` columns of x. Many at once are faster than one by one.
 *  x and y must not overlap. NaN or Inf in x is TLRS_EDATA, and in y TLRS_ENUMERIC. */
tlrs_status tlrs_lowrank_apply(tlrs_lowrank *matrix, tlrs_direction direction, int64_t count,
                               const float *x, int64_t x_stride, float *y, int64_t y_stride,
                               tlrs_error *err);

/** Minimises |A x - b|^2 + (damp |x|)^2 by LSQR from x = 0, for each of `count` columns of b.
 *
 *  Settings:  "iterations"  most steps, 1 to 100000 [30]
 *             "stop"        end a column when its gradient has fallen by this factor [1e-6]
 *             "damp"        in the units of A [0]
 *
 *  Reaching the last step is no failure. Unless NULL, residuals[count] gets |A x - b| / |b| and
 *  iterations[count] the steps taken. b and x must not overlap. */
tlrs_status tlrs_lowrank_solve(tlrs_lowrank *matrix, int64_t count, const float *b,
                               int64_t b_stride, float *x, int64_t x_stride,
                               const tlrs_setting *settings, double *residuals, int64_t *iterations,
                               tlrs_error *err);

#ifdef __cplusplus
}
#endif

#include "tlrseis_control.h"

#endif
