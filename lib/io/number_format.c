#include "io/number_format.h"

#include <string.h>

static inline uint32_t load_word(const char *from, bool swap) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return swap ? __builtin_bswap32(word) : word;
}

static inline double ieee_single(uint32_t word) {
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

static inline double ieee_double(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* fraction / 2^24 * 16^(exponent - 64), which also holds for an unnormalised fraction. */
static inline double ibm_single(uint32_t word) {
    const uint64_t sign = word >> 31, exponent = word >> 24 & 0x7f;
    const double power = ieee_double(sign << 63 | (1023 + 4 * exponent - 256 - 24) << 52);
    return (double)(int32_t)(word & 0xffffff) * power;
}

void tlrs_decode_numbers(tlrs_number_format format, const void *from, int64_t count,
                         double *values) {
    const char *bytes = from;
    const int size = format.bytes;
    const bool big = format.big_endian, swap = big != TLRS_HOST_IS_BIG_ENDIAN;
    if (format.kind == TLRS_IBM)
        for (int64_t i = 0; i < count; i++) values[i] = ibm_single(load_word(bytes + 4 * i, swap));
    else if (format.kind == TLRS_IEEE && size == 4)
        for (int64_t i = 0; i < count; i++) values[i] = ieee_single(load_word(bytes + 4 * i, swap));
    else if (format.kind == TLRS_IEEE && !swap)
        memcpy(values, bytes, (size_t)count * sizeof *values);
    else if (format.kind == TLRS_IEEE)
        for (int64_t i = 0; i < count; i++)
            values[i] = ieee_double(tlrs_load_unsigned(bytes + 8 * i, 8, big));
    else if (format.kind == TLRS_SIGNED)
        for (int64_t i = 0; i < count; i++)
            values[i] = (double)tlrs_load_signed(bytes + size * i, size, big);
    else
        for (int64_t i = 0; i < count; i++)
            values[i] = (double)tlrs_load_unsigned(bytes + size * i, size, big);
}
