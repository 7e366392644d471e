// What a recipe's edits may call: an exit status, and the steps of choosing a token, four logits at a time.
// The core is built for the oldest CPU, and there the C library's expf takes most of the time between two tokens.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "../os/os.h"

namespace variantkit {
namespace {

__attribute__((unused)) int exit_status;

// For work that is over in a fraction of a millisecond.
inline int threads_for_brief_work(int threads) { return OS_STARTS_THREADS_SLOWLY ? 1 : threads; }

typedef float Four __attribute__((vector_size(16)));
typedef int32_t FourInts __attribute__((vector_size(16)));

inline Four either(FourInts is_first, Four first, Four second) {
    return (Four)(((FourInts)first & is_first) | ((FourInts)second & ~is_first));
}

// Calls `visit(four, place, count)`. The last four are filled up with `padding`.
template <class Visit>
void for_fours(const float *values, size_t count, float padding, const Visit &visit) {
    Four four;
    size_t place = 0;
    for (; place + 4 <= count; place += 4) {
        memcpy(&four, values + place, sizeof four);
        visit(four, place, 4);
    }
    if (place == count) return;
    four = Four{} + padding;
    memcpy(&four, values + place, (count - place) * sizeof(float));
    visit(four, place, count - place);
}

// For powers of at most 0. NaN, and what would be subnormal, gives 0.
inline Four exponentials(Four powers) {
    const float LOG2_E = 1.44269504f, LN_2_HIGH = 0.693145752f, LN_2_LOW = 1.42860677e-6f;
    const FourInts counts = powers > -87;
    const Four bounded = either(counts, powers, Four{});
    const FourInts twos = __builtin_convertvector(bounded * LOG2_E - 0.5f, FourInts);
    const Four whole = __builtin_convertvector(twos, Four), rest = (bounded - whole * LN_2_HIGH) - whole * LN_2_LOW;
    Four series = Four{} + 1.0f / 720;
    for (const float coefficient : {1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2, 1.0f, 1.0f}) series = series * rest + coefficient;
    return either(counts, series * (Four)((twos + 127) << 23), Four{});
}

// NaN never wins.
inline float largest(const float *values, size_t count) {
    Four most = Four{} - INFINITY;
    for_fours(values, count, -INFINITY, [&](Four four, size_t, size_t) { most = four > most ? four : most; });
    return std::max({most[0], most[1], most[2], most[3]});
}

// A logit that is NaN counts as minus infinity.
inline void log_softmax(const std::vector<float> &logits, std::vector<float> &logs) {
    const float most = largest(logits.data(), logits.size());
    Four sums = {};
    for_fours(logits.data(), logits.size(), -INFINITY, [&](Four four, size_t, size_t) { sums += exponentials(four - most); });
    const float whole = most + std::log(sums[0] + sums[1] + sums[2] + sums[3]);
    for_fours(logits.data(), logits.size(), 0, [&](Four four, size_t place, size_t count) {
        const Four result = either(four > -INFINITY, four - whole, Four{} - INFINITY);
        memcpy(&logs[place], &result, count * sizeof(float));
    });
}

inline void probabilities(const std::vector<float> &logs, std::vector<float> &shares) {
    for_fours(logs.data(), logs.size(), 0, [&](Four four, size_t place, size_t count) {
        const Four result = exponentials(four);
        memcpy(&shares[place], &result, count * sizeof(float));
    });
}

// Draws as std::discrete_distribution does, without its two copies of the weights.
class Lottery {
public:
    template <class Iterator>
    Lottery(Iterator begin, Iterator end) : weights(&*begin), count(end - begin) {
        double total = 0;
        for (size_t first = 0; first < count; first += RUN) {
            Four sums = {};
            for_fours(weights + first, std::min<size_t>(RUN, count - first), 0, [&](Four four, size_t, size_t) { sums += four; });
            totals.push_back(total += double(sums[0]) + sums[1] + sums[2] + sums[3]);
        }
    }

    template <class Generator>
    int operator()(Generator &generator) const {
        const double drawn = std::generate_canonical<double, std::numeric_limits<double>::digits>(generator) * totals.back();
        const size_t run = std::upper_bound(totals.begin(), totals.end() - 1, drawn) - totals.begin();
        double total = run ? totals[run - 1] : 0;
        size_t winner = 0;
        for (size_t i = run * RUN; i < std::min(count, (run + 1) * RUN) && total <= drawn; i++) {
            if (weights[i] > 0) winner = i;
            total += weights[i];
        }
        return int(winner);
    }

private:
    enum { RUN = 128 };
    const float *const weights;
    const size_t count;
    std::vector<double> totals;  // of the weights up to the end of each run
};

}  // namespace
}  // namespace variantkit
