/* Which datasets of a file hold the slices, and along which axes. */
#include "io/arrays/numbered_names.h"
#include "io/arrays/slice_catalogue.h"

#include <inttypes.h>
#include <string.h>

typedef enum { UNFIT, REAL, COMPLEX } suitability;

static bool is_geometry(const tlrs_variables *file, const char *name) {
    static const char *const known[] = {"source_xyz", "receiver_xyz", "srcs", "recs"};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (tlrs_variables_find(file, known[i]) == name) return true;
    return false;
}

/* *failure keeps the reason why the first promising dataset could not be opened. */
static suitability suitability_of(const tlrs_variables *file, const char *name,
                                  tlrs_error *failure) {
    TLRS_SCRATCH(scratch);
    tlrs_complex_array array;
    tlrs_error err;
    if (is_geometry(file, name)) return UNFIT;
    if (tlrs_complex_array_open(scratch, file, name, NULL, &array, &err) != TLRS_OK) {
        if (!failure->status || strstr(failure->text, "neither real nor")) *failure = err;
        return UNFIT;
    }
    if (array.rank < 2) return UNFIT;
    if (array.parts != TLRS_PARTS_REAL_ONLY) return COMPLEX;
    return array.shape[0] > 1 && array.shape[1] > 1 ? REAL : UNFIT;
}

/* The best dataset whose name starts with `stem`, and all that are numbered like it. Those may be
 * real, since MATLAB drops an imaginary part that is zero. */
static tlrs_status search(const tlrs_variables *file, const char *stem, tlrs_names *chosen,
                          tlrs_error *err) {
    const size_t length = strcspn(stem, "*");
    tlrs_error failure = {0};
    suitability best = UNFIT;
    const char *model = NULL, *rival = NULL;
    for (int64_t i = 0; i < file->names.count; i++) {
        const char *name = file->names.items[i];
        if (strncmp(name, stem, length) != 0) continue;
        const suitability found = suitability_of(file, name, &failure);
        if (found > best)
            best = found, model = name, rival = NULL;
        else if (model && found == best && !tlrs_names_alike(name, model))
            rival = name;
    }
    if (best != COMPLEX && failure.status) return TLRS_FAIL(err, TLRS_EDATA, "%s", failure.text);
    if (!model)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has no dataset /%s; name the slices with {dataset}",
                         file->path, *stem ? stem : "slices, nor any other complex array");
    if (rival)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: both %s and %s could be the slices; pick one with {dataset}",
                         file->path, model, rival);
    for (int64_t i = 0; i < file->names.count; i++) {
        const char *name = file->names.items[i];
        if (strncmp(name, stem, length) == 0 && tlrs_names_alike(name, model))
            chosen->items[chosen->count++] = name;
    }
    return TLRS_OK;
}

tlrs_status tlrs_slice_datasets(tlrs_pool *pool, const tlrs_variables *file, const char *wanted,
                                const tlrs_slice_dialect *dialect, tlrs_slice_arrays *arrays,
                                tlrs_error *err) {
    const char *imaginary = dialect->imaginary;
    const bool allow_gaps = dialect->frequencies || tlrs_lists_frequencies(file, dialect);
    tlrs_names chosen = {0};
    int64_t *order;
    TLRS_ALLOC(pool, chosen.items, file->names.count + 1, err);
    const char *exact = wanted ? wanted : "slices";
    if (file->format == TLRS_FORMAT_NPY) exact = file->names.items[0];
    chosen.items[0] = tlrs_variables_find(file, exact);
    if (chosen.items[0])
        chosen.count = 1;
    else
        TLRS_TRY(search(file, wanted ? wanted + strspn(wanted, "/") : "", &chosen, err));
    if (imaginary && chosen.count > 1)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: {imaginary} serves one dataset, not a numbered set; name the parts "
                         "real and imag instead",
                         file->path);
    TLRS_ALLOC(pool, order, chosen.count, err);
    TLRS_ALLOC(pool, arrays->items, chosen.count, err);
    arrays->count = chosen.count;
    if (chosen.count > 1 &&
        tlrs_names_sort_by_number(chosen, allow_gaps, order, &arrays->lowest_number, err))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: %s", file->path, err->text);
    for (int64_t i = 0; i < chosen.count; i++) {
        const char *name = tlrs_pool_format(pool, err, "%s", chosen.items[order[i]]);
        if (!name) return TLRS_ENOMEM;
        arrays->items[i] =
            (tlrs_slice_array){.path = file->path, .dataset = name, .imaginary = imaginary};
    }
    return TLRS_OK;
}

/* The stored axis that `letter` marks in `axes`, which lists them as their maker shows them. */
static int stored_axis(const tlrs_complex_array *stored, const char *axes, char letter) {
    int shown = 0;
    if (letter == 'f' && stored->rank == 2) return -1;
    for (; *axes != letter; axes++) shown += *axes != 'f' || stored->rank == 3;
    return stored->values.reversed ? stored->rank - 1 - shown : shown;
}

static bool fits(const tlrs_complex_array *stored, const char *axes, const tlrs_survey *survey) {
    return (int)strlen(axes) >= stored->rank &&
           stored->shape[stored_axis(stored, axes, 's')] == survey->sources.count &&
           stored->shape[stored_axis(stored, axes, 'r')] == survey->receivers.count;
}

