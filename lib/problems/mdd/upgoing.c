#include "io/text/number_list.h"
#include "problems/mdd/upgoing_state.h"

#include <complex.h>
#include <string.h>

/* Whether gathers that do not fit the kernel's sources have a trace for each of its receivers. */
static bool exchanged(tlrs_pool *pool, const tlrs_upgoing *up) {
    const tlrs_survey *down = &up->down->survey;
    const tlrs_gather_axes *axes = up->gathers.axes;
    tlrs_error ignored;
    int64_t *index;
    return axes &&
           tlrs_stations_match(pool, &down->sources, "", &axes->traces, "", "", &index, &ignored) ==
               TLRS_EDATA &&
           tlrs_stations_match(pool, &down->receivers, "", &axes->traces, "", "", &index,
                               &ignored) == TLRS_OK;
}

static tlrs_status open_gathers(tlrs_pool *pool, tlrs_upgoing *up, tlrs_names paths,
                                tlrs_error *err) {
    const tlrs_status status = tlrs_gather_source_open(pool, (tlrs_gathers){.files = paths},
                                                       up->down, TLRS_SOURCES, &up->gathers, err);
    if (status == TLRS_EDATA && exchanged(pool, up))
        return TLRS_FAIL(
            err, status,
            "%s: its traces lie at the receivers of %s, not at its sources; give seis-import "
            "{gather-by} receiver, for these gathers if they are shots, or for the "
            "down-going field if it came from marchenko-invert",
            up->name, up->down->name);
    TLRS_TRY(status);
    const double first = up->gathers.axes->start_time / up->down->survey.sampling.dt;
    if (fabs(first - round(first)) > 0.01)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: starts at %g s, between the samples of %s; resample it to whole multiples of dt",
            up->name, up->gathers.axes->start_time, up->down->name);
    up->samples = (tlrs_span){llround(first), up->gathers.axes->sample_count};
    return TLRS_OK;
}

static tlrs_status open_frequencies(tlrs_pool *pool, const tlrs_context *context, tlrs_upgoing *up,
                                    tlrs_names paths, const tlrs_slice_dialect *dialect,
                                    tlrs_error *err) {
    const tlrs_survey *down = &up->down->survey;
    if (up->kind == TLRS_FILE_KERNEL)
        TLRS_TRY(tlrs_kernel_open(pool, paths, false, &up->kernel, err));
    else
        TLRS_TRY(tlrs_slice_reader_open_as(pool, context, paths, dialect, &up->slices, err));
    up->survey = up->slices ? tlrs_slice_reader_survey(up->slices) : &up->kernel.survey;
    TLRS_TRY(tlrs_survey_match(pool, down, up->down->name, up->survey, up->name, &up->map, err));
    int64_t missing = 0;
    for (int64_t i = 0; i < down->bin_count; i++)
        missing += tlrs_survey_find_bin(up->survey, down->bins[i]) < 0;
    if (missing == down->bin_count)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has no frequency in common with %s; give both for the same band",
                         up->name, up->down->name);
    if (missing > 0)
        tlrs_warn(context,
                  "%s: lacks %lld of the frequencies of %s, which count as zero; give all of its "
                  "files, or compress the same band",
                  up->name, (long long)missing, up->down->name);
    return TLRS_OK;
}

static tlrs_status find_gather(const tlrs_upgoing *up, int64_t receiver, double tolerance,
                               const char *remedy, int64_t *found, tlrs_error *err) {
    const tlrs_stations *gathers = &up->gathers.axes->gathers;
    const double *at = up->down->survey.receivers.xyz + 3 * receiver;
    int64_t count = 0;
    for (int64_t g = 0; g < gathers->count; g++) {
        const double *xyz = gathers->xyz + 3 * g, dx = xyz[0] - at[0], dy = xyz[1] - at[1],
                     dz = xyz[2] - at[2];
        if (dx * dx + dy * dy + dz * dz <= tolerance * tolerance) *found = g, count++;
    }
    if (count == 1) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: has %s gather at receiver %lld (%g, %g, %g); %s",
                     up->name, count ? "more than one" : "no", (long long)receiver, at[0], at[1],
                     at[2], tlrs_spell(remedy).text);
}

static tlrs_status choose_receivers(tlrs_pool *pool, const tlrs_upgoing *up, const char *list,
                                    tlrs_virtual_sources *chosen, tlrs_error *err) {
    const tlrs_stations *receivers = &up->down->survey.receivers;
    const char *remedy =
        list ? "list other receivers, or leave out {virtual-sources} to take every gather"
             : "{reciprocal} needs one at each";
    double spacing = 0;
    tlrs_number_list listed;
    TLRS_TRY(tlrs_number_list_parse(pool, tlrs_spell("{virtual-sources}").text, list,
                                    receivers->count, &listed, err));
    *chosen = (tlrs_virtual_sources){.stations.count = listed.count, .receiver = listed.items};
    if (up->kind == TLRS_FILE_GATHERS) TLRS_TRY(tlrs_stations_spacing(receivers, &spacing, err));
    TLRS_ALLOC(pool, chosen->stations.xyz, 3 * listed.count, err);
    TLRS_ALLOC(pool, chosen->column, listed.count, err);
    for (int64_t i = 0; i < listed.count; i++) {
        const int64_t receiver = listed.items[i];
        memcpy(chosen->stations.xyz + 3 * i, receivers->xyz + 3 * receiver, 3 * sizeof(double));
        if (up->kind == TLRS_FILE_GATHERS)
            TLRS_TRY(find_gather(up, receiver, fmax(0.1 * spacing, 5e-3), remedy,
                                 &chosen->column[i], err));
        else
            chosen->column[i] = up->map.receivers[receiver];
    }
    return TLRS_OK;
}

