/* The programs' commands, on an open kernel. */
#include "api/tlr.h"
#include "core/scratch.h"
#include "io/output/target.h"

#include <string.h>

typedef struct {
    cli_options options;
    cli_resources resources;
    void *parsed;
    tlrs_callbacks results;
    cli_app app;
} invocation;

static int pass_result(void *state, const char *name, tlrs_array *array) {
    const tlrs_tlr *self = state;
    if (!self->callbacks.result || (self->is_unplaced && strcmp(name, "gather_xyz") == 0)) return 0;
    return self->callbacks.result(self->callbacks.state, name, array);
}

static void pass_summary(void *state, const char *key, const char *json) {
    const tlrs_callbacks *to = &((const tlrs_tlr *)state)->callbacks;
    if (to->summary) to->summary(to->state, key, json);
}

static bool asks_for_kernel(const tlrs_argument *arguments) {
    for (const tlrs_argument *given = arguments; given && given->name; given++)
        if (strcmp(given->name, "to") == 0 && given->text)
            return strcmp(given->text, "kernel") == 0;
    return false;
}

static tlrs_status settle_output(tlrs_pool *pool, tlrs_tlr *self, const tlrs_argument *arguments,
                                 invocation *call, const char **output, tlrs_error *err) {
    struct cli_bound *bound = tlrs_option_find(&call->options, "output");
    if (!bound->given && !*output && asks_for_kernel(arguments))
        return TLRS_FAIL(err, TLRS_EUSAGE, "{to} kernel writes a file; give {output}");
    if (!bound->given && !*output) call->app.context.results = &call->results;
    if (!bound->given) return cli_option_set(bound, *output ? *output : "<result>", err);
    *output = *(const char **)bound->field;
    for (int64_t i = 0; i < self->kernel.file_count; i++)
        if (tlrs_same_file(*output, self->kernel.files[i].path))
            return TLRS_FAIL(err, TLRS_EUSAGE,
                             "%s: is both the output and the kernel; choose another name", *output);
    return cli_options_check_outputs(pool, &call->options, err);
}

static tlrs_status prepare(tlrs_pool *pool, tlrs_tlr *self, const cli_program *command,
                           const tlrs_argument *arguments, cli_options *others, invocation *call,
                           const char **output, tlrs_error *err) {
    cli_options *options = &call->options;
    call->parsed = tlrs_pool_alloc(pool, 1, command->size, err);
    if (!call->parsed) return TLRS_ENOMEM;
    memcpy(call->parsed, command->defaults, command->size);
    cli_options_bind(options, command->options, call->parsed);
    cli_options_bind(options, cli_resource_options, &call->resources);
    TLRS_TRY(tlrs_arguments_read(pool, arguments, options, others, err));
    const struct cli_bound *bound = tlrs_option_find(options, "device");
    tlrs_device_choice *device = bound->field;
    if (!bound->given) *device = self->settings.device;
    /* Compression reads slices from a GPU wherever it runs. */
    const tlrs_device_choice reach = self->kernel.files ? *device : self->settings.device;
    TLRS_TRY(tlrs_call_use(pool, self, reach, call->resources, err));
    tlrs_call_drop_workspace(self);
    if (self->kernel.files)
        TLRS_TRY(tlrs_option_lend_kernel(pool, options->items, &self->kernel, err));
    TLRS_TRY(tlrs_arguments_lend(pool, self, arguments, options, reach != TLRS_DEVICE_CPU, err));
    call->app.context = self->context;
    TLRS_TRY(settle_output(pool, self, arguments, call, output, err));
    TLRS_ALLOC(pool, call->app.summary, 1, err);
    return cli_options_check_given(options, err);
}

tlrs_status tlrs_command_run(tlrs_tlr *self, const cli_program *command,
                             const tlrs_argument *arguments, cli_options *others,
                             const char **output, tlrs_error *err) {
    TLRS_SCRATCH(pool);
    invocation call = {.resources = self->settings.resources,
                       .results = {.state = self, .result = pass_result},
                       .app = {.device = "cpu", .summarise = pass_summary}};
    cli_app *app = &call.app;
    const double start = tlrs_seconds();
    TLRS_TRY(tlrs_agree(&self->context.ranks,
                        prepare(pool, self, command, arguments, others, &call, output, err), err));
    TLRS_TRY(tlrs_ranks_check_input(&self->context.ranks, arguments, err));
    tlrs_status status = command->run(app, call.parsed);
    tlrs_memory_set_cap(0);
    if (status == TLRS_OK) cli_json_run(app, tlrs_seconds() - start);
    if (status != TLRS_OK) *err = app->error;
    tlrs_pool_release(&app->pool);
    return tlrs_call_end(self, status);
}

static tlrs_status run(tlrs_tlr *self, const cli_program *command, const tlrs_argument *arguments,
                       const tlrs_callbacks *callbacks, tlrs_error *err) {
    TLRS_SCRATCH(pool);
    tlrs_error ignored;
    if (!err) err = &ignored;
    TLRS_TRY(tlrs_call_lock(pool, err));
    TLRS_TRY(tlrs_call_begin(pool, self, callbacks, err));
    return tlrs_command_run(self, command, arguments, NULL, &(const char *){NULL}, err);
}

tlrs_status tlrs_tlr_mdd(tlrs_tlr *down, const tlrs_argument *arguments,
                         const tlrs_callbacks *callbacks, tlrs_error *err) {
    return run(down, &cli_mdd_invert, arguments, callbacks, err);
}

tlrs_status tlrs_tlr_marchenko(tlrs_tlr *reflection, const tlrs_argument *arguments,
                               const tlrs_callbacks *callbacks, tlrs_error *err) {
    return run(reflection, &cli_marchenko_invert, arguments, callbacks, err);
}

tlrs_status tlrs_tlr_image(tlrs_tlr *reflection, const tlrs_argument *arguments,
                           const tlrs_callbacks *callbacks, tlrs_error *err) {
    return run(reflection, &cli_marchenko_image, arguments, callbacks, err);
}

tlrs_status tlrs_tlr_demultiple(tlrs_tlr *reflection, const tlrs_argument *arguments,
                                const tlrs_callbacks *callbacks, tlrs_error *err) {
    return run(reflection, &cli_marchenko_demultiple, arguments, callbacks, err);
}

tlrs_status tlrs_tlr_srme(tlrs_tlr *recording, const tlrs_argument *arguments,
                          const tlrs_callbacks *callbacks, tlrs_error *err) {
    return run(recording, &cli_seis_srme, arguments, callbacks, err);
}
