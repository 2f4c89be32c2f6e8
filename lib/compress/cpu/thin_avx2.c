#ifdef __x86_64__
#include "backend/cpu/avx2.h"

#include "compress/cpu/thin_body.h"

bool tlrs_thin_avx2(const tlrs_thin_product *product) {
    return multiply(product);
}
#endif