static tlrs_status count_up(tlrs_pool *pool, int64_t count, int64_t **numbers, tlrs_error *err) {
    TLRS_ALLOC(pool, *numbers, count, err);
    for (int64_t i = 0; i < count; i++) (*numbers)[i] = i;
    return TLRS_OK;
}

static tlrs_status choose_virtual_sources(tlrs_pool *pool, tlrs_upgoing *up,
                                          const tlrs_upgoing_request *request, tlrs_error *err) {
    if (up->kind == TLRS_FILE_GATHERS && !request->every_receiver) {
        up->all.stations = up->gathers.axes->gathers;
        TLRS_TRY(count_up(pool, up->all.stations.count, &up->all.column, err));
    } else {
        TLRS_TRY(choose_receivers(pool, up, NULL, &up->all, err));
    }
    up->listed = up->all;
    return request->list ? choose_receivers(pool, up, request->list, &up->listed, err) : TLRS_OK;
}

static tlrs_status open_field(tlrs_pool *pool, const tlrs_context *context, tlrs_upgoing *up,
                              const tlrs_upgoing_request *request, tlrs_error *err) {
    if (request->values) {
        up->kind = TLRS_FILE_SLICES;
        up->survey = &up->down->survey;
        TLRS_TRY(count_up(pool, up->survey->sources.count, &up->map.sources, err));
        return count_up(pool, up->survey->receivers.count, &up->map.receivers, err);
    }
    TLRS_TRY(tlrs_file_kind_of(up->name, &up->kind, err));
    return up->kind == TLRS_FILE_GATHERS
               ? open_gathers(pool, up, request->paths, err)
               : open_frequencies(pool, context, up, request->paths, request->dialect, err);
}

tlrs_status tlrs_upgoing_open(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_upgoing_request *request, const tlrs_kernel *down,
                              tlrs_upgoing **up, tlrs_error *err) {
    TLRS_ALLOC(pool, *up, 1, err);
    **up = (tlrs_upgoing){.down = down,
                          .name = request->values ? down->name : request->paths.items[0],
                          .source_weights = request->source_weights,
                          .values = request->values};
    TLRS_TRY(open_field(pool, context, *up, request, err));
    return choose_virtual_sources(pool, *up, request, err);
}

const char *tlrs_upgoing_name(const tlrs_upgoing *up) {
    return up->name;
}

const tlrs_virtual_sources *tlrs_upgoing_listed(const tlrs_upgoing *up) {
    return &up->listed;
}

const tlrs_virtual_sources *tlrs_upgoing_all(const tlrs_upgoing *up) {
    return &up->all;
}

tlrs_upgoing_slices tlrs_upgoing_as_slices(const tlrs_upgoing *up) {
    return (tlrs_upgoing_slices){up->survey, up->kind == TLRS_FILE_KERNEL ? &up->kernel : NULL,
                                 up->map.sources, up->map.receivers};
}

tlrs_status tlrs_upgoing_read(const tlrs_upgoing *up, int64_t index, const int64_t *columns,
                              int64_t count, const double *weights, tlrs_c32 *values,
                              tlrs_error *err) {
    const int64_t sources = up->survey->sources.count, receivers = up->survey->receivers.count;
    const bool real = tlrs_bin_is_real(&up->survey->sampling, up->survey->bins[index]);
    if (up->slices)
        TLRS_TRY(tlrs_slice_reader_read_columns(up->slices, index, columns, count, values, err));
    for (int64_t s = 0; s < sources && (up->values || real || weights); s++) {
        tlrs_c32 *row = values + up->map.sources[s] * count;
        for (int64_t c = 0; c < count; c++) {
            if (up->values) row[c] = up->values[(index * sources + s) * receivers + columns[c]];
            if (real) row[c] = crealf(row[c]);
            if (weights) row[c] *= (float)weights[s];
        }
    }
    return TLRS_OK;
}

tlrs_status tlrs_upgoing_reorder(tlrs_pool *pool, const tlrs_upgoing *up, const double *weights,
                                 const double **reordered, tlrs_error *err) {
    double *made = NULL;
    if (weights) TLRS_ALLOC(pool, made, up->survey->sources.count, err);
    for (int64_t s = 0; made && s < up->survey->sources.count; s++)
        made[up->map.sources[s]] = weights[s];
    *reordered = made;
    return TLRS_OK;
}
