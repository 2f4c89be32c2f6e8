#include "io/arrays/slice_catalogue.h"

#include "io/arrays/numbered_names.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *path;
    tlrs_survey survey; /* bin_count is its number of slices; bins is NULL if it does not tell */
    tlrs_slice_arrays arrays;
} slice_file;

typedef struct {
    tlrs_pool *pool;
    const tlrs_context *context;
    const tlrs_slice_dialect *dialect;
    tlrs_survey from_options;
    tlrs_names paths;
    slice_file *files;
} catalogue;

static tlrs_status check_options(const tlrs_slice_dialect *dialect, tlrs_error *err) {
    const char *axes = dialect->axes, *bin = dialect->first_bin;
    if (axes &&
        (!strchr(axes, 's') || !strchr(axes, 'r') || strlen(axes) != (strchr(axes, 'f') ? 3 : 2)))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{axes}: cannot use '%s'; give an order of f, s and r, such as srf", axes);
    if (bin && (bin[strspn(bin, "0123456789")] || strlen(bin) > 9))
        return TLRS_FAIL(err, TLRS_EUSAGE, "{first-bin}: cannot use '%s'; give 0, 1, 2 or the like",
                         bin);
    if (bin && dialect->frequencies)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{first-bin} and {frequencies} are both given; keep one");
    return TLRS_OK;
}

/* `path` is where the frequencies came from. */
static tlrs_status find_bins(tlrs_pool *pool, const char *path, const tlrs_small_array *hertz,
                             tlrs_survey *survey, tlrs_error *err) {
    const double step = tlrs_bin_frequency(&survey->sampling, 1);
    const int64_t last = survey->sampling.nfft / 2;
    if (hertz->rows * hertz->columns != survey->bin_count)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: lists a frequency for %" PRId64 " slices, but there are %" PRId64
                         "; give one for each, and check the order of the axes",
                         path, hertz->rows * hertz->columns, survey->bin_count);
    TLRS_ALLOC(pool, survey->bins, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++) {
        const double exact = hertz->values[i] / step, bin = round(exact);
        if (!(bin >= 0 && bin <= (double)last))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: the frequency %g Hz is not between 0 and Nyquist, %g Hz; check "
                             "dt, and keep only what rfft gives",
                             path, hertz->values[i], 0.5 / survey->sampling.dt);
        if (fabs(exact - bin) > 2e-3 + 1e-6 * bin)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: the frequency %.8g Hz is no multiple of 1 / (nfft dt) = %.8g Hz; "
                             "check dt and nfft",
                             path, hertz->values[i], step);
        survey->bins[i] = (int64_t)bin;
    }
    return TLRS_OK;
}

static tlrs_status refuse_other_kinds(const tlrs_variables *file, const char *dataset,
                                      tlrs_error *err) {
    const tlrs_file_kind kind = file->h5 ? tlrs_h5_kind(file->h5, dataset) : TLRS_FILE_SLICES;
    if (kind == TLRS_FILE_KERNEL)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: is a compressed kernel, not slices; give the slices it was made "
                         "from, or unpack it with tlr-info {expand}",
                         file->path);
    if (kind == TLRS_FILE_GATHERS && !tlrs_variables_find(file, "slices"))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: holds gathers, not frequency slices; convert it with seis-import",
                         file->path);
    return TLRS_OK;
}

/* No shape can show that a square slice is transposed, and some programs leave no mark. */
static void mention_order(const catalogue *list, const slice_file *file, bool is_hdf5) {
    const bool reversed = file->arrays.items->reversed;
    if (file->arrays.items->names_overruled)
        tlrs_warn(list->context,
                  "%s: the names of its axes show another order than {axes}, which is followed",
                  file->path);
    if (list->dialect->axes || file->arrays.items->is_named ||
        file->survey.sources.count != file->survey.receivers.count ||
        (!reversed && list->from_options.sources.count == 0))
        return;
    (is_hdf5 && !reversed ? tlrs_warn : tlrs_note)(
        list->context,
        "%s: taking its square slices as [source, receiver] where %s shows them; "
        "{axes} settles the order",
        file->path, is_hdf5 && !reversed ? "h5py" : "the program that saved it");
}

