// The widest vectors of this CPU level, and the few operations on them that the compiler does not supply.
#pragma once

#include <immintrin.h>

#include <cstdint>
#include <cstring>

// A loop over an array of vectors keeps them in registers only if it is unrolled.
#define UNROLLED _Pragma("GCC unroll 16")
#define INLINE inline __attribute__((always_inline))

#if defined(__AVX512BW__)
#define WIDEST(name) _mm512_##name
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define WIDEST(name) _mm256_##name
#define VECTOR_BYTES 32
#else
#define WIDEST(name) _mm_##name
#define VECTOR_BYTES 16
#endif

namespace variantkit {

constexpr int LANES = VECTOR_BYTES / sizeof(float);
using half = uint16_t;
using floats = float __attribute__((vector_size(VECTOR_BYTES)));

INLINE floats broadcast(float value) { return WIDEST(set1_ps)(value); }
// Gives `right` if either is NaN.
INLINE floats larger(floats left, floats right) { return WIDEST(max_ps)(left, right); }
INLINE floats load(const float *from) { return WIDEST(loadu_ps)(from); }
INLINE void store(float *to, floats values) { WIDEST(storeu_ps)(to, values); }

#if VECTOR_BYTES == 64
INLINE floats load(const half *from) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from)); }
#elif defined(__F16C__)
INLINE floats load(const half *from) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)); }
#else
// Exact for every half. No step makes a subnormal float, which costs Intel's CPUs a microcode assist.
INLINE __m128 load_four(const half *from) {
    const __m128i bits = _mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64((const __m128i *)from));
    const __m128i magnitude = _mm_and_si128(bits, _mm_set1_epi32(INT32_MAX));
    const __m128i sign = _mm_xor_si128(bits, magnitude);
    const __m128i is_not_finite = _mm_cmpgt_epi32(magnitude, _mm_set1_epi32(0x7BFF0000));
    const __m128i top_exponent = _mm_and_si128(is_not_finite, _mm_set1_epi32(0x7F800000));
    const __m128 if_normal = (__m128)_mm_add_epi32(_mm_srli_epi32(magnitude, 3), _mm_set1_epi32((127 - 15) << 23));
    const __m128 if_subnormal = if_normal + if_normal - 0x1p-14f;  // the smaller of the two only if the half is one
    return _mm_or_ps(_mm_min_ps(if_normal, if_subnormal), (__m128)_mm_or_si128(sign, top_exponent));
}
#if VECTOR_BYTES == 32
INLINE floats load(const half *from) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(load_four(from)), load_four(from + 4), 1);
}
#else
INLINE floats load(const half *from) { return load_four(from); }
#endif
#endif

// The upper half of a float.
enum class bfloat : uint16_t {};

INLINE floats load(const bfloat *from) {
    uint32_t widened[LANES];
    for (int lane = 0; lane < LANES; lane++) widened[lane] = uint32_t(from[lane]) << 16;
    return load((const float *)widened);
}

INLINE floats broadcast_half(half value) {
    half copies[LANES];
    for (half &copy : copies) copy = value;
    return load(copies);
}

// Reads no more than `count` elements. The other lanes are zero.
template <class Element>
INLINE floats load_at_most(const Element *from, int count) {
    if (count >= LANES) return load(from);
    Element padded[LANES] = {};
    memcpy(padded, from, count * sizeof(Element));
    return load(padded);
}

// Prefetches weights that are read once. They go into the L2 cache, far enough ahead to hide memory's latency.
constexpr int PREFETCH_BYTES = 2048;
INLINE void ask_for(const void *address) { _mm_prefetch((const char *)address, _MM_HINT_T1); }

struct Pair {
    floats first, second;
};

// left[0], right[0], left[1], right[1], and so on.
INLINE Pair interleaved(floats left, floats right) {
#if VECTOR_BYTES == 64
    const __m512i first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i second = _mm512_add_epi32(first, _mm512_set1_epi32(8));
    return {_mm512_permutex2var_ps(left, first, right), _mm512_permutex2var_ps(left, second, right)};
#elif VECTOR_BYTES == 32
    const floats low = _mm256_unpacklo_ps(left, right), high = _mm256_unpackhi_ps(left, right);
    return {_mm256_permute2f128_ps(low, high, 0x20), _mm256_permute2f128_ps(low, high, 0x31)};
#else
    return {_mm_unpacklo_ps(left, right), _mm_unpackhi_ps(left, right)};
#endif
}

// Turns LANES rows of WIDTH words into WIDTH rows of LANES words. It only moves bits, so any words will do.
template <int WIDTH>
INLINE void transpose(floats (&matrix)[WIDTH]) {
    UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
        Pair pairs[WIDTH / 2];
        UNROLLED for (int i = 0; i < WIDTH / 2; i++) pairs[i] = interleaved(matrix[i], matrix[i + WIDTH / 2]);
        UNROLLED for (int i = 0; i < WIDTH / 2; i++) {
            matrix[2 * i] = pairs[i].first;
            matrix[2 * i + 1] = pairs[i].second;
        }
    }
}

// Lane i of the result is the sum of every fourth lane from i.
INLINE __m128 folded(floats values) {
#if VECTOR_BYTES == 64
    const __m256 eight = _mm512_castps512_ps256(values) + _mm512_extractf32x8_ps(values, 1);
    return _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
#elif VECTOR_BYTES == 32
    return _mm256_castps256_ps128(values) + _mm256_extractf128_ps(values, 1);
#else
    return values;
#endif
}

// Even lanes add up to the sum of `left`, and odd lanes to that of `right`.
INLINE floats merged(floats left, floats right) {
    const Pair pair = interleaved(left, right);
    return pair.first + pair.second;
}

// Lane i of the result is the sum of vectors[i].
INLINE __m128 sums_of(const floats (&vectors)[4]) {
    return folded(merged(merged(vectors[0], vectors[2]), merged(vectors[1], vectors[3])));
}

INLINE __m128 sums_of(const floats (&vectors)[2]) {
    const __m128 four = folded(merged(vectors[0], vectors[1]));
    return four + _mm_movehl_ps(four, four);
}

INLINE float sum_of(floats values) {
    const __m128 four = folded(values);
    return (four[0] + four[2]) + (four[1] + four[3]);
}

// `powers` are at most 0, as in a softmax. What is too small to count becomes 0, which keeps subnormals out.
INLINE floats exponentials(floats powers) {
    constexpr float LOG2_E = 1.44269504f, LN_2_HIGH = 0x1.62e4p-1f, LN_2_LOW = 0x1.7f7d1cp-20f;
    constexpr float NEGLIGIBLE = -60, ROUNDER = 0x1.8p23f;
    const floats bounded = larger(broadcast(NEGLIGIBLE), powers);
    const floats twos = (bounded * LOG2_E + ROUNDER) - ROUNDER;
    const floats rest = (bounded - twos * LN_2_HIGH) - twos * LN_2_LOW;
    floats series = broadcast(1.0f / 720);
    constexpr float COEFFICIENTS[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2, 1, 1};
    UNROLLED for (const float coefficient : COEFFICIENTS) series = series * rest + coefficient;
    const floats power_of_two = (floats)WIDEST(cvtps_epi32)((twos + 127) * 0x1p23f);
    return powers < NEGLIGIBLE ? floats{} : series * power_of_two;
}

}  // namespace variantkit
