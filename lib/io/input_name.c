#include "io/input_name.h"

#include "io/arrays/memory_file.h"
#include "io/hdf5/array.h"
#include "io/plain_file.h"

#include <string.h>
#include <unistd.h>

tlrs_status tlrs_input_name_parse(tlrs_pool *pool, const char *text, tlrs_input_name *name,
                                  tlrs_error *err) {
    *name = (tlrs_input_name){.path = text};
    if (access(text, F_OK) == 0) return TLRS_OK;
    /* The first cut that leaves an existing file, or else the last one. */
    for (const char *cut = strstr(text, ":/"); cut; cut = strstr(cut + 1, ":/")) {
        name->path = tlrs_pool_format(pool, err, "%.*s", (int)(cut - text), text);
        name->dataset = cut + 1;
        if (!name->path) return TLRS_ENOMEM;
        if (access(name->path, F_OK) == 0) break;
    }
    return TLRS_OK;
}

tlrs_status tlrs_file_kind_of(const char *text, tlrs_file_kind *kind, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_input_name name;
    tlrs_format format;
    tlrs_h5 *file;
    const tlrs_memory_file *memory = tlrs_memory_file_find(text);
    *kind = memory ? memory->kind : TLRS_FILE_SLICES;
    if (memory) return TLRS_OK;
    TLRS_TRY(tlrs_input_name_parse(scratch, text, &name, err));
    TLRS_TRY(tlrs_format_of(name.path, &format, err));
    if (format == TLRS_FORMAT_MAT5 || format == TLRS_FORMAT_NPY || format == TLRS_FORMAT_ZIP)
        return TLRS_OK;
    TLRS_TRY(tlrs_h5_open(scratch, name.path, &file, err));
    *kind = tlrs_h5_kind(file, name.dataset);
    return TLRS_OK;
}

bool tlrs_file_is_in_frequency(const char *text) {
    TLRS_SCRATCH(scratch);
    tlrs_error ignored;
    tlrs_input_name name;
    tlrs_h5 *file;
    if (tlrs_input_name_parse(scratch, text, &name, &ignored) != TLRS_OK ||
        tlrs_h5_open(scratch, name.path, &file, &ignored) != TLRS_OK)
        return false;
    return tlrs_h5_kind(file, NULL) == TLRS_FILE_KERNEL ||
           (!tlrs_h5_has_dataset(file, "/time") &&
            (tlrs_h5_has_dataset(file, "/slices") || tlrs_h5_has_dataset(file, "/frequency")));
}
