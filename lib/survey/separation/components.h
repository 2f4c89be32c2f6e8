/* The pressure and vz of one survey, a frequency at a time, and their gathers along the axis that
 * the job separates over. */
#ifndef TLRS_SURVEY_SEPARATION_COMPONENTS_H
#define TLRS_SURVEY_SEPARATION_COMPONENTS_H

#include "io/slices.h"
#include "survey/separation/angle_filter.h"

typedef struct {
    const tlrs_separation_job *job;
    const tlrs_survey *survey; /* the pressure's */
    tlrs_slice_reader *readers[2];
    tlrs_survey_map vz_map;
    tlrs_c32 *slice[2]; /* vz has the pressure's order of receivers, but its own of sources */
    int64_t gathers;

    tlrs_spread spread;
    tlrs_angle_filter *filter;

    /* The calibration of vz, as gain[receiver] times response[frequency]; 1 until it is known. */
    double *gain;
    tlrs_c64 *response;
    bool *dead; /* [receiver]: both sensors count as zero, or are interpolated */
} tlrs_components;

/* `components` must not move afterwards. */
tlrs_status tlrs_components_open(tlrs_pool *pool, const tlrs_context *context,
                                 const tlrs_separation_job *job, tlrs_components *components,
                                 tlrs_error *err);

/* Makes the spread and the filter, once it is known which nodes are dead. */
tlrs_status tlrs_components_lay_out(tlrs_pool *pool, tlrs_components *components, tlrs_error *err);

/* Reads slice `index` of both. */
tlrs_status tlrs_components_read(tlrs_components *components, int64_t index, tlrs_error *err);

static inline tlrs_c32 *tlrs_components_at(const tlrs_components *components, int field,
                                           int64_t source, int64_t receiver) {
    const int64_t row = field == TLRS_VZ ? components->vz_map.sources[source] : source;
    return components->slice[field] + row * components->survey->receivers.count + receiver;
}

static inline double tlrs_components_frequency(const tlrs_components *components, int64_t index) {
    return tlrs_bin_frequency(&components->survey->sampling, components->survey->bins[index]);
}

/* What turns the recorded vz into a pressure, calibration aside. */
static inline double tlrs_components_impedance(const tlrs_components *components) {
    return components->job->density * components->job->velocity * components->job->vz_scale;
}

/* Puts a gather of the slice that was read into the calling thread's gather of the filter, with vz
 * calibrated and as a pressure. */
void tlrs_components_load(const tlrs_components *components, int64_t index, int64_t gather);

/* Replaces that gather of the slices by down and up, from the filter's down + up and down - up. */
void tlrs_components_store(const tlrs_components *components, int64_t gather);

#endif
