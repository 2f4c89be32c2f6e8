/* Opens a kernel, or compresses one and opens that. */
#include "api/tlr.h"
#include "core/scratch.h"

#include <errno.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    tlrs_names kernel;
    tlrs_tlr_settings settings;
} opening;

static const cli_option kernel_options[] = {{"kernel", CLI_INPUTS(opening, kernel, "K.tlr"),
                                             .required = true,
                                             .help = "the kernel, or all of its parts"},
                                            {0}};

static const cli_option setting_options[] = {
    {"device", CLI_CHOICE(tlrs_tlr_settings, device, "auto|cpu|cuda"), .help = "where to run"},
    {"gpu", CLI_INTEGER(tlrs_tlr_settings, gpu, 0, 1023), .help = "its number"},
    {"communicator", CLI_INTEGER(tlrs_tlr_settings, communicator, 0, INT32_MAX),
     .help = "what MPI_Comm_c2f gives"},
    {CLI_GROUP(tlrs_tlr_settings, resources, cli_resource_options)},
    {0}};

static tlrs_status join_ranks(tlrs_tlr *self, tlrs_error *err) {
    tlrs_ranks *ranks = &self->context.ranks;
    int64_t *threads = &self->settings.resources.threads;
    if (self->settings.communicator >= 0)
        TLRS_TRY(tlrs_ranks_join(&self->pool, self->settings.communicator, ranks, err));
    ranks->stop = &self->stop;
    if (*threads > 0) return TLRS_OK;
    *threads = omp_get_max_threads();
    if (ranks->node_size > 1 && !getenv("OMP_NUM_THREADS"))
        *threads = tlrs_max(1, tlrs_min(*threads, ranks->node_cores / ranks->node_size));
    return TLRS_OK;
}

static tlrs_status open_files(tlrs_tlr *self, tlrs_names paths, bool lone_part, tlrs_error *err) {
    TLRS_TRY(tlrs_kernel_open(&self->pool, paths, lone_part, &self->kernel, err));
    self->kernel.kept = &self->kept;
    if (paths.count > 1) return TLRS_OK;
    return tlrs_plain_file_open(&self->pool, self->kernel.files->path, &self->file, err);
}

/* The device is opened now, so that a missing one shows at once. */
static tlrs_status open_kernel(tlrs_pool *pool, tlrs_tlr *self, tlrs_names paths, bool lone_part,
                               tlrs_error *err) {
    tlrs_tlr_settings *settings = &self->settings;
    tlrs_device *device;
    tlrs_status status = tlrs_call_use(pool, self, settings->device, settings->resources, err);
    if (status == TLRS_OK) status = open_files(self, paths, lone_part, err);
    TLRS_TRY(tlrs_agree(&self->context.ranks, status, err));
    TLRS_TRY(tlrs_kept_device(&self->kept, &self->context, settings->device, &device, err));
    if (!tlrs_has_own_memory(device)) settings->device = TLRS_DEVICE_CPU;
    return TLRS_OK;
}

static void remove_path(void *path) {
    remove(path);
}

/* A file in a folder that only the user can read. Both lose their names with the pool. */
static tlrs_status name_private_file(tlrs_pool *pool, const char **path, tlrs_error *err) {
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent) parent = P_tmpdir;
    char *folder = tlrs_pool_format(pool, err, "%s/tlrseis-XXXXXX", parent);
    if (!folder) return TLRS_ENOMEM;
    if (!mkdtemp(folder))
        return TLRS_FAIL(err, TLRS_EIO,
                         "%s: cannot hold the kernel (%s); set TMPDIR, or give {output}", parent,
                         strerror(errno));
    TLRS_TRY(tlrs_pool_defer(pool, remove_path, folder, err));
    char *file = tlrs_pool_format(pool, err, "%s/kernel.tlr", folder);
    *path = file;
    return file ? tlrs_pool_defer(pool, remove_path, file, err) : TLRS_ENOMEM;
}

static tlrs_status compress(tlrs_pool *pool, tlrs_tlr *self, const tlrs_argument *arguments,
                            cli_options *settings, tlrs_error *err) {
    const char *path = NULL;
    bool named = false;
    for (const tlrs_argument *given = arguments; given && given->name; given++)
        named |= strcmp(given->name, "output") == 0;
    if (!named && self->context.ranks.size > 1)
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "ranks share a kernel through its file; give an {output} that all can read");
    if (!named) TLRS_TRY(name_private_file(pool, &path, err));
    TLRS_TRY(tlrs_command_run(self, &cli_tlr_compress, arguments, settings, &path, err));
    TLRS_TRY(open_kernel(pool, self, (tlrs_names){1, &path}, true, err));
    if (!named) self->kernel.name = "the kernel";
    return TLRS_OK;
}

static tlrs_status start(tlrs_tlr *self, bool compresses, const tlrs_argument *arguments,
                         const tlrs_callbacks *callbacks, tlrs_error *err) {
    TLRS_SCRATCH(pool);
    opening given = {.settings = {.gpu = -1, .communicator = -1}};
    cli_options options = {0}, others = {0};
    max_align_t unused[cli_tlr_compress.size / sizeof(max_align_t) + 1];
    if (compresses)
        cli_options_bind(&others, cli_tlr_compress.options, unused);
    else
        cli_options_bind(&options, kernel_options, &given);
    cli_options_bind(&options, setting_options, &given.settings);
    TLRS_TRY(tlrs_call_lock(pool, err));
    TLRS_TRY(tlrs_call_begin(pool, self, callbacks, err));
    TLRS_TRY(tlrs_arguments_read(pool, arguments, &options, &others, err));
    TLRS_TRY(cli_options_check_given(&options, err));
    self->settings = given.settings;
    TLRS_TRY(join_ranks(self, err));
    return compresses ? compress(pool, self, arguments, &options, err)
                      : open_kernel(pool, self, given.kernel, false, err);
}

static tlrs_status create(bool compresses, const tlrs_argument *arguments,
                          const tlrs_callbacks *callbacks, tlrs_tlr **kernel, tlrs_error *err) {
    tlrs_error ignored;
    if (!err) err = &ignored;
    if (!kernel) return TLRS_FAIL(err, TLRS_EUSAGE, "kernel: is NULL; give a place for the result");
    *kernel = NULL;
    tlrs_tlr *self = calloc(1, sizeof *self);
    if (!self) return TLRS_FAIL(err, TLRS_ENOMEM, "out of memory for a kernel; free some");
    self->gpu = -1;
    self->context.ranks =
        (tlrs_ranks){.size = 1, .node_size = 1, .node_cores = omp_get_num_procs()};
    const tlrs_status status = start(self, compresses, arguments, callbacks, err);
    if (status == TLRS_OK)
        *kernel = self;
    else
        tlrs_tlr_close(self);
    return status;
}

tlrs_status tlrs_tlr_open(const tlrs_argument *arguments, const tlrs_callbacks *callbacks,
                          tlrs_tlr **kernel, tlrs_error *err) {
    return create(false, arguments, callbacks, kernel, err);
}

tlrs_status tlrs_tlr_compress(const tlrs_argument *arguments, const tlrs_callbacks *callbacks,
                              tlrs_tlr **kernel, tlrs_error *err) {
    return create(true, arguments, callbacks, kernel, err);
}
