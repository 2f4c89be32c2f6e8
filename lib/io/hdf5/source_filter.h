/* The filter that SRME leaves in its output. */
#ifndef TLRS_IO_HDF5_SOURCE_FILTER_H
#define TLRS_IO_HDF5_SOURCE_FILTER_H

#include "core/survey.h"

/* Gives (*filter)[survey->bin_count], and refuses a file that lacks one of those frequencies. */
tlrs_status tlrs_source_filter_read(tlrs_pool *pool, const char *path, const tlrs_survey *survey,
                                    tlrs_c64 **filter, tlrs_error *err);

#endif
