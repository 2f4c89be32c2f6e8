/* The multi-dimensional convolution as an operator: a transform, the product with all slices, and
 * the transform back. It lacks the kernel's `unit`, so that its size is near 1. */
#ifndef TLRS_MDC_MDC_H
#define TLRS_MDC_MDC_H

#include "backend/product.h"
#include "mdc/pack.h"
#include "mdc/transform.h"
#include "operator/operator.h"

/* A kernel as one rank of a group holds it. Its address must not change. */
typedef struct {
    const tlrs_kernel *kernel;
    tlrs_ranks group;
    tlrs_assignment assignment;
    const int64_t *slices; /* the kernel's index of each of packed.slices */
    tlrs_packed packed;
    double unit;
    /* NULL, or on the device a factor for each of packed.slices. It may be set at any time, but the
     * fused paths of an operator do not know it. */
    const float *slice_gains;
    /* NULL, or on the host a complex factor for each of them, for the MDCs made from then on. */
    const tlrs_c32 *filter;
} tlrs_loaded_kernel;

/* In time, a rank holds its share of a side's traces. */
static inline tlrs_span tlrs_own_traces(const tlrs_loaded_kernel *loaded, tlrs_side side) {
    return tlrs_share(loaded->packed.trace_count[side], loaded->group.rank, loaded->group.size);
}

tlrs_space tlrs_time_space(const tlrs_loaded_kernel *loaded, tlrs_side side, int64_t width,
                           tlrs_span samples);

/* In frequency, it holds all traces of its own slices. */
tlrs_space tlrs_spectrum_space(const tlrs_loaded_kernel *loaded, tlrs_side side, int64_t width);

#define TLRS_NEARLY_EXACT 3e-5

/* The error that a transform may add. A narrow one is nearly exact, as its product is in fp32. */
double tlrs_transform_accuracy(const tlrs_loaded_kernel *loaded, tlrs_side side, int64_t width);

/* Makes the transform for a side's traces. Spans have at most most_samples. Not collective. */
tlrs_status tlrs_kernel_transform(tlrs_pool *pool, const tlrs_loaded_kernel *loaded, tlrs_side side,
                                  int64_t width, int64_t most_samples, int64_t usual_samples,
                                  tlrs_transform **transform, tlrs_error *err);

typedef struct {
    /* At the receivers and at the sources. Each may be in time or in frequency. */
    const tlrs_space *domain, *range;
    /* The samples of the longest and of the usual block in time; 0 takes those of its space. */
    int64_t most_samples, usual_samples;
    /* The spaces are of pairs, and one pass applies K to the first part and K* to the second. Such
     * an operator has no conjugate. */
    bool paired;
    /* Optional: a larger MDC, never applied at the same time, whose workspace this one shares. */
    const struct tlrs_mdc *larger;
    /* Optional: takes the place of the kernel's own filter. */
    const tlrs_c32 *filter;
} tlrs_mdc_shape;

/* On a side whose space is in time, the operator also takes a spectrum, or any other samples. */
typedef struct tlrs_mdc {
    tlrs_op op;
    const tlrs_loaded_kernel *loaded;
    tlrs_product product;
    bool paired;
    /* By side, where its space is in time. Between applications the spectrum is the caller's. */
    tlrs_transform *transform[2];
    tlrs_block spectrum[2];
    /* An MDC that was made with a filter may be given another, or none, between applications. */
    const tlrs_c32 *filter;
    float *filter_spare;
} tlrs_mdc;

/* Not collective. */
tlrs_status tlrs_mdc_make(tlrs_pool *pool, const tlrs_loaded_kernel *loaded,
                          const tlrs_mdc_shape *shape, tlrs_mdc *mdc, tlrs_error *err);

/* Applies mdc->filter alone, in place, to a spectrum on that side. */
void tlrs_mdc_filter(const tlrs_mdc *mdc, tlrs_side side, tlrs_product_mode mode, float *spectrum);

#endif
