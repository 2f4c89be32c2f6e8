#include "console.h"

#include <stdio.h>
#include <unistd.h>

void cli_console_say(cli_console *console, const char *prefix, const char *text) {
    fprintf(stderr, "%s%s: %s%s\n", console->line_is_open ? "\r\033[K" : "", console->program,
            prefix, text);
    console->line_is_open = false;
}

static void show_message(void *state, bool is_warning, const char *text) {
    cli_console *console = state;
    if (is_warning || !console->quiet)
        cli_console_say(console, is_warning ? "warning: " : "", text);
}

static void describe(const tlrs_progress *progress, double elapsed, char *text, size_t size) {
    const double rate = progress->done / elapsed;
    const long long left = (long long)((progress->total - progress->done) / rate + 0.5);
    char residual[32] = "";
    if (progress->residual >= 0)
        snprintf(residual, sizeof residual, ", residual %.2e", progress->residual);
    snprintf(text, size, "%3.0f%% of %.0f %s, %.*f/s%s, %lld:%02lld:%02lld left",
             100 * progress->done / progress->total, progress->total, progress->unit,
             rate < 1 ? 3 : rate < 100, rate, residual, left / 3600, left / 60 % 60, left % 60);
}

/* A terminal has one line redrawn; a log gets a plain line now and then. */
static void show_progress(void *state, const tlrs_progress *progress) {
    cli_console *console = state;
    const double now = tlrs_seconds();
    if (progress->done <= 0) console->stage_start = console->last_shown = now;
    if (console->quiet || progress->done <= 0) return;
    const bool terminal = isatty(STDERR_FILENO), finished = progress->done >= progress->total;
    const double elapsed = now - console->stage_start;
    const double pause = terminal ? 0.1 : elapsed < 60 ? 5 : 30;
    if (!finished && now - console->last_shown < pause) return;
    console->last_shown = now;
    char text[200];
    describe(progress, elapsed, text, sizeof text);
    if (finished || !terminal) {
        cli_console_say(console, "", text);
    } else {
        fprintf(stderr, "\r%s\033[K", text);
        console->line_is_open = true;
    }
}

tlrs_listener cli_console_listener(cli_console *console) {
    return (tlrs_listener){.state = console, .message = show_message, .progress = show_progress};
}
