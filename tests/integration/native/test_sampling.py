"""The steps of choosing a token in edits.h, against the C++ library in double precision."""

from support.tools import run

from variantkit.sources.native import NATIVE_SOURCES

PROGRAM = """
#include <cstdio>
#include "core/edits.h"

int main() {
    std::mt19937 generator(1);
    double worst = 0;
    int differing = 0;
    for (const size_t count : {1, 3, 128, 129, 51865}) {
        std::vector<float> logits(count), logs(count), shares(count);
        for (float &logit : logits) logit = std::normal_distribution<float>(0, 6)(generator);
        for (size_t i = 1; i < count; i += 7) logits[i] = -INFINITY;
        variantkit::log_softmax(logits, logs);
        variantkit::probabilities(logs, shares);
        double total = 0;
        for (const float logit : logits) total += std::exp(double(logit));
        for (size_t i = 0; i < count; i++)
            worst = std::max(worst, std::abs(shares[i] - std::exp(double(logits[i])) / total));
        const variantkit::Lottery ours(shares.begin(), shares.end());
        std::discrete_distribution<> theirs(shares.begin(), shares.end());
        for (int draw = 0; draw < 2000; draw++) {
            std::mt19937 copy = generator;
            const int winner = ours(generator);
            differing += winner != theirs(copy) || shares[winner] == 0;
        }
    }
    printf("%g %d", worst, differing);
}
"""


def test_they_give_the_same_shares_and_draws(tmp_path):
    run("c++", "-O1", f"-I{NATIVE_SOURCES}", "-x", "c++", "-", "-o", tmp_path / "sampling", input=PROGRAM)
    error, differing = run(tmp_path / "sampling").stdout.split()
    assert float(error) < 1e-4
    assert differing == "0"
