/* Copies, sums and products of many small matrices of different shapes. Every sum is taken in a
 * fixed order, so a result repeats exactly. */
#include "backend/cuda/tile_algebra.cuh"

namespace {

/* A block of threads forms SIDE x SIDE values of a product, and each thread OWN x OWN of them. */
enum { THREADS = 256, LANES = 16, OWN = 4, SIDE = LANES * OWN, DEPTH = 16, COPY_BLOCKS = 8 };
enum { VALUES_A_PROCESSOR = 4 * 256 * 256 };

__global__ void copy_tiles(const tlrs_tile_copy *tasks) {
    const tlrs_tile_copy task = tasks[blockIdx.y];
    const int rows = (int)task.rows, count = rows * (int)task.columns;
    for (int at = blockIdx.x * THREADS + threadIdx.x; at < count; at += COPY_BLOCKS * THREADS)
        tlrs_tile_copy_value(&task, at % rows, at / rows);
}

__global__ void sum_energies(const tlrs_tile_energy *tasks) {
    __shared__ double partial[2][THREADS / 32];
    const tlrs_tile_energy task = tasks[blockIdx.x];
    double sums[2] = {0, 0};
#pragma unroll 8
    for (int at = threadIdx.x; at < (int)task.count; at += THREADS) {
        const float2 value = reinterpret_cast<const float2 *>(task.values)[at];
        const double square = (double)value.x * value.x + (double)value.y * value.y;
        sums[0] += square;
        sums[1] += square > 0;
    }
    for (int which = 0; which < 2; which++) {
        const double total = tlrs_warp_total(sums[which]);
        if (threadIdx.x % 32 == 0) partial[which][threadIdx.x / 32] = total;
    }
    __syncthreads();
    if (threadIdx.x >= 2) return;
    double total = 0;
    for (int warp = 0; warp < THREADS / 32; warp++) total += partial[threadIdx.x][warp];
    task.sums[threadIdx.x] = total;
}

/* One factor of a product, as x(outer, inner) times the signs and, if given, weights[inner]. */
struct factor {
    const float *at;
    int first, outer; /* the block's first outer index, and their number in the matrix */
    bool inner_is_fast;
    float real_sign, imaginary_sign;
    const double *weights;
};

enum { FETCHED = SIDE * DEPTH / THREADS };

/* Where a thread's value number `turn` lies in a panel. Neighbouring threads read neighbours. */
__device__ inline int2 place_in_panel(const factor &x, int turn) {
    const int at = turn * THREADS + threadIdx.x;
    return x.inner_is_fast ? int2{at / DEPTH, at % DEPTH} : int2{at % SIDE, at / SIDE};
}

__device__ inline void fetch_panel(const factor &x, int start, int inner, float2 (&held)[FETCHED]) {
#pragma unroll
    for (int turn = 0; turn < FETCHED; turn++) {
        const int2 place = place_in_panel(x, turn);
        const int i = x.first + place.x, k = start + place.y;
        held[turn] = i < x.outer && k < inner
                         ? reinterpret_cast<const float2 *>(
                               x.at)[x.inner_is_fast ? k + i * inner : i + k * x.outer]
                         : float2{0, 0};
    }
}

template <class Complex>
__device__ inline void store_panel(const factor &x, int start, int inner,
                                   const float2 (&held)[FETCHED], Complex (*panel)[SIDE + 1]) {
    using Real = decltype(Complex::x);
#pragma unroll
    for (int turn = 0; turn < FETCHED; turn++) {
        const int2 place = place_in_panel(x, turn);
        const Real weight =
            x.weights && start + place.y < inner ? (Real)x.weights[start + place.y] : 1;
        panel[place.y][place.x] = {weight * (x.real_sign * held[turn].x),
                                   weight * (x.imaginary_sign * held[turn].y)};
    }
}

/* sums(i, j) += the sum over k of a(i, k) b(j, k) */
template <class Complex>
__device__ inline void accumulate(const factor &a, const factor &b, int inner,
                                  Complex (&sums)[OWN][OWN]) {
    __shared__ Complex left[DEPTH][SIDE + 1], right[DEPTH][SIDE + 1];
    float2 next_a[FETCHED], next_b[FETCHED];
    fetch_panel(a, 0, inner, next_a);
    fetch_panel(b, 0, inner, next_b);
    for (int start = 0; start < inner; start += DEPTH) {
        __syncthreads();
        store_panel(a, start, inner, next_a, left);
        store_panel(b, start, inner, next_b, right);
        __syncthreads();
        fetch_panel(a, start + DEPTH, inner, next_a);
        fetch_panel(b, start + DEPTH, inner, next_b);
#pragma unroll 4
        for (int k = 0; k < DEPTH; k++) {
            Complex x[OWN];
#pragma unroll
            for (int i = 0; i < OWN; i++) x[i] = left[k][threadIdx.x % LANES + i * LANES];
#pragma unroll
            for (int j = 0; j < OWN; j++) {
                const Complex y = right[k][threadIdx.x / LANES + j * LANES];
#pragma unroll
                for (int i = 0; i < OWN; i++) {
                    sums[i][j].x = fma(-x[i].y, y.y, fma(x[i].x, y.x, sums[i][j].x));
                    sums[i][j].y = fma(x[i].y, y.x, fma(x[i].x, y.y, sums[i][j].y));
                }
            }
        }
    }
}

/* Calls visit(sum, value) for each of the thread's values that lie within the result. */
template <class Complex, class Visit>
__device__ inline void visit_own(Complex *result, int2 first, int rows, int columns,
                                 Complex (&sums)[OWN][OWN], Visit visit) {
#pragma unroll
    for (int j = 0; j < OWN; j++)
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            const int row = first.x + threadIdx.x % LANES + i * LANES,
                      column = first.y + threadIdx.x / LANES + j * LANES;
            if (row < rows && column < columns) visit(sums[i][j], result[row + column * rows]);
        }
}

