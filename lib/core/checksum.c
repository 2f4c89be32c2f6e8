#include "core/checksum.h"

#include "core/numeric.h"

#include <zlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "stored checksums are of little-endian bytes");

uint32_t tlrs_checksum(uint32_t so_far, const void *data, int64_t bytes) {
    enum { MOST_PIECES = 64, LEAST_PIECE = 1 << 18 };
    const int64_t pieces = tlrs_min(MOST_PIECES, tlrs_ceil_div(bytes, LEAST_PIECE));
    uLong sums[MOST_PIECES], sum = so_far;
#pragma omp parallel for if (pieces > 1)
    for (int64_t i = 0; i < pieces; i++) {
        const tlrs_span piece = tlrs_share(bytes, i, pieces);
        sums[i] = crc32_z(0, (const Bytef *)data + piece.first, (size_t)piece.count);
    }
    for (int64_t i = 0; i < pieces; i++)
        sum = crc32_combine(sum, sums[i], tlrs_share(bytes, i, pieces).count);
    return (uint32_t)sum;
}
