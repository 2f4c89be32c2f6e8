/* One block's tile of a complex matrix product on the tensor cores: stored vectors times rows of
 * fp16, summed in fp32.
 *
 * A complex number is one word of two fp16 values. With TERMS = 2 a float is the sum of two fp16
 * values, which is nearly exact. int8 and fp16 factors are exact in one. */
#ifndef TLRS_BACKEND_CUDA_TENSOR_TILE_CUH
#define TLRS_BACKEND_CUDA_TENSOR_TILE_CUH

#include "backend/cuda/tasks.cuh"

#include <cuda_fp16.h>

namespace tensor {

constexpr int THREADS = 256, ROWS = 64, COLUMNS = 128, WARP_EDGE = 32, RUN_GAP = 16,
              PIECE = TLRS_VECTOR_STEP;

__device__ inline uint32_t to_word(float2 value) {
    const __half2 pair = __float22half2_rn(value);
    return *reinterpret_cast<const uint32_t *>(&pair);
}

__device__ inline float2 from_word(uint32_t word) {
    return __half22float2(*reinterpret_cast<const __half2 *>(&word));
}

/* Takes the leading half off *value. */
__device__ inline uint32_t split(float2 *value) {
    const uint32_t word = to_word(*value);
    *value = {value->x - from_word(word).x, value->y - from_word(word).y};
    return word;
}

/* The power of two that brings `peak` just below 2^exponent, and its inverse. */
__device__ inline float gain_for(float peak, int exponent = 14) {
    return __int_as_float((253 + exponent - max(exponent, __float_as_int(peak) >> 23)) << 23);
}

__device__ inline float inverse_gain_for(float peak, int exponent = 14) {
    return __int_as_float((max(exponent, __float_as_int(peak) >> 23) + 1 - exponent) << 23);
}

/* The tensor cores give neighbouring threads different rows, but memory is fastest where eight of
 * them share one. These pass a value to the thread that has its place in the other order. */
template <class Value> __device__ Value to_memory_order(Value value) {
    return __shfl_sync(~0U, value, threadIdx.x % 8 * 4 + threadIdx.x % 32 / 8);
}

template <class Value> __device__ Value to_fragment_order(Value value) {
    return __shfl_sync(~0U, value, threadIdx.x % 4 * 8 + threadIdx.x % 32 / 4);
}

/* sums[16 x 8] += a[16 x 16] b[16 x 8] */
__device__ inline void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
    for (int half = 0; half < 2; half++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
            "{%0,%1,%2,%3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0));
#endif
}

/* 16 bytes, or zeros, into shared memory; complete after finish_copies. */
__device__ inline void start_copy(uint32_t *to, const uint32_t *from, bool wanted) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     (uint32_t)__cvta_generic_to_shared(to)),
                 "l"(from), "r"(wanted ? 16 : 0)
                 : "memory");
#else
    *reinterpret_cast<uint4 *>(to) = wanted ? *reinterpret_cast<const uint4 *>(from) : uint4{};
#endif
}

__device__ inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/* A basis or a stack. */
struct vectors {
    const char *values;
    int fp32, fp16, total, padded_length;

    __device__ const char *start(int vector) const {
        const int int8_vectors_before = min(vector, fp32) * 2 + min(vector, fp32 + fp16) + vector;
        return values + 2 * (int64_t)int8_vectors_before * padded_length;
    }
};

/* Eight values of one vector on their way to shared memory. int8 is widened only on arrival, so
 * that the load stays in flight during the arithmetic. */
template <int TERMS> struct piece {
    uint32_t words[TERMS][PIECE];
    bool is_int8;

    __device__ void load(const vectors &from, int vector, int first) {
        const bool wanted = vector < from.total && first < from.padded_length;
        const char *start = from.start(vector);
        uint4 *raw = reinterpret_cast<uint4 *>(words);
        for (int i = 0; i < 2 * TERMS; i++) raw[i] = {};
        is_int8 = vector >= from.fp32 + from.fp16;
        if (!wanted) return;
        if (is_int8) {
            raw[0] = __ldcs(reinterpret_cast<const uint4 *>(start + 2 * first));
        } else if (vector >= from.fp32) {
            for (int i = 0; i < 2; i++)
                raw[i] = __ldg(reinterpret_cast<const uint4 *>(start + 4 * first) + i);
        } else {
            for (int i = 0; i < PIECE; i++) {
                float2 value = __ldg(reinterpret_cast<const float2 *>(start) + first + i);
                for (int term = 0; term < TERMS; term++) words[term][i] = split(&value);
            }
        }
    }

    /* A byte put into the mantissa of 1024 is 1152 above its value. */
    __device__ void widen() {
        if (!is_int8) return;
#pragma unroll
        for (int i = PIECE - 1; i >= 0; i--) {
            const uint32_t shifted =
                __byte_perm(words[0][i / 2] ^ 0x80808080, 0x64, i % 2 ? 0x4342 : 0x4140);
            const __half2 value =
                __hsub2(*reinterpret_cast<const __half2 *>(&shifted), __float2half2_rn(1152));
            words[0][i] = *reinterpret_cast<const uint32_t *>(&value);
        }
    }
};

/* Both operands are [inner][row or column]. The pitches and the turn of a's rows by the inner
 * index keep every access free of bank conflicts. */
