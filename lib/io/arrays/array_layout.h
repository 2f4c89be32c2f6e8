/* What a user says about traces that NumPy saved. Whatever is 0 or NULL comes from the file. */
#ifndef TLRS_IO_ARRAYS_ARRAY_LAYOUT_H
#define TLRS_IO_ARRAYS_ARRAY_LAYOUT_H

typedef struct {
    const char *axes;                /* such as "rst" */
    const char *sources, *receivers; /* a table, FILE:/name or a grid */
    const char *geometry;            /* a file with stations and perhaps times */
    double dt;
} tlrs_array_layout;

#endif
