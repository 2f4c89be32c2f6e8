#include "io/hdf5/axis_names.h"

#include <ctype.h>
#include <hdf5_hl.h>
#include <stdio.h>
#include <string.h>

enum { NAME_LENGTH = 256, UNKNOWN = -1 };

const tlrs_axis_role tlrs_station_roles[2] = {
    {NULL, " station source src shot receiver rec rcv gather trace point "},
    {NULL, " xyz xz component coord coordinate axis "}};

typedef struct {
    char text[NAME_LENGTH]; /* empty if there is none */
} axis_name;

typedef struct {
    tlrs_h5_scale *kept; /* NULL for a dataset behind a link into another file */
    char *name;
} scale_search;

static herr_t find_name(hid_t dataset, unsigned axis, hid_t scale, void *state) {
    (void)dataset, (void)axis;
    const scale_search *search = state;
    tlrs_h5_scale found = {0}, *slot = &found;
    if (H5Rcreate(&found.reference, scale, ".", H5R_OBJECT, H5I_INVALID_HID) < 0) return -1;
    for (int i = TLRS_KEPT_SCALES - 1; search->kept && i >= 0; i--)
        if (!search->kept[i].reference || search->kept[i].reference == found.reference)
            slot = &search->kept[i];
    slot->reference = found.reference;
    if (!*slot->name) H5Iget_name(scale, slot->name, sizeof slot->name);
    snprintf(search->name, NAME_LENGTH, "%s", slot->name);
    return 1;
}

/* HDF5 trusts these attributes to fit the dataset, which copies from another dataset may not. */
static bool has_axis_list(const tlrs_h5_array *array, const char *name, H5T_class_t kind) {
    TLRS_SCRATCH(scratch);
    if (H5Aexists(array->id, name) <= 0) return false;
    const hid_t attribute = tlrs_h5_own(scratch, H5Aopen(array->id, name, H5P_DEFAULT));
    const hid_t type = tlrs_h5_own(scratch, H5Aget_type(attribute));
    return H5Tget_class(type) == kind && (kind != H5T_STRING || H5Tis_variable_str(type) > 0) &&
           H5Sget_simple_extent_npoints(tlrs_h5_own(scratch, H5Aget_space(attribute))) ==
               array->rank;
}

static void visit_scales(const tlrs_h5_array *array, int axis, H5DS_iterate_t visit, void *state) {
    if (has_axis_list(array, "DIMENSION_LIST", H5T_VLEN))
        H5DSiterate_scales(array->id, (unsigned)axis, NULL, visit, state);
}

/* A vector that lies along no other axis names its own. */
static axis_name name_of(const tlrs_h5_array *array, int axis) {
    axis_name path = {""}, name;
    visit_scales(
        array, axis, find_name,
        &(scale_search){tlrs_h5_array_is_linked(array) ? NULL : array->file->scales, path.text});
    if (!*path.text && has_axis_list(array, "DIMENSION_LABELS", H5T_STRING))
        H5DSget_label(array->id, (unsigned)axis, path.text, NAME_LENGTH);
    const char *whole = *path.text || array->rank != 1 ? path.text : array->name,
               *slash = strrchr(whole, '/');
    snprintf(name.text, sizeof name.text, "%s", slash ? slash + 1 : whole);
    return name;
}

/* A word of the name may be in the plural. */
static bool has_word(const char *name, const char *words) {
    for (int length; *name; name += length + !length) {
        char word[NAME_LENGTH + 2] = " ";
        for (length = 0; isalpha((unsigned char)name[length]); length++)
            word[1 + length] = (char)tolower((unsigned char)name[length]);
        word[1 + length] = ' ';
        if (length > 0 && strstr(words, word)) return true;
        if (length < 4 || word[length] != 's') continue;
        memcpy(word + length, " ", 2);
        if (strstr(words, word)) return true;
    }
    return false;
}

/* Gives the name of the axis along which a vector or a table of coordinates lists its entries. */
static axis_name axis_of_coordinates(const tlrs_h5 *file, const char *name) {
    TLRS_SCRATCH(scratch);
    tlrs_h5_array table = {.file = file, .name = name};
    hsize_t shape[H5S_MAX_RANK];
    if (name) table.id = tlrs_h5_own(scratch, H5Dopen2(file->id, name, H5P_DEFAULT));
    if (table.id <= 0) return (axis_name){""};
    table.rank =
        H5Sget_simple_extent_dims(tlrs_h5_own(scratch, H5Dget_space(table.id)), shape, NULL);
    if (table.rank != 2) return table.rank == 1 ? name_of(&table, 0) : (axis_name){""};
    return name_of(&table,
                   shape[1] != 3 ? 1 : tlrs_h5_axis_order(&table, 2, tlrs_station_roles).axis[0]);
}

