/* The int8 kernels for AVX-512 with its instruction for products of bytes. */
#ifdef __x86_64__
#include <immintrin.h>

#include "int8.h"

#define LANES 16
#define TILE 4
#define KERNEL __attribute__((target("avx512f,avx512bw,avx512vnni,fma")))

typedef __m512 Vec;
/* Not __m512i, whose elements have 64 bits: GCC would copy each total twice for every product. */
typedef int32_t Integers __attribute__((vector_size(64)));

INLINE Vec least(Vec a, Vec b) { return _mm512_min_ps(a, b); }
INLINE Vec most(Vec a, Vec b) { return _mm512_max_ps(a, b); }
INLINE Vec as_floats(Integers x) { return _mm512_cvtepi32_ps((__m512i)x); }

/* The instruction takes activations as they are stored, so their offset is taken out beforehand. */
INLINE Integers first_total(const int32_t *sums) { return (Integers)_mm512_loadu_si512(sums) * -ZERO; }

INLINE Integers add_products(Integers total, int32_t four, const int8_t *weights) {
    return (Integers)_mm512_dpbusd_epi32((__m512i)total, _mm512_set1_epi32(four), _mm512_loadu_si512(weights));
}

INLINE void store_bytes(uint8_t *to, Vec x) {
    _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(x * 127.0f + (float)ZERO)));
}

#include "int8_layers.h"

const Int8Kernels vnni_kernels = {convolve, lstm, dense};
#endif
