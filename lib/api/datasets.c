/* The axes that an array gets from the kernel, where a file would have to bring its own. */
#include "api/tlr.h"
#include "io/arrays/memory_file.h"
#include "io/hdf5/array.h"
#include "io/text/number_list.h"

#include <string.h>

static void add_default(tlrs_memory_file *file, const char *name, int rank, int64_t count,
                        const double *values) {
    if (tlrs_memory_file_array(file, name)) return;
    file->names[file->count] = name;
    file->arrays[file->count++] = (tlrs_array){
        .values = (void *)values, .element = TLRS_FLOAT64, .rank = rank, .shape = {count, 3}};
}

static tlrs_status add_frequencies(tlrs_pool *pool, const tlrs_survey *survey,
                                   tlrs_memory_file *file, tlrs_error *err) {
    double *hertz;
    TLRS_ALLOC(pool, hertz, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++)
        hertz[i] = tlrs_bin_frequency(&survey->sampling, survey->bins[i]);
    add_default(file, "frequency", 1, survey->bin_count, hertz);
    return TLRS_OK;
}

static tlrs_status add_survey(tlrs_pool *pool, const tlrs_survey *survey, tlrs_memory_file *file,
                              tlrs_error *err) {
    double *lengths;
    TLRS_ALLOC(pool, lengths, 2, err);
    lengths[0] = (double)survey->sampling.nfft;
    lengths[1] = (double)survey->sampling.nt;
    add_default(file, "dt", 0, 1, &survey->sampling.dt);
    add_default(file, "nfft", 0, 1, &lengths[0]);
    add_default(file, "nt", 0, 1, &lengths[1]);
    add_default(file, "source_xyz", 2, survey->sources.count, survey->sources.xyz);
    add_default(file, "receiver_xyz", 2, survey->receivers.count, survey->receivers.xyz);
    return add_frequencies(pool, survey, file, err);
}

static tlrs_status add_times(tlrs_pool *pool, double dt, int64_t first, int64_t count,
                             tlrs_memory_file *file, tlrs_error *err) {
    double *times;
    TLRS_ALLOC(pool, times, count, err);
    for (int64_t t = 0; t < count; t++) times[t] = (double)(first + t) * dt;
    add_default(file, "time", 1, count, times);
    return TLRS_OK;
}

/* The text of an option that is given and not false, "" if it is no text, and otherwise NULL. */
static const char *given(cli_options *options, const char *name) {
    const struct cli_bound *bound = tlrs_option_find(options, name);
    if (!bound || !bound->given) return NULL;
    if (bound->option->kind == CLI_KIND_FLAG) return *(bool *)bound->field ? "" : NULL;
    return bound->option->kind == CLI_KIND_TEXT ? *(const char **)bound->field : "";
}

/* Gathers without coordinates are those of all stations in order, or of the listed virtual sources.
 * Where nothing depends on their places, they may be anywhere. */
static tlrs_status place_gathers(tlrs_pool *pool, tlrs_tlr *self, cli_options *options,
                                 const char *option, int64_t count, tlrs_memory_file *file,
                                 tlrs_error *err) {
    const tlrs_survey *survey = &self->kernel.survey;
    const bool shots = strcmp(option, "input") == 0, points = strcmp(option, "direct") == 0;
    const tlrs_stations *stations = shots ? &survey->sources : &survey->receivers;
    const char *list = given(options, "virtual-sources");
    tlrs_number_list listed;
    double *xyz;
    TLRS_TRY(tlrs_number_list_parse(pool, tlrs_spell("{virtual-sources}").text, list,
                                    stations->count, &listed, err));
    if (listed.count != count)
        TLRS_TRY(tlrs_number_list_parse(pool, "", NULL, stations->count, &listed, err));
    self->is_unplaced = points || listed.count != count;
    if (self->is_unplaced && (shots || list || given(options, "mute") ||
                              given(options, "reciprocal") || given(options, "output")))
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "%s: this call needs to know where its %lld gather(s) lie; give gather_xyz", file->path,
            (long long)count);
    TLRS_ALLOC(pool, xyz, 3 * count, err);
    for (int64_t i = 0; i < count; i++)
        memcpy(xyz + 3 * i,
               stations->xyz + 3 * (self->is_unplaced ? stations->count / 2 : listed.items[i]),
               3 * sizeof *xyz);
    add_default(file, "gather_xyz", 2, count, xyz);
    return TLRS_OK;
}

