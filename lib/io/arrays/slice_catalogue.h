/* Where each slice of a survey lies among the user's files. For the readers of arrays alone. */
#ifndef TLRS_IO_ARRAYS_SLICE_CATALOGUE_H
#define TLRS_IO_ARRAYS_SLICE_CATALOGUE_H

#include "io/arrays/complex_array.h"
#include "io/slices.h"

/* One stored array, which holds one slice or several. */
typedef struct {
    const char *path, *dataset, *imaginary;
    int frequency_axis, source_axis, receiver_axis; /* as stored; the first may be -1 */
    int64_t slice_count;
    int64_t slices_per_chunk; /* so many slices cost no more to read than one */
    bool real_only, reversed;
    bool is_named,
        names_overruled; /* The file names the order of its axes; a setting gives another. */
    tlrs_survey_map map; /* each member is NULL if those stations are in the survey's order */
} tlrs_slice_array;

typedef struct {
    const tlrs_slice_array *array;
    int64_t position, bin;
} tlrs_slice_place;

/* Fills the survey, and gives the place of each of its bins. */
tlrs_status tlrs_slice_catalogue(tlrs_pool *pool, const tlrs_context *context, tlrs_names inputs,
                                 const tlrs_slice_dialect *dialect, tlrs_survey *survey,
                                 tlrs_slice_place **places, tlrs_error *err);

/* What the options say of the survey; the rest is left zero. */
tlrs_status tlrs_survey_from_options(tlrs_pool *pool, const tlrs_slice_dialect *dialect,
                                     tlrs_survey *survey, tlrs_error *err);

/* Completes that from a file, but for the bins. *transposed tells of coordinates stored [3][n]
 * in a file that does not say its axes are reversed. */
tlrs_status tlrs_survey_from_file(tlrs_pool *pool, const tlrs_variables *file,
                                  tlrs_convention convention, tlrs_survey *survey, bool *transposed,
                                  tlrs_error *err);

/* Takes [n][3] or [3][n], and sets *transposed for the latter. PyLops' [2][n] are x and z. */
tlrs_status tlrs_stations_from_variable(tlrs_pool *pool, const tlrs_variables *file,
                                        const char *name, tlrs_stations *stations, bool *transposed,
                                        tlrs_error *err);

/* The sources or the receivers, from a text table, FILE:/name or a grid. */
tlrs_status tlrs_stations_from_option(tlrs_pool *pool, bool sources, const char *text,
                                      tlrs_stations *stations, tlrs_error *err);

/* A vector from a text table or from FILE:/name. */
tlrs_status tlrs_vector_from_option(tlrs_pool *pool, const char *text, tlrs_small_array *vector,
                                    tlrs_error *err);

/* Whether the file's own list of frequencies is the one to follow. */
static inline bool tlrs_lists_frequencies(const tlrs_variables *file,
                                          const tlrs_slice_dialect *dialect) {
    return !dialect->frequencies && !dialect->first_bin && tlrs_variables_find(file, "frequency");
}

/* The arrays of one file. */
typedef struct {
    int64_t count;
    tlrs_slice_array *items; /* sorted by number */
    int64_t lowest_number;   /* if there are several */
} tlrs_slice_arrays;

/* Chooses the datasets, `wanted` being a name, the start of several, or NULL. */
tlrs_status tlrs_slice_datasets(tlrs_pool *pool, const tlrs_variables *file, const char *wanted,
                                const tlrs_slice_dialect *dialect, tlrs_slice_arrays *arrays,
                                tlrs_error *err);

/* Fills in a chosen array's layout, and checks it against the stations. */
tlrs_status tlrs_slice_layout(const tlrs_variables *file, const char *axes, bool transposed,
                              const tlrs_survey *survey, tlrs_slice_array *array, tlrs_error *err);

#endif
