/* What the planning of dense cores hands to the kernels that fill them. */
#ifndef TLRS_BACKEND_CUDA_HOPPER_EXPANSION_CUH
#define TLRS_BACKEND_CUDA_HOPPER_EXPANSION_CUH

#include "backend/cuda/hopper/dense_cores.cuh"

namespace hopper {

/* A strip's packed basis is its dense one times a triangle, which goes into the core. The offsets
 * are of complex values in the scratch. */
struct strip_expansion {
    tlrs_strip_task packed;
    basis dense;
    int64_t columns;  /* the dense basis in fp32, [vector][station] */
    int64_t triangle; /* [packed vector][dense vector] */
};

/* The scratch is on the device, and zero at first. */
struct expansion {
    const strip_expansion *strips[2];
    float2 *bases;
    float2 *vectors[2]; /* one slice's stacks times their triangles, [slot][pitch] */
    float2 *core;       /* one slice's, in fp32 */
    float *peaks;       /* of each core */
};

/* Queues the filling of all bases, which must precede that of the cores. */
void fill_bases(tlrs_device *device, const kernel &dense, const expansion &work);

/* `pitch` is at least the vectors of any of the slice's bases. */
void fill_core(const tlrs_packed *packed, const kernel &dense, const expansion &work, int64_t slice,
               const core &shape, int pitch);

} // namespace hopper

#endif
