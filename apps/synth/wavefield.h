/* The values of one slice file, a frequency at a time and in rectangles. */
#ifndef TLRS_APPS_SYNTH_WAVEFIELD_H
#define TLRS_APPS_SYNTH_WAVEFIELD_H

#include "synth/earths.h"

typedef struct tlrs_wavefield tlrs_wavefield;

/* For earth->slice_files[file]. The scene must outlive it. */
tlrs_status tlrs_wavefield_create(tlrs_pool *pool, const tlrs_scene *scene, int file,
                                  tlrs_wavefield **wavefield, tlrs_error *err);

/* Moves to another frequency, on all threads. */
void tlrs_wavefield_tune(tlrs_wavefield *wavefield, int64_t bin);

/* Fills the given receivers of rows[sources.count][receiver]. Threads may call it at once. The last
 * bit of a value can depend on the rectangle that it is made in. */
void tlrs_wavefield_fill(const tlrs_wavefield *wavefield, tlrs_span sources, tlrs_span receivers,
                         tlrs_c32 *rows);

/* Adds the noise and the faults to one source's filled row, and keeps the DC and Nyquist bins real.
 */
void tlrs_wavefield_finish_row(const tlrs_wavefield *wavefield, int64_t source, tlrs_c32 *row);

#endif