static tlrs_status catalogue_file(const catalogue *list, const char *text, slice_file *file,
                                  tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_slice_dialect *dialect = list->dialect;
    tlrs_input_name name;
    tlrs_variables *variables;
    tlrs_small_array hertz;
    bool transposed;
    TLRS_TRY(tlrs_input_name_parse(list->pool, text, &name, err));
    const char *dataset = name.dataset ? name.dataset : dialect->dataset;
    *file = (slice_file){.path = name.path, .survey = list->from_options};
    TLRS_TRY(tlrs_variables_open(scratch, name.path, &variables, err));
    TLRS_TRY(refuse_other_kinds(variables, dataset, err));
    TLRS_TRY(tlrs_slice_datasets(list->pool, variables, dataset, dialect, &file->arrays, err));
    TLRS_TRY(tlrs_survey_from_file(list->pool, variables, dialect->convention, &file->survey,
                                   &transposed, err));
    for (int64_t i = 0; i < file->arrays.count; i++) {
        tlrs_slice_array *array = &file->arrays.items[i];
        TLRS_TRY(
            tlrs_slice_layout(variables, dialect->axes, transposed, &file->survey, array, err));
        file->survey.bin_count += array->slice_count;
    }
    if (file == list->files) mention_order(list, file, variables->h5 != NULL);
    if (!tlrs_lists_frequencies(variables, dialect)) return TLRS_OK;
    TLRS_TRY(tlrs_variables_read(scratch, variables, "frequency", TLRS_FREQUENCY, &hertz, err));
    return find_bins(list->pool, name.path, &hertz, &file->survey, err);
}

static int64_t *unless_identity(int64_t *index, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (index[i] != i) return index;
    return NULL;
}

static bool same_weights(const tlrs_survey *wanted, const tlrs_survey *given,
                         const int64_t *receivers) {
    const double *weights = wanted->receiver_weight, *others = given->receiver_weight;
    if (!weights || !others) return weights == others;
    for (int64_t r = 0; r < wanted->receivers.count; r++)
        if (fabs(weights[r] - others[receivers ? receivers[r] : r]) > 1e-5 * weights[r])
            return false;
    return true;
}

static bool same_stations(const tlrs_stations *stations, const tlrs_stations *others) {
    return stations->count == others->count &&
           memcmp((const char *)stations->xyz, (const char *)others->xyz,
                  3 * sizeof(double) * (size_t)stations->count) == 0;
}

static tlrs_status match_first(tlrs_pool *pool, const slice_file *first, slice_file *file,
                               tlrs_error *err) {
    const tlrs_survey *wanted = &first->survey, *given = &file->survey;
    tlrs_survey_map map = {0};
    if (wanted->sampling.dt != given->sampling.dt ||
        wanted->sampling.nfft != given->sampling.nfft ||
        !same_stations(&wanted->sources, &given->sources) ||
        !same_stations(&wanted->receivers, &given->receivers)) {
        TLRS_TRY(tlrs_survey_match(pool, wanted, first->path, given, file->path, &map, err));
        map.sources = unless_identity(map.sources, wanted->sources.count);
        map.receivers = unless_identity(map.receivers, wanted->receivers.count);
    }
    for (int64_t i = 0; i < file->arrays.count; i++) file->arrays.items[i].map = map;
    const char *difference = wanted->sampling.nt != given->sampling.nt     ? "nt"
                             : !same_weights(wanted, given, map.receivers) ? "/receiver_weight"
                             : !wanted->bins != !given->bins               ? "having /frequency"
                                                                           : NULL;
    if (!difference) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: differs from %s in %s; give slices of one survey",
                     file->path, first->path, difference);
}

/* Bins for slices that come without: from the setting, or counted up from the first. */
static tlrs_status supply_bins(const catalogue *list, int64_t lowest_number, tlrs_survey *survey,
                               tlrs_error *err) {
    const tlrs_slice_dialect *dialect = list->dialect;
    const char *path = list->files->path;
    if (dialect->frequencies) {
        tlrs_small_array hertz;
        TLRS_TRY(tlrs_vector_from_option(list->pool, dialect->frequencies, &hertz, err));
        return find_bins(list->pool, dialect->frequencies, &hertz, survey, err);
    }
    /* A file that tells its own sampling may well hold any band. */
    const bool told = list->from_options.sampling.dt > 0 || list->paths.count > 1 ||
                      list->files->arrays.count > 1;
    if (!dialect->first_bin && (lowest_number != 0 || survey->bin_count == 1 || !told))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has no dataset /frequency%s; give {frequencies}, or {first-bin} 0 if "
                         "the first slice is at 0 Hz",
                         path, lowest_number ? ", and the numbers do not start at 0" : "");
    const int64_t first = dialect->first_bin ? strtoll(dialect->first_bin, NULL, 10) : 0;
    if (first + survey->bin_count > survey->sampling.nfft / 2 + 1)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %" PRId64 " slices from bin %" PRId64 " on pass the Nyquist bin of "
                         "nfft = %" PRId64 "; check {nfft}, and keep only what rfft gives",
                         path, survey->bin_count, first, survey->sampling.nfft);
    TLRS_ALLOC(list->pool, survey->bins, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++) survey->bins[i] = first + i;
    tlrs_note(list->context, "taking the %" PRId64 " slices as %g to %g Hz", survey->bin_count,
              tlrs_bin_frequency(&survey->sampling, first),
              tlrs_bin_frequency(&survey->sampling, first + survey->bin_count - 1));
    return TLRS_OK;
}

