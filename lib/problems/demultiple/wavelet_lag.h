/* Finds the wavelet of a gather by correlating it with R, which has none. At the shot's own station
 * that leaves the wavelet, convolved with something symmetric in time. */
#ifndef TLRS_PROBLEMS_DEMULTIPLE_WAVELET_LAG_H
#define TLRS_PROBLEMS_DEMULTIPLE_WAVELET_LAG_H

#include "problems/demultiple/sweep.h"

/* Collective over the job's group. Gives the seconds by which the wavelet of the sweep's first
 * gather, which is `number` in the input, lags behind its shot; 0 where the data cannot tell.
 * `half_length` is that of the wavelet. */
double tlrs_wavelet_lag(tlrs_sweep *sweep, int64_t number, double half_length);

#endif