__global__ void __launch_bounds__(THREADS, 2) multiply_tiles(const tlrs_tile_product *tasks) {
    const tlrs_tile_product task = tasks[blockIdx.z];
    const int2 first = {(int)blockIdx.x * SIDE, (int)blockIdx.y * SIDE};
    const int rows = (int)task.rows, columns = (int)task.columns;
    if (first.x >= rows || first.y >= columns) return;
    float2 sums[OWN][OWN] = {};
    accumulate({task.a, first.x, rows, task.adjoint_a, 1, task.adjoint_a ? -1.F : 1.F, nullptr},
               {task.b, first.y, columns, !task.transposed_b, 1, 1, nullptr}, (int)task.inner,
               sums);
    visit_own(reinterpret_cast<float2 *>(task.c), first, rows, columns, sums,
              [&](const float2 &sum, float2 &value) {
                  value = task.subtract ? float2{value.x - sum.x, value.y - sum.y} : sum;
              });
}

/* The sums go on from the stored values, so it does not matter how the tasks are split up. */
__global__ void __launch_bounds__(THREADS) form_grams(const tlrs_tile_gram *tasks, unsigned count) {
    const tlrs_tile_gram *task = tasks + blockIdx.z;
    const int2 first = {(int)blockIdx.x * SIDE, (int)blockIdx.y * SIDE};
    const int order = (int)task->order;
    double *const gram = task->gram;
    if (first.y > first.x || first.x >= order || (blockIdx.z > 0 && task[-1].gram == gram)) return;
    double2 sums[OWN][OWN] = {}, *result = reinterpret_cast<double2 *>(gram);
    if (task->add)
        visit_own(result, first, order, order, sums,
                  [](double2 &sum, const double2 &value) { sum = value; });
    for (; task < tasks + count && task->gram == gram; task++)
        accumulate({task->a, first.x, order, task->transposed, 1, 1, task->weights},
                   {task->a, first.y, order, task->transposed, 1, -1, nullptr}, (int)task->inner,
                   sums);
    visit_own(result, first, order, order, sums,
              [](const double2 &sum, double2 &value) { value = sum; });
}

template <class Task>
unsigned blocks_along(const Task *tasks, int64_t count, int64_t Task::*length) {
    int64_t longest = 0;
    for (int64_t t = 0; t < count; t++) longest = tlrs_max(longest, tasks[t].*length);
    return (unsigned)tlrs_ceil_div(longest, SIDE);
}

void copy(const tlrs_tile_algebra *algebra, const tlrs_tile_copy *tasks, int64_t count) {
    tlrs_queue_tasks(algebra, tasks, count, [&](const tlrs_tile_copy *list, unsigned some) {
        tlrs_launch(algebra->device, copy_tiles, {COPY_BLOCKS, some}, THREADS, 0, list);
    });
}

void energy(const tlrs_tile_algebra *algebra, const tlrs_tile_energy *tasks, int64_t count) {
    tlrs_queue_tasks(algebra, tasks, count, [&](const tlrs_tile_energy *list, unsigned some) {
        tlrs_launch(algebra->device, sum_energies, some, THREADS, 0, list);
    });
}

void multiply(const tlrs_tile_algebra *algebra, const tlrs_tile_product *tasks, int64_t count) {
    const unsigned down = blocks_along(tasks, count, &tlrs_tile_product::rows),
                   across = blocks_along(tasks, count, &tlrs_tile_product::columns);
    tlrs_queue_tasks(algebra, tasks, count, [&](const tlrs_tile_product *list, unsigned some) {
        tlrs_launch(algebra->device, multiply_tiles, {down, across, some}, THREADS, 0, list);
    });
}

void gram(const tlrs_tile_algebra *algebra, const tlrs_tile_gram *tasks, int64_t count) {
    const unsigned side = blocks_along(tasks, count, &tlrs_tile_gram::order);
    tlrs_queue_tasks(algebra, tasks, count, [&](const tlrs_tile_gram *list, unsigned some) {
        tlrs_launch(algebra->device, form_grams, {side, side, some}, THREADS, 0, list, some);
    });
}

} // namespace

tlrs_status tlrs_cuda_tile_algebra_make(tlrs_pool *pool, int64_t, tlrs_tile_algebra *algebra,
                                        tlrs_error *err) {
    tlrs_device *device = algebra->device;
    tlrs_tile_workspace *workspace;
    TLRS_ALLOC(pool, workspace, 1, err);
    TLRS_DEVICE_ALLOC(pool, device, workspace->tasks,
                      (int64_t)TLRS_MOST_TILE_TASKS * TLRS_TILE_TASK_BYTES, err);
    algebra->usual_values = (int64_t)VALUES_A_PROCESSOR * tlrs_gpu_of(device)->processors;
    algebra->copy = copy;
    algebra->energy = energy;
    algebra->multiply = multiply;
    algebra->gram = gram;
    algebra->eigen = tlrs_cuda_tile_eigen;
    algebra->state = workspace;
    return TLRS_OK;
}