static tlrs_status refuse_shape(const tlrs_complex_array *stored, const char *axes,
                                const tlrs_survey *survey, tlrs_error *err) {
    static const char *const orders[] = {"sr", "rs", "fsr", "frs", "srf", "rsf", "sfr", "rfs"};
    const char *fitting = NULL;
    int64_t shown[TLRS_MOST_AXES] = {0};
    for (int i = 7; i >= 0; i--)
        if (fits(stored, orders[i], survey)) fitting = orders[i];
    for (int axis = 0; axis < stored->rank; axis++)
        shown[axis] = stored->shape[stored->values.reversed ? stored->rank - 1 - axis : axis];
    return TLRS_FAIL(
        err, TLRS_EDATA,
        "%s: %s has shape %s, which in the order %s does not fit %" PRId64 " sources and %" PRId64
        " receivers; check the coordinates%s%s",
        stored->values.path, stored->values.name, tlrs_shape_format(stored->rank, shown).text, axes,
        survey->sources.count, survey->receivers.count,
        fitting ? tlrs_spell(", or give {axes}, such as ").text : "", fitting ? fitting : "");
}

static tlrs_status check_order(const tlrs_complex_array *stored, const char *axes, bool in_doubt,
                               const tlrs_survey *survey, tlrs_error *err) {
    const tlrs_variable *values = &stored->values;
    if (stored->rank < 2 || stored->rank > 3)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: %s has shape %s; slices need the axes [frequency, source, receiver]",
                         values->path, values->name,
                         tlrs_shape_format(values->rank, values->shape).text);
    if (!fits(stored, axes, survey)) return refuse_shape(stored, axes, survey, err);
    if (in_doubt && survey->sources.count == survey->receivers.count)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: its coordinates are stored transposed, so its square slices may be "
                         "too; give {axes}, such as fsr or frs, in the order that h5py shows",
                         values->path);
    return TLRS_OK;
}

static tlrs_status describe(const tlrs_complex_array *stored, const char *axes,
                            tlrs_slice_array *array, tlrs_error *err) {
    const int along = stored_axis(stored, axes, 'f');
    array->frequency_axis = along;
    array->source_axis = stored_axis(stored, axes, 's');
    array->receiver_axis = stored_axis(stored, axes, 'r');
    array->slice_count = along < 0 ? 1 : stored->shape[along];
    array->slices_per_chunk = along < 0    ? 1
                              : along == 2 ? array->slice_count
                                           : stored->chunk[along];
    array->reversed = stored->values.reversed;
    array->real_only = stored->parts == TLRS_PARTS_REAL_ONLY;
    if (array->slice_count >= 1 && array->slice_count <= TLRS_MOST_SAMPLES) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: %s has %" PRId64 " frequencies; give from 1 to %d",
                     array->path, array->dataset, array->slice_count, TLRS_MOST_SAMPLES);
}

static tlrs_axis_order named_order(const tlrs_variables *file, const tlrs_variable *variable,
                                   int rank) {
    const char *sources = tlrs_variables_find(file, "source_xyz"),
               *receivers = tlrs_variables_find(file, "receiver_xyz");
    const tlrs_axis_role roles[] = {
        {sources ? sources : "srcs", " source src nsrc shot s xs sx "},
        {receivers ? receivers : "recs", " receiver rec nrec rcv geophone r xr gx rx "},
        {"frequency", " frequency frequencie freq nfreq f omega bin "}};
    if (!variable->h5 || variable->reversed || rank < 2 || rank > 3) return (tlrs_axis_order){0};
    return tlrs_h5_axis_order(variable->h5, rank,
                              rank == 2 ? roles : (tlrs_axis_role[]){roles[2], roles[0], roles[1]});
}

tlrs_status tlrs_slice_layout(const tlrs_variables *file, const char *axes, bool transposed,
                              const tlrs_survey *survey, tlrs_slice_array *array, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_complex_array stored;
    char named[4] = "";
    TLRS_TRY(
        tlrs_complex_array_open(scratch, file, array->dataset, array->imaginary, &stored, err));
    const tlrs_axis_order order = named_order(file, &stored.values, stored.rank),
                          other = named_order(file, &stored.imaginary, stored.rank);
    if (order.is_named && other.is_named && memcmp(order.axis, other.axis, sizeof order.axis) != 0)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: %s and %s name their axes in different orders; save both in one order", file->path,
            stored.values.name, stored.imaginary.name);
    if (!axes && order.is_moved && !order.is_named)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: the names of the axes of %s show another order than fsr, but not "
                         "which; give {axes}",
                         file->path, array->dataset);
    for (int role = 0; order.is_named && role < stored.rank; role++)
        named[order.axis[role]] = "fsr"[role + 3 - stored.rank];
    const bool in_doubt = !axes && !order.is_named && transposed && file->h5;
    if (!axes) axes = order.is_named ? named : "fsr";
    TLRS_TRY(check_order(&stored, axes, in_doubt, survey, err));
    array->is_named = order.is_named;
    for (const char *letter = named; *letter; letter++)
        array->names_overruled |= stored_axis(&stored, axes, *letter) != letter - named;
    return describe(&stored, axes, array, err);
}
