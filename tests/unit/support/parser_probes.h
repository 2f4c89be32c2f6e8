/* Feeds any bytes to one of our parsers, for the property tests and for libFuzzer. A probe aborts
 * if the parser breaks its contract, and gives whether it accepted the bytes. */
#ifndef TESTS_PARSER_PROBES_H
#define TESTS_PARSER_PROBES_H

#include <stdbool.h>
#include <stddef.h>

/* `parser` is segy, table, npy, npz, mat5 or options. */
bool probe_parser(const char *parser, const void *bytes, size_t size);

#endif
