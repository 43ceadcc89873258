// Runs each fuzz target on its seeds, and on every input that ever broke it.
#include <filesystem>
#include <fstream>
#include <iterator>

#include <gtest/gtest.h>

#include "fuzz/targets.hpp"

namespace tokenweir::fuzz {
namespace {

class Replay : public testing::TestWithParam<Target> {};

TEST_P(Replay, EveryKeptInputPasses) {
  int replayed = 0;
  const auto folder = std::filesystem::path{"tests/fuzz/inputs"} / GetParam().name;
  for (const auto& entry : std::filesystem::directory_iterator{folder}) {
    std::ifstream file{entry.path(), std::ios::binary};
    // In a block of its exact size, where ASan sees any read past the end.
    const std::string bytes{std::istreambuf_iterator<char>{file}, {}};
    const std::vector<char> input(bytes.begin(), bytes.end());
    EXPECT_NO_THROW(GetParam().run({input.data(), input.size()})) << entry.path();
    ++replayed;
  }
  EXPECT_GT(replayed, 0);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Replay, testing::ValuesIn(targets),
                         [](const auto& test) { return std::string{test.param.name}; });

}  // namespace
}  // namespace tokenweir::fuzz
