/* A command is a job with its options. One table gives their defaults and range checks, a program's
 * parsing and --help, and the arguments of the public API. */
#ifndef TLRS_COMMANDS_COMMAND_H
#define TLRS_COMMANDS_COMMAND_H

#include "core/context.h"
#include "io/input_name.h"

#include <float.h>
#include <stddef.h>

/* The type of the field that each kind fills is in its comment. */
typedef enum {
    CLI_KIND_FLAG,    /* bool */
    CLI_KIND_INTEGER, /* int64_t, within [least, most] */
    CLI_KIND_NUMBER,  /* double, within [least, most] */
    CLI_KIND_SIZE,    /* int64_t bytes, from text such as 512M or 1.5G */
    CLI_KIND_CHOICE,  /* an enum or int: the position of the word in `value_name` */
    CLI_KIND_PART,    /* cli_part, from I/N */
    CLI_KIND_TEXT,    /* const char * */
    CLI_KIND_INPUT,   /* const char *: a file, which no output may be */
    CLI_KIND_INPUTS,  /* tlrs_names: one or more of them */
    CLI_KIND_OUTPUT   /* const char *; the option called "output" is also -o */
} cli_kind;

enum { CLI_AUTO = -1 };

typedef struct {
    int64_t index, count;
} cli_part;

typedef struct cli_option {
    const char *name; /* without the dashes; NULL for the arguments that stand on their own */
    const char *value_name;
    cli_kind kind;
    size_t offset;
    double least, most;
    const char *preset; /* parsed like a given value; without one, the field keeps its value */
    bool required;
    bool incidental;  /* no part of the result, so it may change when a job is resumed */
    bool if_given;    /* --resume heeds it only if it is given, so progress from before it existed
                         holds. */
    bool may_be_auto; /* An integer or a number may be the word auto, which gives CLI_AUTO. */
    ptrdiff_t
        to_given; /* Unless 0, a bool this far from the field is set if the option is given. */
    const char *help;
    const struct cli_option *group; /* a shared table, which fills the struct at `offset` */
} cli_option;

#define CLI_FIELD(of, type, field, shown)                                                          \
    .kind = (of), .offset = offsetof(type, field), .value_name = (shown)
#define CLI_FLAG(type, field) CLI_FIELD(CLI_KIND_FLAG, type, field, "")
#define CLI_INTEGER(type, field, low, high)                                                        \
    CLI_FIELD(CLI_KIND_INTEGER, type, field, "N"), .least = (low), .most = (high)
#define CLI_NUMBER(type, field, shown, low, high)                                                  \
    CLI_FIELD(CLI_KIND_NUMBER, type, field, shown), .least = (low), .most = (high)
#define CLI_SIZE(type, field) CLI_FIELD(CLI_KIND_SIZE, type, field, "SIZE")
#define CLI_CHOICE(type, field, words) CLI_FIELD(CLI_KIND_CHOICE, type, field, words)
#define CLI_PART(type, field) CLI_FIELD(CLI_KIND_PART, type, field, "I/N")
#define CLI_TEXT(type, field, shown) CLI_FIELD(CLI_KIND_TEXT, type, field, shown)
#define CLI_INPUT(type, field, shown) CLI_FIELD(CLI_KIND_INPUT, type, field, shown)
#define CLI_INPUTS(type, field, shown) CLI_FIELD(CLI_KIND_INPUTS, type, field, shown)
#define CLI_OUTPUT(type, field, shown) CLI_FIELD(CLI_KIND_OUTPUT, type, field, shown)
#define CLI_NOTES_GIVEN(type, field, flag)                                                         \
    .to_given = (ptrdiff_t)offsetof(type, flag) - (ptrdiff_t)offsetof(type, field)
#define CLI_GROUP(type, field, table) .group = (table), .offset = offsetof(type, field)

typedef struct {
    tlrs_context context;
    tlrs_pool pool; /* released when the program ends */
    tlrs_error error;
    bool json;
    const char *device;   /* for the summary; "cpu" unless the program sets it */
    char *summary;        /* members of the JSON object so far */
    const char *identity; /* of the job, if the program `skips_if_finished`; may be NULL */
    /* Unless NULL, it gets each member of the summary as well, with the listener's state. */
    void (*summarise)(void *state, const char *key, const char *json);
} cli_app;

typedef struct {
    const char *name, *purpose;
    const char *details;       /* more for --help, such as an example; may be NULL */
    const cli_option *options; /* ends with {0}; the options that all programs have are added */
    bool resumable;            /* has --resume; its output gets context.checkpoint */
    bool skips_if_finished; /* has --resume but saves no progress; its outputs record app->identity
                             */
    bool estimates;         /* has --dry-run, in which it fills context.estimate */
    bool serial;            /* under a launcher, rank 0 alone does the work */
    tlrs_status (*run)(cli_app *app, const void *arguments); /* collective, unless serial */
    const void *defaults; /* of the arguments, where the caller does not bring its own */
    size_t size;          /* of the arguments */
} cli_program;

#define CLI_DEFAULTS(type, ...) .defaults = &(const type)__VA_ARGS__, .size = sizeof(type)

/* Those that the public API has too. Each is also the program of that name. */
extern const cli_program cli_marchenko_demultiple, cli_marchenko_image, cli_marchenko_invert,
    cli_mdc_apply, cli_mdd_invert, cli_seis_srme, cli_tlr_compress;

/* What every command may use. */
typedef struct {
    int64_t threads, memory;
} cli_resources;

extern const cli_option cli_resource_options[];

/* Members of the object that --json prints, beside seconds, device and ranks. */
void cli_json_number(cli_app *app, const char *key, double value);
void cli_json_integer(cli_app *app, const char *key, int64_t value);
void cli_json_bool(cli_app *app, const char *key, bool value);
void cli_json_text(cli_app *app, const char *key, const char *value);
void cli_json_texts(cli_app *app, const char *key, tlrs_names values);

/* Those three. */
void cli_json_run(cli_app *app, double seconds);

#endif
