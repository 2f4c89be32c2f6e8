/* The slices as dense bases and dense cores in fp16, for Hopper's tensor cores. They take more
 * memory and more arithmetic than the stacks, but hand far less from one phase to the next.
 *
 * Between the phases, a side's coefficients are [slice][coefficient][real, imaginary][column]. */
#ifndef TLRS_BACKEND_CUDA_HOPPER_DENSE_CORES_CUH
#define TLRS_BACKEND_CUDA_HOPPER_DENSE_CORES_CUH

#include "backend/cuda/tensor_tile.cuh"

namespace hopper {

using tensor::gain_for, tensor::inverse_gain_for;

constexpr int EDGE = 64;                     /* of a block of a core */
constexpr int BLOCK_BYTES = 4 * EDGE * EDGE; /* [real, imaginary][8 runs][row][16 bytes] */
constexpr float BASIS_GAIN = 128;            /* A basis is stored times this. */

/* A matrix as a warp reads it, in words: [8 outputs][16 inputs][term][thread][4]. */
struct fragments {
    uint32_t *words;
    int32_t inputs, outputs;

    __host__ __device__ int64_t start(int terms, int group, int pair) const {
        return ((int64_t)group * ((inputs + 15) / 16) + pair) * terms * 128;
    }
    __host__ __device__ int64_t size(int terms) const {
        return start(terms, (outputs + 7) / 8, 0);
    }
    __device__ uint32_t &at(int terms, int term, int input, int output) const {
        return words[start(terms, output / 8, input / 16) + term * 128 + output % 8 * 16 +
                     input % 4 * 4 + input % 16 / 4];
    }
};

/* One strip's basis, once for each direction. */
struct basis {
    fragments projection, expansion;
    const tlrs_station *station;
    int64_t first; /* coefficient */
    int32_t stations, vectors, slice, is_real;
};

/* One slice's core, as blocks [term][source][receiver], whose runs lie along the receivers. */
struct core {
    char *values;
    int64_t first[2], first_block[2]; /* among all slices' coefficients, by side */
    int32_t order[2];

    __host__ __device__ int blocks(int side) const {
        return (order[side] + EDGE - 1) / EDGE;
    }
    __host__ __device__ int64_t offset(int term, int source_block, int receiver_block) const {
        return (((int64_t)term * blocks(0) + source_block) * blocks(1) + receiver_block) *
               BLOCK_BYTES;
    }
};

/* Some blocks of a slice on one side. */
struct place {
    int32_t slice, block;
};

/* The tables are on the device. */
struct kernel {
    int terms,
        core_terms; /* fp16 values for a float of the vectors and the bases, and of the cores */
    bool weighted;  /* The stations' weights are not yet in the bases. */
    int64_t strips[2], coefficients[2], block_count[2], pair_count[2];
    const basis *bases[2];
    const core *cores;
    float *units;           /* the factor that each stored core lacks */
    const place *blocks[2]; /* every block, in order */
    const place *pairs[2];  /* every other block, the longest sums first */
};

/* Of floats that are not negative, whose order is that of their bits. */
__device__ inline void raise_peak(float *peak, float value) {
    atomicMax(reinterpret_cast<int *>(peak), __float_as_int(value));
}

/* Takes the leading term off a run of eight values. */
__device__ inline uint4 split_run(float2 *pairs) {
    return {tensor::split(pairs), tensor::split(pairs + 1), tensor::split(pairs + 2),
            tensor::split(pairs + 3)};
}

inline const kernel &kernel_of(const tlrs_product *product) {
    return *static_cast<const kernel *>(product->packed->dense_cores);
}

/* From stations to coefficients on the mode's input side, and back on its output side. Unless it is
 * NULL, peaks[slice][column] is raised to a bound on the coefficients. */
void project(const tlrs_product *product, tlrs_product_mode mode, const float *x,
             float *coefficients, float *peaks);
void expand(const tlrs_product *product, tlrs_product_mode mode, const float *coefficients,
            float *y);

/* The workspace of a product with the cores. */
struct core_product {
    int tile_columns;
    uint4 *operand; /* the input, rounded: [tile of columns][block][term][real, imaginary][run] */
    float *peaks;   /* [slice][column] */
};

tlrs_status core_product_make(tlrs_pool *pool, const tlrs_product *product, core_product *work,
                              tlrs_error *err);
void clear_peaks(const tlrs_product *product, const core_product &work);
void find_peaks(const tlrs_product *product, const core_product &work, tlrs_product_mode mode,
                const float *x);
/* The peaks must be those of x. */
void multiply_cores(const tlrs_product *product, const core_product &work, tlrs_product_mode mode,
                    const float *x, float *y);

} // namespace hopper

#endif
