#ifdef __x86_64__
#include "backend/cpu/avx512.h"

#include "compress/cpu/thin_body.h"

bool tlrs_thin_avx512(const tlrs_thin_product *product) {
    return multiply(product);
}
#endif
