/* Looks at a few traces' 4-byte samples, to tell their byte order and their kind of float. */
#ifndef TLRS_IO_SEGY_SAMPLE_PROBE_H
#define TLRS_IO_SEGY_SAMPLE_PROBE_H

#include "io/segy/segy.h"

/* Gives a score that is large if the samples, taken as floats in that byte order, leap about in
 * size or have extreme sizes. Recorded data score about 2, and swapped data above 60. */
double tlrs_segy_sample_roughness(const tlrs_plain_file *file, const tlrs_segy_layout *layout,
                                  bool big_endian);

typedef enum { SEGY_FLOATS_UNCLEAR, SEGY_FLOATS_LOOK_IBM, SEGY_FLOATS_LOOK_IEEE } segy_float_guess;

segy_float_guess tlrs_segy_guess_floats(const tlrs_plain_file *file,
                                        const tlrs_segy_layout *layout);

#endif
