/* The int8 kernels for AVX2. */
#ifdef __x86_64__
#include <immintrin.h>

#include "int8.h"

#define LANES 8
#define TILE 2
#define KERNEL __attribute__((target("avx2,fma")))

typedef __m256 Vec;
typedef int32_t Integers __attribute__((vector_size(32)));

INLINE Vec least(Vec a, Vec b) { return _mm256_min_ps(a, b); }
INLINE Vec most(Vec a, Vec b) { return _mm256_max_ps(a, b); }
INLINE Vec as_floats(Integers x) { return _mm256_cvtepi32_ps((__m256i)x); }
INLINE Integers first_total(const int32_t *sums) { return (Integers){0}; }

/* Pairs of products are added in 16 bits. They fit only if the activations' signs move over to the weights. */
INLINE Integers add_products(Integers total, int32_t four, const int8_t *weights) {
    __m256i x = _mm256_xor_si256(_mm256_set1_epi32(four), _mm256_set1_epi8((char)ZERO));
    __m256i signed_weights = _mm256_sign_epi8(_mm256_loadu_si256((const __m256i *)weights), x);
    __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(x), signed_weights);
    return total + (Integers)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

INLINE void store_bytes(uint8_t *to, Vec x) {
    __m256i whole = _mm256_cvtps_epi32(x * 127.0f + (float)ZERO);
    __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    _mm_storel_epi64((__m128i *)to, _mm_packus_epi16(shorts, shorts));
}

#include "int8_layers.h"

const Int8Kernels avx2_kernels = {convolve, lstm, dense};
#endif
