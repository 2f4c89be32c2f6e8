/* A towed-streamer survey as it is recorded, in SEG-Y, with what is known at sea and the truth. */
#ifndef TLRS_APPS_SYNTH_STREAMER_H
#define TLRS_APPS_SYNTH_STREAMER_H

#include "io/hdf5/gathers.h"
#include "synth/strata.h"
#include "synth/synth.h"

typedef struct {
    tlrs_synth_job job; /* with the defaults filled in */
    tlrs_strata_setting setting;
    tlrs_stations stations;
    int64_t central;
} tlrs_streamer_survey;

/* Anything wrong with the job is TLRS_EUSAGE. */
tlrs_status tlrs_streamer_lay_out(tlrs_pool *pool, const tlrs_synth_job *given,
                                  tlrs_streamer_survey *survey, tlrs_error *err);

/* Writes all the files into the job's folder, which exists. Not collective. */
tlrs_status tlrs_streamer_write(const tlrs_context *context, const tlrs_streamer_survey *survey,
                                tlrs_error *err);

/* Writes and commits the files other than the shots. */
tlrs_status tlrs_streamer_write_truths(const tlrs_context *context,
                                       const tlrs_streamer_survey *survey, tlrs_error *err);

/* Refuses the streamer's options in a job for another earth. */
tlrs_status tlrs_streamer_refuse_options(const tlrs_synth_job *job, tlrs_error *err);

#endif
