#include "commands/options.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const cli_option cli_resource_options[] = {
    {"threads", .incidental = true, CLI_INTEGER(cli_resources, threads, 1, 4096),
     .help = "threads a rank [OMP_NUM_THREADS, or the rank's share of the cores]"},
    {"memory", .incidental = true, CLI_SIZE(cli_resources, memory),
     .help = "most memory a rank, such as 512M or 8G [what is free]"},
    {0}};

void cli_options_bind(cli_options *options, const cli_option *table, void *arguments) {
    for (const cli_option *option = table; option->help || option->group; option++) {
        void *field = (char *)arguments + option->offset;
        if (option->group)
            cli_options_bind(options, option->group, field);
        else if (options->count < CLI_MOST_OPTIONS)
            options->items[options->count++] = (struct cli_bound){option, field, false};
    }
}

tlrs_spelled cli_option_label(const cli_option *option) {
    char braced[128];
    snprintf(braced, sizeof braced, option->name ? "{%s}" : "%s",
             option->name ? option->name : option->value_name);
    return tlrs_spell(braced);
}

static bool parse_integer(const char *text, const cli_option *option, int64_t *value) {
    char *end;
    *value = CLI_AUTO;
    if (option->may_be_auto && strcmp(text, "auto") == 0) return true;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && !errno && (double)*value >= option->least &&
           (double)*value <= option->most;
}

static bool parse_number(const char *text, const cli_option *option, double *value) {
    char *end;
    *value = CLI_AUTO;
    if (option->may_be_auto && strcmp(text, "auto") == 0) return true;
    *value = strtod(text, &end);
    return end != text && !*end && *value >= option->least && *value <= option->most;
}

/* K, M, G and T are powers of 1024, as in Slurm. */
static bool parse_size(const char *text, int64_t *bytes) {
    static const char prefixes[] = "KMGT";
    char *end;
    double value = strtod(text, &end);
    if (end == text) return false;
    const char *prefix = *end ? strchr(prefixes, toupper((unsigned char)*end)) : NULL;
    if (prefix) value = ldexp(value, 10 * (int)(prefix - prefixes + 1)), end++;
    if (*end && strcasecmp(end, "B") != 0 && !(prefix && strcasecmp(end, "iB") == 0)) return false;
    if (!(value >= 1 && value < 0x1p62)) return false;
    *bytes = (int64_t)value;
    return true;
}

static bool parse_choice(const char *text, const char *words, int *position) {
    for (*position = 0; *words; ++*position) {
        size_t length = strcspn(words, "|");
        if (length == strlen(text) && strncmp(words, text, length) == 0) return true;
        words += length + (words[length] == '|');
    }
    return false;
}

static bool parse_part(const char *text, cli_part *part) {
    char *slash, *end;
    part->index = strtoll(text, &slash, 10);
    if (slash == text || *slash != '/') return false;
    part->count = strtoll(slash + 1, &end, 10);
    return !*end && part->index >= 0 && part->index < part->count && part->count <= 1000000;
}

static tlrs_status refuse_number(const cli_option *option, const char *text, tlrs_error *err) {
    const tlrs_spelled name = cli_option_label(option);
    const char *noun = option->kind == CLI_KIND_INTEGER ? "a whole number" : "a number";
    if (option->most == DBL_MAX && option->least == -DBL_MAX)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: cannot use '%s'; give %s", name.text, text, noun);
    if (option->most == DBL_MAX && option->least == DBL_MIN)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: cannot use '%s'; give %s above 0", name.text, text,
                         noun);
    if (option->most == DBL_MAX)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: cannot use '%s'; give %s of at least %.10g",
                         name.text, text, noun, option->least);
    return TLRS_FAIL(err, TLRS_EUSAGE, "%s: cannot use '%s'; give %s from %.10g to %.10g%s",
                     name.text, text, noun, option->least, option->most,
                     option->may_be_auto ? ", or auto" : "");
}

static tlrs_status store(const struct cli_bound *bound, const char *text, tlrs_error *err) {
    const cli_option *option = bound->option;
    const char *expected = "a value that is not empty";
    switch (option->kind) {
    case CLI_KIND_FLAG:
        *(bool *)bound->field = strcmp(text, "true") == 0;
        if (*(bool *)bound->field || strcmp(text, "false") == 0) return TLRS_OK;
        expected = "true or false";
        break;
    case CLI_KIND_INTEGER:
        return parse_integer(text, option, bound->field) ? TLRS_OK
                                                         : refuse_number(option, text, err);
    case CLI_KIND_NUMBER:
        return parse_number(text, option, bound->field) ? TLRS_OK
                                                        : refuse_number(option, text, err);
    case CLI_KIND_SIZE:
        if (parse_size(text, bound->field)) return TLRS_OK;
        expected = "a size such as 512M or 1.5G";
        break;
    case CLI_KIND_CHOICE:
        if (parse_choice(text, option->value_name, bound->field)) return TLRS_OK;
        expected = option->value_name;
        break;
    case CLI_KIND_PART:
        if (parse_part(text, bound->field)) return TLRS_OK;
        expected = "I/N with I from 0 to N - 1";
        break;
    case CLI_KIND_INPUTS: {
        tlrs_names *names = bound->field;
        names->items[names->count++] = text;
        if (*text) return TLRS_OK;
        break;
    }
    default:
        *(const char **)bound->field = text;
        if (*text) return TLRS_OK;
    }
    return TLRS_FAIL(err, TLRS_EUSAGE, "%s: cannot use '%s'; give %s",
                     cli_option_label(option).text, text, expected);
}