template <int TERMS, int INNER> struct stage {
    alignas(16) uint32_t a[TERMS][INNER][ROWS + 8];
    alignas(16) uint32_t b[TERMS][INNER][COLUMNS + 4];
};

/* With ALONG the sum runs along the vectors, which are the rows; otherwise it runs over them. */
template <int TERMS, int INNER, bool ALONG> struct tile {
    vectors a;
    const uint32_t *b; /* [inner][term][pitch], from the tile's first column on */
    int pitch, first_row, rows, columns, inner;
    float sums[4][4][4];

    /* The thread's share is rows first_row + row() + 0..3 of the four columns from column() on,
     * and of the four RUN_GAP further. Neighbouring threads then store whole sectors. */
    __device__ static int row() {
        return threadIdx.x / 128 * WARP_EDGE + threadIdx.x % 32 / 4 * 4;
    }
    __device__ static int column() {
        return threadIdx.x / 32 % 4 * WARP_EDGE + threadIdx.x % 4 * 4;
    }
    __device__ float2 result(int i, int j) const {
        return {sums[i][j % 4][j / 4], sums[i][j % 4][2 + j / 4]};
    }

    __device__ static int piece_row() {
        return ALONG ? threadIdx.x / (INNER / PIECE) : threadIdx.x % (ROWS / PIECE) * PIECE;
    }
    __device__ static int piece_inner() {
        return ALONG ? threadIdx.x % (INNER / PIECE) * PIECE : threadIdx.x / (ROWS / PIECE);
    }
    __device__ static bool has_piece() {
        return threadIdx.x < ROWS * INNER / PIECE;
    }

    __device__ void fetch(int first, piece<TERMS> &next, stage<TERMS, INNER> &to) const {
        if (has_piece())
            next.load(a, ALONG ? first_row + piece_row() : first + piece_inner(),
                      ALONG ? first + piece_inner() : first_row + piece_row());
        const int word = threadIdx.x % 32 * 4;
        if (word >= columns) return;
#pragma unroll
        for (int line = 0; line < TERMS * INNER; line += THREADS / 32) {
            const int term = line / INNER, k = line % INNER + threadIdx.x / 32;
            start_copy(&to.b[term][k][word],
                       b + (int64_t)(min(first + k, inner - 1) * TERMS + term) * pitch + word,
                       first + k < inner);
        }
    }

    __device__ void deliver(piece<TERMS> &next, stage<TERMS, INNER> &to) const {
        if (!has_piece()) return;
        next.widen();
        const int k = piece_inner(), at = piece_row() ^ (k / PIECE * PIECE);
        for (int term = 0; term < TERMS; term++)
            if (ALONG)
                for (int i = 0; i < PIECE; i++) to.a[term][k + i][at] = next.words[term][i];
            else
                for (int i = 0; i < 2; i++)
                    reinterpret_cast<uint4 *>(&to.a[term][k][at])[i] =
                        reinterpret_cast<uint4 *>(next.words[term])[i];
    }

    /* The 16 real rows of an mma are the real and imaginary parts of 8 complex ones. */
    __device__ void multiply(const stage<TERMS, INNER> &from, int step, int a_term, int b_term) {
        const int k = step + threadIdx.x % 4, group = threadIdx.x % 32 / 4;
        const int first_column =
            threadIdx.x / 32 % 4 * WARP_EDGE + group % 2 * RUN_GAP + group / 2 * 4;
        alignas(16) uint32_t left[2][4], right[2][4];
        for (int i = 0; i < 2; i++) {
            *reinterpret_cast<uint4 *>(left[i]) =
                *reinterpret_cast<const uint4 *>(&from.a[a_term][k + 4 * i][row() ^ step]);
            *reinterpret_cast<uint4 *>(right[i]) =
                *reinterpret_cast<const uint4 *>(&from.b[b_term][k + 4 * i][first_column]);
        }
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const uint32_t fragment[4] = {
                left[0][i] ^ 0x80000000, __byte_perm(left[0][i], 0, 0x1032),
                left[1][i] ^ 0x80000000, __byte_perm(left[1][i], 0, 0x1032)};
#pragma unroll
            for (int j = 0; j < 4; j++) mma(sums[i][j], fragment, right[0][j], right[1][j]);
        }
    }

    __device__ void compute(stage<TERMS, INNER> *stages) {
        const bool busy = row() / WARP_EDGE * WARP_EDGE < rows - first_row && column() < columns;
        piece<TERMS> next;
        memset(sums, 0, sizeof sums);
        if (inner > 0) fetch(0, next, stages[0]);
        for (int first = 0, turn = 0; first < inner; first += INNER, turn ^= 1) {
            deliver(next, stages[turn]);
            finish_copies();
            __syncthreads();
            if (first + INNER < inner) fetch(first + INNER, next, stages[turn ^ 1]);
#pragma unroll
            for (int step = 0; step < INNER; step += PIECE) {
                if (!busy || first + step >= inner) break;
                for (int term = 0; term < TERMS; term++) multiply(stages[turn], step, 0, term);
                if (TERMS > 1 && (ALONG ? first_row : first + step) < a.fp32)
                    multiply(stages[turn], step, TERMS - 1, 0);
            }
        }
    }
};

} // namespace tensor

#endif