static tlrs_status list_places(const catalogue *list, tlrs_survey *survey, tlrs_slice_place *places,
                               tlrs_error *err) {
    const slice_file *first = list->files;
    int64_t *order, lowest_number = first->arrays.lowest_number;
    TLRS_ALLOC(list->pool, order, list->paths.count, err);
    for (int64_t i = 0; i < list->paths.count; i++) order[i] = i;
    if (!first->survey.bins && list->paths.count > 1)
        TLRS_TRY(tlrs_names_sort_by_number(list->paths, list->dialect->frequencies != NULL, order,
                                           &lowest_number, err));
    if (!first->survey.bins) TLRS_TRY(supply_bins(list, lowest_number, survey, err));
    const int64_t *bins = survey->bins;
    for (int64_t i = 0; i < list->paths.count; i++) {
        const slice_file *file = &list->files[order[i]];
        if (file->survey.bins) bins = file->survey.bins;
        for (int64_t j = 0; j < file->arrays.count; j++)
            for (int64_t position = 0; position < file->arrays.items[j].slice_count; position++)
                *places++ = (tlrs_slice_place){&file->arrays.items[j], position, *bins++};
    }
    return TLRS_OK;
}

static int by_bin(const void *left, const void *right) {
    const tlrs_slice_place *a = left, *b = right;
    return (a->bin > b->bin) - (a->bin < b->bin);
}

static tlrs_status sort_places(tlrs_pool *pool, tlrs_survey *survey, tlrs_slice_place *places,
                               tlrs_error *err) {
    bool real_only = true;
    qsort(places, (size_t)survey->bin_count, sizeof *places, by_bin);
    TLRS_ALLOC(pool, survey->bins, survey->bin_count, err);
    for (int64_t i = 0; i < survey->bin_count; i++) {
        survey->bins[i] = places[i].bin;
        real_only &= places[i].array->real_only;
        if (i > 0 && places[i].bin == places[i - 1].bin)
            return TLRS_FAIL(
                err, TLRS_EDATA, "%s: repeats the frequency %g Hz of %s; give each frequency once",
                places[i].array->path, tlrs_bin_frequency(&survey->sampling, places[i].bin),
                places[i - 1].array->path);
    }
    if (!real_only) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: %s is real, but slices are complex; name the other part with {imaginary}",
                     places->array->path, places->array->dataset);
}

tlrs_status tlrs_slice_catalogue(tlrs_pool *pool, const tlrs_context *context, tlrs_names inputs,
                                 const tlrs_slice_dialect *dialect, tlrs_survey *survey,
                                 tlrs_slice_place **places, tlrs_error *err) {
    catalogue list = {.pool = pool, .context = context, .dialect = dialect, .paths = inputs};
    int64_t slice_count = 0;
    if (inputs.count < 1) return TLRS_FAIL(err, TLRS_EUSAGE, "no slices are given; name a file");
    TLRS_TRY(check_options(dialect, err));
    TLRS_TRY(tlrs_survey_from_options(pool, dialect, &list.from_options, err));
    TLRS_ALLOC(pool, list.files, inputs.count, err);
    for (int64_t i = 0; i < inputs.count; i++) {
        TLRS_TRY(catalogue_file(&list, inputs.items[i], &list.files[i], err));
        if (i > 0) TLRS_TRY(match_first(pool, list.files, &list.files[i], err));
        slice_count += list.files[i].survey.bin_count;
    }
    *survey = list.files->survey;
    survey->bin_count = slice_count;
    TLRS_ALLOC(pool, *places, slice_count, err);
    TLRS_TRY(list_places(&list, survey, *places, err));
    return sort_places(pool, survey, *places, err);
}