static tlrs_status mark_given(struct cli_bound *bound, tlrs_error *err) {
    const cli_option *option = bound->option;
    if (bound->given && option->kind != CLI_KIND_INPUTS && option->kind != CLI_KIND_FLAG)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s is given twice; keep one",
                         cli_option_label(option).text);
    bound->given = true;
    if (option->to_given) *(bool *)((char *)bound->field + option->to_given) = true;
    return TLRS_OK;
}

tlrs_status cli_option_set(struct cli_bound *bound, const char *text, tlrs_error *err) {
    TLRS_TRY(mark_given(bound, err));
    return store(bound, text, err);
}

/* "-" is standard input, and "-5" is a number. */
static bool looks_like_option(const char *word) {
    return word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]) && word[1] != '.';
}

static struct cli_bound *find_named(cli_options *options, const char *word) {
    if (strcmp(word, "-o") == 0) word = "--output";
    if (strncmp(word, "--", 2) != 0) return NULL;
    const size_t length = strcspn(word + 2, "=");
    for (int i = 0; i < options->count; i++) {
        const char *name = options->items[i].option->name;
        if (name && strlen(name) == length && strncmp(name, word + 2, length) == 0)
            return &options->items[i];
    }
    return NULL;
}

static tlrs_status take_positional(cli_options *options, const char *word, tlrs_error *err) {
    for (int i = 0; i < options->count; i++) {
        struct cli_bound *bound = &options->items[i];
        if (bound->option->name || (bound->given && bound->option->kind != CLI_KIND_INPUTS))
            continue;
        bound->given = true;
        return store(bound, word, err);
    }
    return TLRS_FAIL(err, TLRS_EUSAGE, "unexpected argument '%s'; see --help", word);
}

/* Takes the option at argv[*at] and its values, leaving *at on the last word used. */
static tlrs_status take_named(cli_options *options, int argc, char **argv, int *at,
                              tlrs_error *err) {
    const char *word = argv[*at], *equals = strchr(word, '=');
    struct cli_bound *bound = find_named(options, word);
    if (!bound) return TLRS_FAIL(err, TLRS_EUSAGE, "unknown option '%s'; see --help", word);
    const cli_option *option = bound->option;
    TLRS_TRY(mark_given(bound, err));
    if (option->kind == CLI_KIND_FLAG)
        return equals ? TLRS_FAIL(err, TLRS_EUSAGE, "--%s takes no value; drop it", option->name)
                      : store(bound, "true", err);
    if (equals) return store(bound, equals + 1, err);
    if (*at + 1 == argc || looks_like_option(argv[*at + 1]))
        return TLRS_FAIL(err, TLRS_EUSAGE, "--%s has no value; follow it with %s", option->name,
                         option->value_name);
    do TLRS_TRY(store(bound, argv[++*at], err));
    while (option->kind == CLI_KIND_INPUTS && *at + 1 < argc && !looks_like_option(argv[*at + 1]));
    return TLRS_OK;
}

tlrs_status cli_options_preset(tlrs_pool *pool, cli_options *options, int most, tlrs_error *err) {
    for (int i = 0; i < options->count; i++) {
        const struct cli_bound *bound = &options->items[i];
        if (bound->option->kind == CLI_KIND_INPUTS)
            TLRS_ALLOC(pool, ((tlrs_names *)bound->field)->items, most, err);
        if (bound->option->preset) TLRS_TRY(store(bound, bound->option->preset, err));
    }
    return TLRS_OK;
}

tlrs_status cli_options_check_given(const cli_options *options, tlrs_error *err) {
    for (int i = 0; i < options->count; i++) {
        const cli_option *option = options->items[i].option;
        if (option->required && !options->items[i].given)
            return TLRS_FAIL(err, TLRS_EUSAGE, "%s is missing (%s)", cli_option_label(option).text,
                             option->help);
    }
    return TLRS_OK;
}

tlrs_status cli_options_parse(tlrs_pool *pool, cli_options *options, int argc, char **argv,
                              tlrs_error *err) {
    TLRS_TRY(cli_options_preset(pool, options, argc, err));
    bool options_ended = false;
    for (int at = 1; at < argc; at++) {
        if (options_ended || !looks_like_option(argv[at]))
            TLRS_TRY(take_positional(options, argv[at], err));
        else if (strcmp(argv[at], "--") == 0)
            options_ended = true;
        else
            TLRS_TRY(take_named(options, argc, argv, &at, err));
    }
    if (cli_options_check_given(options, err) == TLRS_OK) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "%s; see --help", err->text);
}

tlrs_names cli_option_files(const struct cli_bound *bound) {
    const cli_kind kind = bound->option->kind;
    if (bound->given && kind == CLI_KIND_INPUTS) return *(tlrs_names *)bound->field;
    return (tlrs_names){bound->given && (kind == CLI_KIND_INPUT || kind == CLI_KIND_OUTPUT),
                        bound->field};
}

const char *cli_options_output(const cli_options *options) {
    for (int i = 0; i < options->count; i++)
        if (options->items[i].option->kind == CLI_KIND_OUTPUT && options->items[i].given)
            return *(const char **)options->items[i].field;
    return NULL;
}
