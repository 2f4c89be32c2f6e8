#include "backend/cpu/portable.h"

#include "compress/cpu/thin_body.h"

bool tlrs_thin_portable(const tlrs_thin_product *product) {
    return multiply(product);
}
