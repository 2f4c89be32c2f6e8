/* A program's man page, from the same table as its --help. The build asks for it with --man-page.
 */
#include "options.h"

#include <stdio.h>

static void print_text(const char *text) {
    fputs("\\&", stdout); /* so that a leading dot or quote is no request */
    for (; *text; text++) {
        if (*text == '\\' || *text == '-' || *text == '\'' || *text == '\n')
            fputs(*text == '\\'   ? "\\e"
                  : *text == '-'  ? "\\-"
                  : *text == '\n' ? "\n\\&"
                                  : "\\(aq",
                  stdout);
        else
            putchar(*text);
    }
}

static void print_form(const cli_option *option, bool brief) {
    fputs("\\fB", stdout);
    print_text(cli_option_form(option, brief).text);
    puts("\\fR");
}

static void print_option(const cli_option *option) {
    puts(".TP");
    print_form(option, false);
    print_text(option->help);
    if (option->preset) {
        fputs(" [", stdout);
        print_text(option->preset);
        putchar(']');
    }
    putchar('\n');
}

static void print_section(const char *heading, const char *text) {
    puts(heading);
    print_text(text);
    putchar('\n');
}

void cli_print_manual(const cli_program *program, const cli_options *options) {
    printf(".TH %s 1 \"\" \"tlrseis %s\"\n.nh\n.ad l\n", program->name, tlrs_version());
    printf(".SH NAME\n%s \\- %s\n", program->name, program->purpose);
    print_section(".SH SYNOPSIS", program->name);
    for (int i = 0; i < options->count; i++)
        if (options->items[i].option->required) print_form(options->items[i].option, true);
    puts("[OPTION]...\n.SH OPTIONS\nDefaults are in brackets.");
    for (int i = 0; i < options->count; i++) print_option(options->items[i].option);
    if (program->details) {
        print_section(".SH NOTES\n.nf", program->details);
        puts(".fi");
    }
    print_section(".SH EXIT STATUS", cli_exit_statuses(program));
    print_section(".SH SEE ALSO", "The pages in share/doc/tlrseis, beside the programs' folder.");
}
