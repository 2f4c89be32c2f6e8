/* Named axes, units and coordinates, in the form that h5py, xarray and ncdump understand. */
#ifndef TLRS_IO_HDF5_AXES_H
#define TLRS_IO_HDF5_AXES_H

#include "core/survey.h"
#include "io/hdf5/rows.h"
#include "io/parameters.h"

typedef struct {
    const char *name, *description;
    const char *units;                /* may be NULL */
    const char *axes[TLRS_MOST_AXES]; /* written earlier by tlrs_h5_write_axis */
} tlrs_h5_label;

/* A dimension scale that holds `values`, or 0, 1, ... if that is NULL. */
tlrs_status tlrs_h5_write_axis(const tlrs_h5 *file, const tlrs_h5_label *label, int64_t count,
                               const double *values, tlrs_error *err);

/* Gives an existing dataset its description, units and axes. */
tlrs_status tlrs_h5_describe(const tlrs_h5 *file, const tlrs_h5_label *label, tlrs_error *err);

/* Writes the axis `noun`, such as "source", and the coordinates NOUN_xyz. */
tlrs_status tlrs_h5_write_stations(const tlrs_h5 *file, const char *noun,
                                   const tlrs_stations *stations, tlrs_error *err);

tlrs_status tlrs_h5_write_parameters(const tlrs_h5 *file, const tlrs_parameter *parameters,
                                     tlrs_error *err);

/* Reads coordinates [count][3] and checks them. */
tlrs_status tlrs_h5_read_stations(tlrs_pool *pool, const tlrs_h5 *file, const char *name,
                                  int64_t count, tlrs_stations *stations, tlrs_error *err);

/* Reads `count` finite values, in our units. */
tlrs_status tlrs_h5_read_axis(tlrs_pool *pool, const tlrs_h5 *file, const char *name,
                              tlrs_quantity quantity, int64_t count, double **values,
                              tlrs_error *err);

/* Opens real values on three axes, none of them empty or longer than `most`. */
tlrs_status tlrs_h5_open_volume(tlrs_pool *pool, const tlrs_h5 *file, const char *name,
                                tlrs_quantity quantity, const tlrs_axis_role roles[3], int64_t most,
                                tlrs_h5_rows *volume, tlrs_error *err);

#endif
