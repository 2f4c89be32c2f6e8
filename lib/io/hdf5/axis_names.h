/* The order of a dataset's axes, as its dimension scales or labels name them. For lib/io alone. */
#ifndef TLRS_IO_HDF5_AXIS_NAMES_H
#define TLRS_IO_HDF5_AXIS_NAMES_H

#include "io/hdf5/array.h"

/* An axis plays this role if the coordinates lie along it too, or else if its name has one of the
 * words. */
typedef struct {
    const char *coordinates; /* a dataset's name; may be NULL or absent */
    const char *words;       /* in lower case, between spaces */
} tlrs_axis_role;

typedef struct {
    int axis[3];   /* of each role, as stored */
    bool is_named; /* The names settle the order. Otherwise it is that of the roles. */
    bool is_moved; /* Some name is not where the roles' own order would have it. */
} tlrs_axis_order;

/* Assigns the roles to the array's first `count` axes, at most 3. */
tlrs_axis_order tlrs_h5_axis_order(const tlrs_h5_array *array, int count,
                                   const tlrs_axis_role *roles);

/* The two roles of a table of coordinates: the station, and x, y or z. */
extern const tlrs_axis_role tlrs_station_roles[2];

/* Refuses a table of coordinates whose labels put x, y and z in another order. */
tlrs_status tlrs_h5_check_components(const tlrs_h5_array *table, tlrs_error *err);

/* Whether a dataset only stands for a netCDF dimension, and has no values. */
bool tlrs_h5_is_bare_dimension(const tlrs_h5 *file, const char *name);

#endif
