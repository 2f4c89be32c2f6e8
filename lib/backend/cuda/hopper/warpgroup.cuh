/* Hopper's asynchronous instructions: bulk copies, their barriers, and the products of a warpgroup.
 */
#ifndef TLRS_BACKEND_CUDA_HOPPER_WARPGROUP_CUH
#define TLRS_BACKEND_CUDA_HOPPER_WARPGROUP_CUH

#include <cstdint>

namespace hopper {

__device__ inline uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

struct barrier {
    uint64_t state;

    __device__ void start(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;\n"
                     "fence.proxy.async.shared::cta;" ::"r"(shared_address(this)),
                     "r"(arrivals)
                     : "memory");
    }
    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this))
                     : "memory");
    }
    /* Arrives, and holds the phase open until copies have brought that many bytes. */
    __device__ void expect(int bytes) {
        asm volatile(
            "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
            "r"(bytes)
            : "memory");
    }
    __device__ void copy(void *to, const void *from, int bytes) {
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
                     "[%1], %2, [%3];" ::"r"(shared_address(to)),
                     "l"(from), "r"(bytes), "r"(shared_address(this))
                     : "memory");
    }
    __device__ void wait(int parity) {
        asm volatile("{\n.reg .pred done;\nAGAIN:\n"
                     "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                     "@!done bra AGAIN;\n}" ::"r"(shared_address(this)),
                     "r"(parity)
                     : "memory");
    }
};

/* An operand in shared memory, made of squares of 8 runs of 16 bytes. The squares are so many bytes
 * apart along the sum, and across it. */
__device__ inline uint64_t describe(uint32_t address, int along, int across) {
    return (address & 0x3ffff) / 16 | (uint64_t)(along / 16) << 16 | (uint64_t)(across / 16) << 32;
}

#define TLRS_4_SUMS(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define TLRS_16_SUMS(i) TLRS_4_SUMS(i), TLRS_4_SUMS(i + 4), TLRS_4_SUMS(i + 8), TLRS_4_SUMS(i + 12)
#define TLRS_64_SUMS TLRS_16_SUMS(0), TLRS_16_SUMS(16), TLRS_16_SUMS(32), TLRS_16_SUMS(48)
#define TLRS_FIRST_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define TLRS_NARROW_OPERANDS "{" TLRS_FIRST_16 "}, %16, %17, 1, %18, 1"
#define TLRS_FIRST_64                                                                              \
    TLRS_FIRST_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,"      \
                  "%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%"  \
                  "53,%54,%55,%56,"                                                                \
                  "%57,%58,%59,%60,%61,%62,%63"
#define TLRS_WIDE_OPERANDS "{" TLRS_FIRST_64 "}, %64, %65, 1, %66, 1"
#define TLRS_WGMMA(text, ...)                                                                      \
    asm volatile("wgmma.mma_async.sync.aligned." text ";"                                          \
                 : __VA_ARGS__                                                                     \
                 : "l"(a), "l"(b), "n"(SIGN), "n"((int)TRANSPOSED))

/* Starts sums[64 rows x 2 COUNT columns] += SIGN a b, over 16 terms. The runs of a lie along the
 * sum, unless it is TRANSPOSED. */
template <bool TRANSPOSED, int SIGN, int COUNT>
__device__ void start_product(float (&sums)[COUNT], uint64_t a, uint64_t b) {
    if constexpr (COUNT == 16)
        TLRS_WGMMA("m64n32k16.f32.f16.f16 " TLRS_NARROW_OPERANDS ", %19, 0", TLRS_16_SUMS(0));
    else
        TLRS_WGMMA("m64n128k16.f32.f16.f16 " TLRS_WIDE_OPERANDS ", %67, 0", TLRS_64_SUMS);
}

/* Starts sums[64 rows x 160 columns] += a b, over 8 terms in TF32. A thread has a at rows r and
 * r + 8 of term k, and then of term k + 4. */
__device__ inline void start_tf32_product(float (&sums)[80], const float (&a)[4], uint64_t b) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n160k8.f32.tf32.tf32 {" TLRS_FIRST_64
                 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79}, "
                 "{%80,%81,%82,%83}, %84, 1, 1, 1;"
                 : TLRS_64_SUMS, TLRS_16_SUMS(64)
                 : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])),
                   "r"(__float_as_uint(a[2])), "r"(__float_as_uint(a[3])), "l"(b));
}

/* Keeps the compiler from moving a use of the sums past this point. */
template <int COUNT> __device__ void pin(float (&sums)[2][COUNT]) {
#pragma unroll
    for (int i = 0; i < 2 * COUNT; i++)
        asm volatile("" : "+f"(sums[i / COUNT][i % COUNT])::"memory");
}

template <int COUNT> __device__ void begin_products(float (&sums)[2][COUNT]) {
    pin(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

template <int COUNT> __device__ void finish_products(float (&sums)[2][COUNT]) {
    asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
}

} // namespace hopper

#endif
