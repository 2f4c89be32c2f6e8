/* Numbers as files store them. */
#ifndef TLRS_IO_NUMBER_FORMAT_H
#define TLRS_IO_NUMBER_FORMAT_H

#include <stdbool.h>
#include <stdint.h>

#define TLRS_HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

typedef enum { TLRS_IEEE, TLRS_IBM, TLRS_SIGNED, TLRS_UNSIGNED } tlrs_number_kind;

typedef struct {
    tlrs_number_kind kind;
    int bytes; /* 4 or 8 for IEEE, 4 for IBM, 1 to 8 for integers */
    bool big_endian;
} tlrs_number_format;

static inline uint64_t tlrs_load_unsigned(const void *from, int bytes, bool big_endian) {
    uint64_t bits = 0;
    for (int i = 0; i < bytes; i++)
        bits = bits << 8 | ((const unsigned char *)from)[big_endian ? i : bytes - 1 - i];
    return bits;
}

static inline int64_t tlrs_load_signed(const void *from, int bytes, bool big_endian) {
    const uint64_t sign = (uint64_t)1 << (8 * bytes - 1);
    return (int64_t)((tlrs_load_unsigned(from, bytes, big_endian) ^ sign) - sign);
}

static inline void tlrs_store_integer(void *to, int bytes, bool big_endian, int64_t value) {
    for (int i = 0; i < bytes; i++)
        ((unsigned char *)to)[big_endian ? bytes - 1 - i : i] =
            (unsigned char)((uint64_t)value >> 8 * i);
}

/* Exact, but for integers above 2^53. `from` need not be aligned. */
void tlrs_decode_numbers(tlrs_number_format format, const void *from, int64_t count,
                         double *values);

#endif
