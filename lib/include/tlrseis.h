/* The public C API of tlrseis. The library neither prints nor exits. */
#ifndef TLRSEIS_H
#define TLRSEIS_H

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}
#endif
#endif
