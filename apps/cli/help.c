#include "backend/cpu/instructions.h"
#include "backend/device.h"
#include "options.h"

#include <stdio.h>
#include <string.h>

enum { HELP_COLUMN = 30, LINE_LENGTH = 100 };

cli_form cli_option_form(const cli_option *option, bool brief) {
    const bool output = option->name && strcmp(option->name, "output") == 0;
    const char *dashes = !option->name ? "" : !output ? "--" : brief ? "-o" : "-o, --";
    cli_form form;
    snprintf(form.text, sizeof form.text, "%s%s%s%s%s%s", dashes,
             option->name && !(output && brief) ? option->name : "",
             option->name && *option->value_name ? " " : "", option->value_name,
             option->may_be_auto ? "|auto" : "", option->kind == CLI_KIND_INPUTS ? "..." : "");
    return form;
}

const char *cli_exit_statuses(const cli_program *program) {
    return program->resumable
               ? "0 done, 1 failed, 2 misused, 75 stopped by a signal with its progress saved."
               : "0 done, 1 failed, 2 misused.";
}

static void print_wrapped(const char *text, int column) {
    while (*text) {
        const int length = (int)strcspn(text, " ");
        if (column + 1 + length > LINE_LENGTH) column = printf("\n%*s", HELP_COLUMN, "") - 1;
        column += printf(" %.*s", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static void print_option(const cli_option *option) {
    const int width = printf("  %s", cli_option_form(option, false).text);
    if (width > HELP_COLUMN) putchar('\n');
    printf("%*s", width > HELP_COLUMN ? HELP_COLUMN : HELP_COLUMN - width, "");
    char text[1024];
    if (option->preset)
        snprintf(text, sizeof text, "%s [%s]", option->help, option->preset);
    else
        snprintf(text, sizeof text, "%s", option->help);
    print_wrapped(text, HELP_COLUMN);
}

void cli_print_help(const cli_program *program, const cli_options *options) {
    printf("Usage: %s", program->name);
    for (int i = 0; i < options->count; i++) {
        if (!options->items[i].option->required) continue;
        printf(" %s", cli_option_form(options->items[i].option, true).text);
    }
    printf(" [OPTION]...\n%s\n\nOptions, with their defaults in brackets:\n", program->purpose);
    for (int i = 0; i < options->count; i++) print_option(options->items[i].option);
    if (program->details) printf("\n%s\n", program->details);
    printf("\nExit status: %s\n", cli_exit_statuses(program));
}

static void print_processors(void) {
    const tlrs_context alone = {.ranks = {.size = 1, .node_size = 1}};
    tlrs_instructions set;
    tlrs_pool pool = {0};
    tlrs_device *gpu = NULL;
    tlrs_error err;
    printf("CPU kernels: %s\n", tlrs_instructions_choose(&set, &err) == TLRS_OK
                                    ? tlrs_instruction_names[set]
                                    : err.text);
    printf("CUDA: %s\n", tlrs_cuda_version() ? tlrs_cuda_version() : "not built in");
    if (tlrs_device_open(&pool, &alone, TLRS_DEVICE_CUDA, &gpu, &err) == TLRS_OK)
        printf("GPU: %s\n", gpu->name);
    else if (gpu && gpu->failure.status != TLRS_OK)
        printf("GPU: none (%s)\n", err.text);
    else
        puts("GPU: none");
    tlrs_pool_release(&pool);
}

void cli_print_version(const cli_program *program) {
    printf("%s (tlrseis) %s\n", program->name, tlrs_version());
    print_processors();
#ifdef TLRS_HAVE_MATIO
    puts("matio: " TLRS_HAVE_MATIO);
#else
    puts("matio: not built in");
#endif
#ifdef TLRS_HAVE_LIBPNG
    puts("libpng: " TLRS_HAVE_LIBPNG);
#else
    puts("libpng: not built in");
#endif
}