static int role_of(const char *name, int count, const tlrs_axis_role *roles,
                   const axis_name *shared) {
    for (int by_word = 0; by_word < 2 && *name; by_word++) {
        int found = UNKNOWN, matches = 0;
        for (int role = 0; role < count; role++)
            if (by_word ? has_word(name, roles[role].words) : strcmp(name, shared[role].text) == 0)
                found = role, matches++;
        if (matches == 1) return found;
    }
    return UNKNOWN;
}

tlrs_axis_order tlrs_h5_axis_order(const tlrs_h5_array *array, int count,
                                   const tlrs_axis_role *roles) {
    tlrs_axis_order order = {.axis = {0, 1, 2}};
    axis_name shared[3];
    int claims[3] = {0}, claimant[3] = {0}, known = 0, unclaimed_axis = count * (count - 1) / 2;
    for (int role = 0; role < count; role++)
        shared[role] = axis_of_coordinates(array->file, roles[role].coordinates);
    for (int axis = 0; axis < count; axis++) {
        const int role = role_of(name_of(array, axis).text, count, roles, shared);
        if (role != UNKNOWN) claims[role]++, claimant[role] = axis;
    }
    /* A role that two axes claim counts as unknown. One unknown role takes the axis that is left.
     */
    for (int role = 0; role < count; role++) {
        if (claims[role] != 1) continue;
        known++;
        unclaimed_axis -= claimant[role];
        order.is_moved |= claimant[role] != role;
    }
    order.is_named = known >= count - 1;
    for (int role = 0; order.is_named && role < count; role++)
        order.axis[role] = claims[role] == 1 ? claimant[role] : unclaimed_axis;
    return order;
}

/* Keeps the first letter of each label, if the scale holds three strings. */
static herr_t keep_initials(hid_t dataset, unsigned axis, hid_t scale, void *initials) {
    (void)dataset, (void)axis;
    TLRS_SCRATCH(scratch);
    const hid_t type = tlrs_h5_own(scratch, H5Dget_type(scale));
    const bool varies = H5Tis_variable_str(type) > 0;
    const size_t size = H5Tget_size(type);
    char fixed[3 * NAME_LENGTH], *labels[3] = {fixed, fixed, fixed};
    if (H5Tget_class(type) != H5T_STRING || size > NAME_LENGTH ||
        H5Sget_simple_extent_npoints(tlrs_h5_own(scratch, H5Dget_space(scale))) != 3 ||
        H5Dread(scale, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, varies ? (void *)labels : fixed) < 0)
        return 0;
    for (size_t i = 0; i < 3; i++) {
        if (labels[i])
            ((char *)initials)[i] = (char)tolower((unsigned char)labels[i][varies ? 0 : i * size]);
        if (varies) H5free_memory(labels[i]);
    }
    return 1;
}

tlrs_status tlrs_h5_check_components(const tlrs_h5_array *table, tlrs_error *err) {
    static const char *const initials_of[] = {"xe", "yn", "zd"}; /* easting, northing and depth */
    char initials[4] = "";
    if (table->rank != 2) return TLRS_OK;
    const int axis =
        table->shape[1] != 3 ? 0 : tlrs_h5_axis_order(table, 2, tlrs_station_roles).axis[1];
    visit_scales(table, axis, keep_initials, initials);
    if (strspn(initials, "xeynzd") < 3) return TLRS_OK;
    for (int i = 0; i < 3; i++)
        if (!strchr(initials_of[i], initials[i]) && initials[0] != initials[1])
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: the labels of %s put its coordinates in the order %c, %c, %c; "
                             "give x, y and z, with z down",
                             table->file->path, table->name, initials[0], initials[1], initials[2]);
    return TLRS_OK;
}

bool tlrs_h5_is_bare_dimension(const tlrs_h5 *file, const char *name) {
    TLRS_SCRATCH(scratch);
    const char *note = tlrs_h5_annotation(scratch, file, name, "NAME");
    return note && strstr(note, "not a netCDF variable");
}
