/* A plane wave at the angle a, with k = omega / velocity, leaves or reaches the depth z with the
 * factor i g, where g = 2 sin(k z cos a). Pressure from a point source is then
 *
 *     (i g at the source) (i g at the receiver) R / cos a
 *
 * where R is the response at the surface. These factors are divided out in two steps. The first
 * takes each trace alone, and restores the low frequencies as if the waves were vertical. Gaps can
 * then be infilled, so that the second, which needs the angles, sees whole gathers. */
#ifndef TLRS_SURVEY_REGULAR_DEGHOST_H
#define TLRS_SURVEY_REGULAR_DEGHOST_H

#include "survey/regular/pair_table.h"

/* The first step. Thread-safe. */
void tlrs_deghost_trace(const tlrs_assembly *assembly, const tlrs_trace_target *axis,
                        const tlrs_trace_header *header, tlrs_c32 *spectrum);

/* The ghosts are part of the wavelet, so the water level is a floor on the product of their
 * spectra. Fills factors[bin] with the further damping that this asks for. */
void tlrs_deghost_water_level(const tlrs_assembly *assembly, const tlrs_trace_target *axis,
                              const double *wavelet_size, double *factors);

/* The second step, at the receivers of shot gathers or at the sources of receiver gathers. It also
 * takes that end from the surface to the stations' mean depth. The tables may be the same. */
tlrs_status tlrs_deghost_gathers(const tlrs_assembly *assembly, const tlrs_trace_target *axis,
                                 tlrs_gather_key key, const tlrs_pair_table *from,
                                 const tlrs_pair_table *to, tlrs_error *err);

#endif
