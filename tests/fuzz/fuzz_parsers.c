/* The libFuzzer target that scripts/fuzz.sh runs. TLRS_PARSER names the parser. */
#include "../unit/support/parser_probes.h"

#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const char *parser = getenv("TLRS_PARSER");
    probe_parser(parser ? parser : "segy", bytes, size);
    return 0;
}
