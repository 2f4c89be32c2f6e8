#ifndef TLRS_CORE_CHECKSUM_H
#define TLRS_CORE_CHECKSUM_H

#include <stdint.h>

/* Continues zlib's CRC-32, which starts from 0. Long arrays are shared among the threads. */
uint32_t tlrs_checksum(uint32_t so_far, const void *data, int64_t bytes);

#endif
