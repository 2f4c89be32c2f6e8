#include "survey/separation/components.h"

#include <math.h>

tlrs_status tlrs_components_open(tlrs_pool *pool, const tlrs_context *context,
                                 const tlrs_separation_job *job, tlrs_components *components,
                                 tlrs_error *err) {
    const char *paths[] = {job->pressure, job->vz};
    *components = (tlrs_components){.job = job};
    for (int field = TLRS_PRESSURE; field <= TLRS_VZ; field++)
        TLRS_TRY(tlrs_slice_reader_open(pool, context, (tlrs_names){1, &paths[field]},
                                        &components->readers[field], err));
    const tlrs_survey *survey = components->survey =
        tlrs_slice_reader_survey(components->readers[TLRS_PRESSURE]);
    const tlrs_survey *other = tlrs_slice_reader_survey(components->readers[TLRS_VZ]);
    TLRS_TRY(
        tlrs_survey_match(pool, survey, job->pressure, other, job->vz, &components->vz_map, err));
    for (int64_t i = 0; i < survey->bin_count; i++)
        if (tlrs_survey_find_bin(other, survey->bins[i]) < 0)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: lacks the %g Hz of %s; import both with one band", job->vz,
                             tlrs_bin_frequency(&survey->sampling, survey->bins[i]), job->pressure);
    const int64_t receivers = survey->receivers.count, size = survey->sources.count * receivers;
    const double needed = 2 * (double)size * sizeof(tlrs_c32);
    if (needed > (double)tlrs_context_free_memory(context))
        return TLRS_FAIL(err, TLRS_ENOMEM,
                         "%s: two slices take %.3g MB, more than is free; raise {memory}",
                         job->pressure, needed / 1e6);
    for (int field = TLRS_PRESSURE; field <= TLRS_VZ; field++)
        TLRS_ALLOC(pool, components->slice[field], size, err);
    components->gathers = job->over == TLRS_OVER_SOURCES ? receivers : survey->sources.count;
    TLRS_ALLOC(pool, components->gain, receivers, err);
    TLRS_ALLOC(pool, components->dead, receivers, err);
    TLRS_ALLOC(pool, components->response, survey->bin_count, err);
    for (int64_t r = 0; r < receivers; r++) components->gain[r] = 1;
    for (int64_t i = 0; i < survey->bin_count; i++) components->response[i] = 1;
    return TLRS_OK;
}

/* A node's gather takes its angles from the sources' places on the map: their depths change the
 * source's ghost, and say nothing of the sea bed. */
tlrs_status tlrs_components_lay_out(tlrs_pool *pool, tlrs_components *components, tlrs_error *err) {
    const tlrs_survey *survey = components->survey;
    const bool over_sources = components->job->over == TLRS_OVER_SOURCES;
    const double highest =
        tlrs_bin_frequency(&survey->sampling, tlrs_max(1, survey->bins[survey->bin_count - 1]));
    const tlrs_spread_request request = {
        .stations = over_sources ? &survey->sources : &survey->receivers,
        .omitted = over_sources ? NULL : components->dead,
        .ignore_depths = over_sources,
        .shortest_wavelength = components->job->velocity / highest};
    TLRS_TRY(tlrs_spread_find(pool, &request, &components->spread, err));
    return tlrs_angle_filter_make(pool, components->job, &components->spread, &components->filter,
                                  err);
}

tlrs_status tlrs_components_read(tlrs_components *components, int64_t index, tlrs_error *err) {
    const tlrs_survey *survey = components->survey;
    tlrs_slice_reader *vz = components->readers[TLRS_VZ];
    const int64_t bin = survey->bins[index];
    TLRS_TRY(tlrs_slice_reader_read(components->readers[TLRS_PRESSURE], index,
                                    components->slice[TLRS_PRESSURE], err));
    return tlrs_slice_reader_read_columns(
        vz, tlrs_survey_find_bin(tlrs_slice_reader_survey(vz), bin), components->vz_map.receivers,
        survey->receivers.count, components->slice[TLRS_VZ], err);
}

static tlrs_c32 *sample(const tlrs_components *components, int field, int64_t gather,
                        int64_t station) {
    return components->job->over == TLRS_OVER_SOURCES
               ? tlrs_components_at(components, field, station, gather)
               : tlrs_components_at(components, field, gather, station);
}

void tlrs_components_load(const tlrs_components *components, int64_t index, int64_t gather) {
    tlrs_c64 *const *fields = tlrs_angle_filter_gather(components->filter);
    const tlrs_c64 factor = tlrs_components_impedance(components) * components->response[index];
    for (int64_t i = 0; i < components->spread.stations; i++) {
        const int64_t receiver = components->job->over == TLRS_OVER_SOURCES ? gather : i;
        const double live = components->dead[receiver] ? 0 : 1;
        fields[TLRS_PRESSURE][i] = live * *sample(components, TLRS_PRESSURE, gather, i);
        fields[TLRS_VZ][i] =
            live * components->gain[receiver] * factor * *sample(components, TLRS_VZ, gather, i);
    }
}

void tlrs_components_store(const tlrs_components *components, int64_t gather) {
    tlrs_c64 *const *fields = tlrs_angle_filter_gather(components->filter);
    for (int64_t i = 0; i < components->spread.stations; i++) {
        const tlrs_c64 sum = fields[TLRS_PRESSURE][i], difference = fields[TLRS_VZ][i];
        *sample(components, TLRS_PRESSURE, gather, i) = (tlrs_c32)((sum + difference) / 2);
        *sample(components, TLRS_VZ, gather, i) = (tlrs_c32)((sum - difference) / 2);
    }
}
