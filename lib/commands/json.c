/* The members of the --json summary. */
#include "commands/command.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* A summary that ran out of memory stays NULL, and cli_main reports it. */
static void add(cli_app *app, const char *key, const char *literal) {
    if (!literal) app->summary = NULL;
    if (literal && app->summarise) app->summarise(app->context.listener.state, key, literal);
    if (!app->summary) return;
    app->summary = tlrs_pool_format(&app->pool, &app->error, "%s%s\"%s\": %s", app->summary,
                                    *app->summary ? ", " : "", key, literal);
}

void cli_json_number(cli_app *app, const char *key, double value) {
    char literal[32] = "null";
    if (isfinite(value)) snprintf(literal, sizeof literal, "%.10g", value);
    add(app, key, literal);
}

void cli_json_integer(cli_app *app, const char *key, int64_t value) {
    char literal[32];
    snprintf(literal, sizeof literal, "%lld", (long long)value);
    add(app, key, literal);
}

void cli_json_bool(cli_app *app, const char *key, bool value) {
    add(app, key, value ? "true" : "false");
}

/* The length of the well-formed multi-byte UTF-8 character at `text`, or 0. */
static int character_length(const unsigned char *text) {
    const int length = *text >= 0xf5   ? 0
                       : *text >= 0xf0 ? 4
                       : *text >= 0xe0 ? 3
                       : *text >= 0xc2 ? 2
                                       : 0;
    for (int i = 1; i < length; i++)
        if ((text[i] & 0xc0) != 0x80) return 0;
    const bool overlong = (*text == 0xe0 && text[1] < 0xa0) || (*text == 0xf0 && text[1] < 0x90);
    const bool unassignable =
        (*text == 0xed && text[1] > 0x9f) || (*text == 0xf4 && text[1] > 0x8f);
    return overlong || unassignable ? 0 : length;
}

static const char *quoted(cli_app *app, const char *value) {
    char *literal = tlrs_pool_alloc(&app->pool, 6 * (int64_t)strlen(value) + 3, 1, &app->error);
    if (!literal) return NULL;
    char *out = literal;
    *out++ = '"';
    for (const unsigned char *in = (const unsigned char *)value; *in;) {
        int length = character_length(in);
        if (!length && *in >= ' ' && *in < 0x7f && *in != '"' && *in != '\\') length = 1;
        if (!length) out += sprintf(out, "\\u%04x", *in++);
        while (length--) *out++ = (char)*in++;
    }
    *out = '"';
    return literal;
}

void cli_json_text(cli_app *app, const char *key, const char *value) {
    add(app, key, quoted(app, value));
}

void cli_json_texts(cli_app *app, const char *key, tlrs_names values) {
    const char *list = "";
    for (int64_t i = 0; list && i < values.count; i++) {
        const char *item = quoted(app, values.items[i]);
        list = item ? tlrs_pool_format(&app->pool, &app->error, "%s%s%s", list, i ? ", " : "", item)
                    : NULL;
    }
    add(app, key, list ? tlrs_pool_format(&app->pool, &app->error, "[%s]", list) : NULL);
}

void cli_json_run(cli_app *app, double seconds) {
    cli_json_number(app, "seconds", seconds);
    cli_json_text(app, "device", app->device);
    cli_json_integer(app, "ranks", app->context.ranks.size);
}
