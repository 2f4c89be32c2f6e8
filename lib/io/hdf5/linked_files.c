#include "io/hdf5/linked_files.h"

#include "io/hdf5/file.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    tlrs_pool *pool;
    tlrs_names *files;
    int64_t capacity;
    const char *parent; /* the file that is being searched */
    tlrs_error *err;
    tlrs_status status;
} search;

/* Files are listed by their real paths, so that links in a circle come to an end. */
static tlrs_status add_if_new(search *work, const char *path) {
    tlrs_names *files = work->files;
    char real[PATH_MAX];
    if (!realpath(path, real)) return TLRS_OK;
    for (int64_t i = files->count - 1; i >= 0; i--)
        if (strcmp(files->items[i], real) == 0) return TLRS_OK;
    if (files->count == work->capacity) {
        const char **larger;
        work->capacity *= 2;
        TLRS_ALLOC(work->pool, larger, work->capacity, work->err);
        for (int64_t i = 0; i < files->count; i++) larger[i] = files->items[i];
        files->items = larger;
    }
    files->items[files->count] = tlrs_pool_format(work->pool, work->err, "%s", real);
    return files->items[files->count++] ? TLRS_OK : TLRS_ENOMEM;
}

/* HDF5 looks for a file under its own name if that is absolute, then beside the file that names it,
 * then in the working folder. */
static void add_named(search *work, const char *name) {
    if (work->status != TLRS_OK || !*name || strcmp(name, ".") == 0) return;
    const bool absolute = name[0] == '/';
    const char *relative = absolute ? strrchr(name, '/') + 1 : name;
    const char *slash = strrchr(work->parent, '/');
    char beside[2 * PATH_MAX];
    snprintf(beside, sizeof beside, "%.*s%s", slash ? (int)(slash - work->parent) + 1 : 0,
             work->parent, relative);
    work->status = add_if_new(work, absolute && access(name, F_OK) == 0 ? name
                                    : access(beside, F_OK) == 0         ? beside
                                                                        : relative);
}

static void search_dataset(search *work, hid_t creation) {
    char name[PATH_MAX] = "";
    size_t sources = 0;
    if (H5Pget_layout(creation) == H5D_VIRTUAL) H5Pget_virtual_count(creation, &sources);
    for (size_t i = 0; i < sources; i++)
        if (H5Pget_virtual_filename(creation, i, name, sizeof name - 1) > 0) add_named(work, name);
}

static herr_t search_link(hid_t group, const char *name, const H5L_info_t *link, void *state) {
    search *work = state;
    tlrs_pool scratch = {0};
    char value[2 * PATH_MAX];
    const char *file;
    if (link->type == H5L_TYPE_EXTERNAL && link->u.val_size <= sizeof value &&
        H5Lget_val(group, name, value, sizeof value, H5P_DEFAULT) >= 0 &&
        H5Lunpack_elink_val(value, link->u.val_size, NULL, &file, NULL) >= 0)
        add_named(work, file);
    if (link->type == H5L_TYPE_HARD) {
        const hid_t object = tlrs_h5_own(&scratch, H5Oopen(group, name, H5P_DEFAULT));
        if (H5Iget_type(object) == H5I_DATASET)
            search_dataset(work, tlrs_h5_own(&scratch, H5Dget_create_plist(object)));
    }
    tlrs_pool_release(&scratch);
    return work->status != TLRS_OK;
}

/* A pipe is never opened, since that would end its writer. A kernel holds all its values itself. */
static void search_file(search *work) {
    tlrs_pool scratch = {0};
    tlrs_error ignored;
    tlrs_h5 *file;
    struct stat about;
    if (stat(work->parent, &about) == 0 && S_ISREG(about.st_mode) &&
        tlrs_h5_open(&scratch, work->parent, &file, &ignored) == TLRS_OK &&
        !tlrs_h5_has_attribute(file, "tlr_format_version"))
        H5Lvisit(file->id, H5_INDEX_NAME, H5_ITER_INC, search_link, work);
    tlrs_pool_release(&scratch);
}

tlrs_status tlrs_linked_files(tlrs_pool *pool, const char *path, tlrs_names *files,
                              tlrs_error *err) {
    search work = {.pool = pool, .files = files, .capacity = 1, .err = err};
    TLRS_ALLOC(pool, files->items, 1, err);
    files->items[0] = path;
    files->count = 1;
    for (int64_t i = 0; i < files->count && work.status == TLRS_OK; i++) {
        work.parent = files->items[i];
        search_file(&work);
    }
    return work.status;
}