static tlrs_status complete_gathers(tlrs_pool *pool, tlrs_tlr *self, cli_options *options,
                                    const char *option, tlrs_memory_file *file, tlrs_error *err) {
    const tlrs_survey *survey = &self->kernel.survey;
    const tlrs_array *data = tlrs_memory_file_array(file, "data");
    const bool at_sources = strcmp(option, "up") == 0;
    const tlrs_stations *traces = at_sources ? &survey->sources : &survey->receivers;
    if (data->rank != 3 || data->shape[1] != traces->count ||
        data->shape[2] > survey->sampling.nfft || data->shape[0] > TLRS_MOST_STATIONS)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: has shape %s; give [gather, trace, time], with a trace at each of the "
            "kernel's %lld %s and up to %lld samples",
            file->path, tlrs_shape_format(data->rank, data->shape).text, (long long)traces->count,
            at_sources ? "sources" : "receivers", (long long)survey->sampling.nfft);
    add_default(file, "trace_xyz", 2, traces->count, traces->xyz);
    TLRS_TRY(add_times(pool, survey->sampling.dt, 0, data->shape[2], file, err));
    if (tlrs_memory_file_array(file, "gather_xyz")) return TLRS_OK;
    return place_gathers(pool, self, options, option, data->shape[0], file, err);
}

/* A wavelet has t = 0 in its middle, and a signature at its start. */
static tlrs_status complete_trace(tlrs_pool *pool, double dt, bool centred, tlrs_memory_file *file,
                                  tlrs_error *err) {
    const tlrs_array *data = tlrs_memory_file_array(file, "data");
    const int64_t count = tlrs_array_size(data, 0);
    if (data->rank != 1 && !tlrs_memory_file_array(file, "gather_xyz"))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has shape %s; give one trace, as a vector",
                         file->path, tlrs_shape_format(data->rank, data->shape).text);
    const tlrs_array *time = tlrs_memory_file_array(file, "time");
    if (time && tlrs_array_size(time, 0) != count)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has not as many samples as times; give one for each",
                         file->path);
    return add_times(pool, dt, centred ? -(count / 2) : 0, count, file, err);
}

tlrs_status tlrs_datasets_complete(tlrs_pool *pool, tlrs_tlr *self, cli_options *options,
                                   const char *option, tlrs_memory_file *file, tlrs_error *err) {
    const tlrs_survey *survey = &self->kernel.survey;
    if (!self->kernel.files || !option) return TLRS_OK;
    if (tlrs_memory_file_array(file, "source_filter") && strcmp(option, "source-filter") == 0)
        return add_frequencies(pool, survey, file, err);
    if (tlrs_memory_file_array(file, "slices") && strcmp(option, "up") == 0)
        return add_survey(pool, survey, file, err);
    const tlrs_array *data = tlrs_memory_file_array(file, "data");
    if (!data || tlrs_array_is_complex(data))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has no real values; give them", file->path);
    const bool is_wavelet = strcmp(option, "wavelet") == 0,
               is_trace = is_wavelet || strcmp(option, "signature") == 0;
    if (!is_trace && strcmp(option, "up") != 0 && strcmp(option, "direct") != 0 &&
        strcmp(option, "input") != 0)
        return TLRS_OK;
    file->kind = TLRS_FILE_GATHERS;
    return is_trace ? complete_trace(pool, survey->sampling.dt, is_wavelet, file, err)
                    : complete_gathers(pool, self, options, option, file, err);
}
