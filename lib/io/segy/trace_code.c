#include "io/segy/trace_code.h"

typedef struct {
    int first, last;
    tlrs_trace_kind kind;
    const char *name;
} code_range;

/* The last row takes every other code. */
static const code_range ranges[] = {{0, 1, TLRS_TRACE_SEISMIC, "seismic"},
                                    {2, 2, TLRS_TRACE_DEAD, "dead"},
                                    {3, 3, TLRS_TRACE_DUMMY, "dummy"},
                                    {4, 4, TLRS_TRACE_RECORDER, "time break"},
                                    {5, 5, TLRS_TRACE_RECORDER, "uphole"},
                                    {6, 6, TLRS_TRACE_RECORDER, "sweep"},
                                    {7, 7, TLRS_TRACE_RECORDER, "timing"},
                                    {8, 8, TLRS_TRACE_RECORDER, "water break"},
                                    {9, 10, TLRS_TRACE_OTHER, "gun signature"},
                                    {11, 11, TLRS_TRACE_SEISMIC, "pressure"},
                                    {12, 12, TLRS_TRACE_SEISMIC, "vertical"},
                                    {13, 13, TLRS_TRACE_SEISMIC, "crossline"},
                                    {14, 14, TLRS_TRACE_SEISMIC, "inline"},
                                    {15, 15, TLRS_TRACE_SEISMIC, "rotated vertical"},
                                    {16, 16, TLRS_TRACE_SEISMIC, "transverse"},
                                    {17, 17, TLRS_TRACE_SEISMIC, "radial"},
                                    {18, 21, TLRS_TRACE_OTHER, "vibrator signal"},
                                    {22, 24, TLRS_TRACE_OTHER, "pairs of values"},
                                    {25, 25, TLRS_TRACE_OTHER, "depth domain"},
                                    {26, 38, TLRS_TRACE_OTHER, "not seismic"},
                                    {39, 41, TLRS_TRACE_SEISMIC, "rotation"},
                                    {109, 109, TLRS_TRACE_OTHER, "autocorrelation"},
                                    {110, 122, TLRS_TRACE_TRANSFORMED, "spectrum or complex"},
                                    {123, 125, TLRS_TRACE_TRANSFORMED, "attribute"},
                                    {130, 130, TLRS_TRACE_OTHER, "depth domain"},
                                    {201, 202, TLRS_TRACE_TRANSFORMED, "packed"},
                                    {-1, -1, TLRS_TRACE_OTHER, "other"},
                                    {0, 0, TLRS_TRACE_SEISMIC, "unassigned"}};

static const code_range *range_of(int code) {
    const code_range *range = ranges, *last = ranges + sizeof ranges / sizeof *ranges - 1;
    while (range < last && (code < range->first || code > range->last)) range++;
    return range;
}

tlrs_trace_kind tlrs_trace_kind_of(int code) {
    return range_of(code)->kind;
}

const char *tlrs_trace_code_name(int code) {
    return range_of(code)->name;
}
