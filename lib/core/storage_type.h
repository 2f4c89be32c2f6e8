/* The types in which a compressed slice stores its vectors; the user's word for one is a precision.
 * docs/architecture.md lists all that a new one needs. */
#ifndef TLRS_CORE_STORAGE_TYPE_H
#define TLRS_CORE_STORAGE_TYPE_H

#include "core/numeric.h"

/* From the finest to the coarsest. */
typedef enum { TLRS_FP32, TLRS_FP16, TLRS_INT8, TLRS_PRECISION_COUNT } tlrs_precision;
#define TLRS_PRECISION_NAMES "fp32|fp16|int8"

#ifndef __cplusplus

/* Stores a vector, and returns the scale by which the stored values approximate it. */
typedef float tlrs_vector_encoder(const tlrs_c32 *vector, int64_t length, void *stored);
typedef void tlrs_vector_decoder(const void *stored, int64_t length, float scale, tlrs_c32 *vector);

tlrs_vector_encoder tlrs_encode_fp32, tlrs_encode_fp16, tlrs_encode_int8;
tlrs_vector_decoder tlrs_decode_fp32, tlrs_decode_fp16, tlrs_decode_int8;

typedef struct {
    const char *name;
    int value_bytes;        /* of one complex value */
    float typical_rounding; /* The share of a vector's energy that planning expects to lose. */
    tlrs_vector_encoder *encode;
    tlrs_vector_decoder *decode;
} tlrs_storage_type;

/* The table stands in the header so that the products' loops see its sizes as constants. */
static const tlrs_storage_type tlrs_storage_types[TLRS_PRECISION_COUNT] = {
    [TLRS_FP32] = {"fp32", 8, 1e-13F, tlrs_encode_fp32, tlrs_decode_fp32},
    [TLRS_FP16] = {"fp16", 4, 4e-8F, tlrs_encode_fp16, tlrs_decode_fp16},
    [TLRS_INT8] = {"int8", 2, 3e-5F, tlrs_encode_int8, tlrs_decode_int8}};

static inline int64_t tlrs_value_bytes(int precision) {
    return tlrs_storage_types[precision].value_bytes;
}

#endif
#endif
