/* The public C API of tlrseis: tile low-rank compression of a complex matrix, products with it and
 * least-squares solutions, on the CPU. Whole kernels and their solvers follow further down.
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
    TLRS_ESTOPPED  /* the caller cancelled, or a signal stopped one of the programs */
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

/* Whole kernels: all frequency slices of a survey, on the CPU or a GPU.
 *
 * These calls run the programs' own code on arrays. They may come from any thread, but the process
 * runs one at a time; only repeated products with different kernels overlap. A call on a kernel
 * that is in use is TLRS_EUSAGE. Every result is complete when its call returns. */

/** An open kernel, such as a .tlr file holds. It stays loaded from one call to the next. */
typedef struct tlrs_tlr tlrs_tlr;

typedef enum { TLRS_FLOAT32, TLRS_FLOAT64, TLRS_COMPLEX64, TLRS_COMPLEX128 } tlrs_element;

/** A dense array of up to three axes, of which the last runs fastest. Zero what is not needed. */
typedef struct {
    void *values;
    tlrs_element element;
    int rank;
    int64_t shape[3];
    int on_device; /* The values are in the memory of the kernel's GPU. */
    void *stream;  /* The call first waits for this cudaStream_t, if on_device. */
    /* An input may have this in place of values. It fills `entry`, on the host, with the part of
     * the array at `index` of its first axis, and gives 0 on success. */
    int (*read)(void *state, int64_t index, void *entry);
    void *state;
} tlrs_array;

/** One of a program's options, named without its dashes; _ may stand for -. A list of them ends
 *  with a NULL name, and may be NULL. Set one of the three values:
 *
 *  text    as it is typed on the command line, or "true" or "false" for a flag
 *  array   in place of an input file, or a list of numbers. The file's other datasets are further
 *          arguments, such as "direct/traveltime"; docs/c-api.md gives their defaults.
 *  kernel  in place of a .tlr file */
typedef struct {
    const char *name;
    const char *text;
    const tlrs_array *array;
    const tlrs_tlr *kernel;
} tlrs_argument;

/** The whole struct and any member may be NULL. Each is called on the caller's thread, and the
 *  first two on rank 0 alone. */
typedef struct {
    void *state;
    void (*message)(void *state, int is_warning, const char *text);
    /* `unit` is what is counted. The residual is negative where there is none. */
    void (*progress)(void *state, const char *unit, double done, double total, double residual);
    /* It is asked between steps. Anything but 0 ends the call with TLRS_ESTOPPED, on all ranks. */
    int (*cancel)(void *state);
    /* Asks for the memory of a dataset of the program's output, or of a numeric attribute, which
     * has rank 0. The element and the shape are set, and on_device is 1 if the GPU's memory will
     * do. Set `values`, on_device and `stream`, or leave `values` NULL to do without, and give 0.
     * The memory must last until the call returns. All ranks get whole results. */
    int (*result)(void *state, const char *name, tlrs_array *array);
    /* Gets each member of what the program's --json prints, with its value as JSON. */
    void (*summary)(void *state, const char *key, const char *json);
} tlrs_callbacks;

/** Opens the .tlr files that the arguments called "kernel" name: one, or all of its parts.
 *
 *  Arguments:  "device"        auto, cpu or cuda [auto]
 *              "gpu"           its number [the thread's current one, or the ranks' in turn]
 *              "threads", "memory"   as in the programs
 *              "communicator"  what MPI_Comm_c2f gives [none]. All calls on the kernel but queries
 *                              are then collective. The caller starts MPI and ends it.
 *
 *  They hold for every later call that does not give its own. The caller closes *kernel, which is
 *  NULL after a failure. */
tlrs_status tlrs_tlr_open(const tlrs_argument *arguments, const tlrs_callbacks *callbacks,
                          tlrs_tlr **kernel, tlrs_error *err);

/** As tlr-compress, whose input is the argument "slices"; then opens the kernel, and so takes the
 *  arguments above too. An array [frequency][source][receiver] is read a slice at a time. Without
 *  "output", which a communicator needs, the kernel lives in a file without a name in TMPDIR. */
tlrs_status tlrs_tlr_compress(const tlrs_argument *arguments, const tlrs_callbacks *callbacks,
                              tlrs_tlr **kernel, tlrs_error *err);

/** Writes the kernel as one file, which appears only when whole. */
tlrs_status tlrs_tlr_save(tlrs_tlr *kernel, const char *path, const tlrs_callbacks *callbacks,
                          tlrs_error *err);

/** Accepts NULL. */
void tlrs_tlr_close(tlrs_tlr *kernel);

/** Fills values[count], which must be the right count. One number each: "sources", "receivers",
 *  "slices", "dt", "nt", "nfft", "dimensions", "tolerance", "error", "stored_bytes", "dense_bytes",
 *  and "gpu", which is -1 on the CPU. Arrays: "frequency", "source_xyz", "receiver_xyz" and
 *  "receiver_weight". */
tlrs_status tlrs_tlr_query(const tlrs_tlr *kernel, const char *name, double *values, int64_t count,
                           tlrs_error *err);

/** Decompresses one slice into slice[source][receiver], complex, on the host. Not collective. */
tlrs_status tlrs_tlr_expand(tlrs_tlr *kernel, int64_t index, float *slice, tlrs_error *err);

/** y = K x, the MDC, for TLRS_FLOAT32 arrays [gather][trace][time] of up to nfft samples, which
 *  must not overlap. The workspace is kept, so calls of one shape allocate nothing.
 *
 *  Settings:  "adjoint", "conjugate"  0 or 1, as in mdc-apply [0]
 *             "gain"        multiplies y [1]
 *             "weighted"    0 takes every receiver's weight as 1 [1]
 *             "batch"       most gathers a pass [from the memory]
 *             "time_first"  1 for arrays [time][trace][gather], as PyLops has them [0]
 *             "receiver_start", "source_start"  with time_first, the number of the first sample
 *                           on that side, counted from t = 0 [0] */
tlrs_status tlrs_tlr_apply(tlrs_tlr *kernel, const tlrs_array *x, const tlrs_array *y,
                           const tlrs_setting *settings, const tlrs_callbacks *callbacks,
                           tlrs_error *err);

/** As mdd-invert, marchenko-invert, marchenko-image, marchenko-demultiple and seis-srme, with this
 *  kernel as their first option. The results go to callbacks->result or, if "output" is given, to
 *  that file. */
tlrs_status tlrs_tlr_mdd(tlrs_tlr *down, const tlrs_argument *arguments,
                         const tlrs_callbacks *callbacks, tlrs_error *err);
tlrs_status tlrs_tlr_marchenko(tlrs_tlr *reflection, const tlrs_argument *arguments,
                               const tlrs_callbacks *callbacks, tlrs_error *err);
tlrs_status tlrs_tlr_image(tlrs_tlr *reflection, const tlrs_argument *arguments,
                           const tlrs_callbacks *callbacks, tlrs_error *err);
tlrs_status tlrs_tlr_demultiple(tlrs_tlr *reflection, const tlrs_argument *arguments,
                                const tlrs_callbacks *callbacks, tlrs_error *err);
tlrs_status tlrs_tlr_srme(tlrs_tlr *recording, const tlrs_argument *arguments,
                          const tlrs_callbacks *callbacks, tlrs_error *err);

#ifdef __cplusplus
}
#endif
#endif
