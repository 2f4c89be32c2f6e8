/* Real matrix products by cuBLAS: in TF32, as three products in TF32, or in fp32, as the accuracy
 * allows. */
#include "backend/cuda/blas.cuh"

namespace {

constexpr double TF32_ERROR = 9e-4,
                 SPLIT_ERROR = 1e-5; /* safe bounds, three times the usual errors */
constexpr int64_t LEAST_SPLIT_SIDE = 64, SPLIT_COLUMNS = 1 << 15, MOST_WORKSPACE = 1 << 26;
constexpr int THREADS = 256;

/* Only Hopper's TF32 is known to be so much faster than its fp32. */
bool gains_by_splitting(const tlrs_device *device, const tlrs_matrix_product &product) {
    return tlrs_gpu_of(device)->capability == 90 && product.accuracy >= SPLIT_ERROR &&
           product.accuracy < TF32_ERROR &&
           tlrs_min(product.rows, product.inner) >= LEAST_SPLIT_SIDE;
}

/* The fastest kernels need rows of whole 16 bytes. */
int64_t aligned(int64_t count) {
    return tlrs_round_up(count, 4);
}

struct pitches {
    int64_t inner, outer;
};

/* A factor is written three times over its padded inner index, with what TF32 loses of it in place
 * `rest`, and what TF32 keeps in the other two. */
struct factor {
    const float *from;
    float *to;
    pitches from_pitch, to_pitch;
    int64_t count;
    int rest;
};

__global__ void __launch_bounds__(THREADS) split_factor(factor work, int inner, int padded) {
    constexpr int AT_ONCE = 4;
    const int64_t first = (int64_t)blockIdx.x * AT_ONCE * THREADS + threadIdx.x;
    for (int k = blockIdx.y; k < padded; k += gridDim.y) {
        float values[AT_ONCE];
        for (int j = 0; j < AT_ONCE; j++) {
            const int64_t i = first + j * THREADS;
            values[j] = k < inner && i < work.count
                            ? work.from[k * work.from_pitch.inner + i * work.from_pitch.outer]
                            : 0;
        }
        for (int j = 0; j < AT_ONCE && first + j * THREADS < work.count; j++) {
            const float kept = __uint_as_float((__float_as_uint(values[j]) + 0x1000) & ~0x1fffU);
            for (int place = 0; place < 3; place++)
                work.to[(place * padded + k) * work.to_pitch.inner +
                        (first + j * THREADS) * work.to_pitch.outer] =
                    place == work.rest ? values[j] - kept : kept;
        }
    }
}

void split(tlrs_device *device, const factor &work, int64_t inner) {
    tlrs_launch(device, split_factor,
                dim3((unsigned)tlrs_ceil_div(work.count, 4 * THREADS),
                     (unsigned)tlrs_min(aligned(inner), 65535)),
                THREADS, 0, work, (int)inner, (int)aligned(inner));
}

/* cuBLAS is column-major, so it forms the transposed product. The pitches are those of a, b and c.
 */
void call_blas(tlrs_device *device, const tlrs_matrix_product &product, const int64_t (&pitch)[3],
               bool in_tf32) {
    const cublasHandle_t blas = tlrs_cuda_blas(device);
    const float one = 1, zero = 0;
    if (!blas) return;
    TLRS_CUBLAS(device, cublasSetMathMode, blas,
                in_tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
    TLRS_CUBLAS(device, cublasSgemm, blas, CUBLAS_OP_N,
                product.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, (int)product.columns,
                (int)product.rows, (int)product.inner, &one, product.b, (int)pitch[1], product.a,
                (int)pitch[0], &zero, product.c, (int)pitch[2]);
}

/* The corrections come first in the sum. Each turn takes `step` columns. */
void multiply_split(tlrs_device *device, const tlrs_matrix_product &whole, int64_t step) {
    const int64_t rows = whole.rows, inner = whole.inner;
    tlrs_matrix_product part = whole;
    part.inner = 3 * aligned(inner);
    float *a = whole.workspace, *b = a + part.inner * rows;
    part.transposed = false, part.a = a, part.b = b;
    pitches of_a = {1, inner};
    if (whole.transposed) of_a = {rows, 1};
    split(device, {whole.a, a, of_a, {1, part.inner}, rows, 0}, inner);
    for (int64_t first = 0; first < whole.columns; first += step) {
        part.columns = tlrs_min(step, whole.columns - first);
        part.c = whole.c + first;
        split(device, {whole.b + first, b, {whole.columns, 1}, {step, 1}, part.columns, 1}, inner);
        call_blas(device, part, {part.inner, step, whole.columns}, true);
    }
}

} // namespace

int64_t tlrs_cuda_multiply_workspace(const tlrs_device *device,
                                     const tlrs_matrix_product *largest) {
    const int64_t columns = largest->rows + tlrs_min(aligned(largest->columns), SPLIT_COLUMNS);
    return gains_by_splitting(device, *largest)
               ? tlrs_min(MOST_WORKSPACE, 3 * aligned(largest->inner) * columns)
               : 0;
}

void tlrs_cuda_multiply(tlrs_device *device, const tlrs_matrix_product *product) {
    const int64_t room = product->workspace_floats / tlrs_max(1, 3 * aligned(product->inner)) -
                         product->rows,
                  step = tlrs_min(room / 4 * 4, tlrs_min(aligned(product->columns), SPLIT_COLUMNS));
    if (gains_by_splitting(device, *product) &&
        step >= tlrs_min(product->columns, SPLIT_COLUMNS / 8))
        multiply_split(device, *product, step);
    else
        call_blas(device, *product,
                  {product->transposed ? product->rows : product->inner, product->columns,
                   product->columns},
                  product->accuracy >= TF32_ERROR);
}
