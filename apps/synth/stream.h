/* Makes slices in blocks of source rows on every rank, and writes them on rank 0. */
#ifndef TLRS_APPS_SYNTH_STREAM_H
#define TLRS_APPS_SYNTH_STREAM_H

#include "io/slices.h"
#include "synth/earths.h"

/* Collective. Writes every slice of earth->slice_files[file]; only rank 0 needs a writer. */
tlrs_status tlrs_stream_slices(const tlrs_context *context, const tlrs_scene *scene, int file,
                               tlrs_slice_writer *writer, tlrs_error *err);

#endif
