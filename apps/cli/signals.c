#include "signals.h"

#include "io/output/staged_file.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { GRACE_SECONDS = 2 };

static tlrs_stop stop;
static atomic_int received;
static atomic_bool speaks;
static char last_words[160];
static int last_words_length;

static void die_of(int signal_number) {
    tlrs_staged_files_abandon();
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

_Noreturn void cli_signals_exit(void) {
    const int cause = atomic_load(&received);
    if (cause == SIGINT || cause == SIGHUP) die_of(cause);
    tlrs_staged_files_abandon();
    _exit(CLI_EXIT_STOPPED);
}

static void ask_to_stop(int signal_number) {
    tlrs_stop_request(&stop);
    if (atomic_exchange(&received, signal_number) == 0) alarm(GRACE_SECONDS);
}

/* In a long step, such as loading a kernel. Saved progress is safe however the job ends. */
static void force_stop(int signal_number) {
    (void)signal_number;
    if (!tlrs_stop_requested(&stop)) return;
    if (atomic_load(&speaks) && write(STDERR_FILENO, last_words, (size_t)last_words_length) < 0)
        atomic_store(&speaks, false);
    cli_signals_exit();
}

tlrs_stop *cli_signals_install(const char *program, bool resumable) {
    const struct sigaction ending = {.sa_handler = resumable ? ask_to_stop : die_of,
                                     .sa_flags = SA_RESTART};
    const struct sigaction forcing = {.sa_handler = force_stop, .sa_flags = SA_RESTART};
    const int endings[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1};
    last_words_length =
        snprintf(last_words, sizeof last_words, "%.40s: " CLI_STOPPED_ADVICE "\n", program);
    if (resumable) sigaction(SIGALRM, &forcing, NULL);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        struct sigaction inherited;
        sigaction(endings[i], NULL, &inherited);
        if (inherited.sa_handler != SIG_IGN) sigaction(endings[i], &ending, NULL); /* keeps nohup */
    }
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then an ordinary failed write */
    return &stop;
}

void cli_signals_speak(bool speak) {
    atomic_store(&speaks, speak);
}
