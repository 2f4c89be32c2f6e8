#ifndef TLRS_CORE_FAST_LENGTH_H
#define TLRS_CORE_FAST_LENGTH_H

#include <stdint.h>

/* The smallest even length of at least `least` whose only prime factors are 2, 3 and 5. */
static inline int64_t tlrs_fast_length(int64_t least) {
    for (int64_t length = least < 2 ? 2 : least + least % 2;; length += 2) {
        int64_t rest = length;
        for (int64_t prime = 2; prime <= 5; prime++)
            while (rest % prime == 0) rest /= prime;
        if (rest == 1) return length;
    }
}

#endif
