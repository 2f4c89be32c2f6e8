/* The program of a command in lib/commands, which the build names as COMMAND. */
#include "cli/cli.h"

#include <string.h>

int main(int argc, char **argv) {
    max_align_t arguments[COMMAND.size / sizeof(max_align_t) + 1];
    memcpy(arguments, COMMAND.defaults, COMMAND.size);
    return cli_main(&COMMAND, argc, argv, arguments);
}
