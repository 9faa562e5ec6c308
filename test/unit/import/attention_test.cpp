// The Attention operator after its erratum. Queries and keys are 0, so a result is the mean of the visible values.

#include <cmath>

#include "test/unit/import/text_model.h"

namespace smelt {
namespace {

std::vector<double> attend(const std::string& constant, const std::string& node, double second_query = 0) {
  const TextModel model(
      "g (float[1,1,2,1] q) => (float[1,1,2,1] y) <float[1,1,4,1] k = {0, 0, 0, 0}, float[1,1,4,1] v = {1, 3, 8, "
      "100}, " +
          constant + "> { y = Attention " + node + " }",
      24);
  return model.run({{0, second_query}});
}

TEST(AttentionOperator, GivesZerosForARowWithoutKeys) {
  const std::string mask = "bool[2,4] m = {0, 0, 0, 0, 1, 1, 0, 0}";
  EXPECT_THAT(attend(mask, "(q, k, v, m)"), near({0, 2}));
  EXPECT_THAT(attend("bool[2,4] m = {0, 1, 1, 1, 0, 1, 1, 1}", "<is_causal = 1> (q, k, v, m)"), near({0, 3}));
  // A finite mask hides no key, and a row that has keys keeps its NaN.
  EXPECT_THAT(attend("float[1,4] m = {-1e30, -1e30, -1e30, -1e30}", "(q, k, v, m)"), near({28, 28}));
  EXPECT_TRUE(std::isnan(attend(mask, "(q, k, v, m)", std::nan("")).at(1)));
}

TEST(AttentionOperator, AlignsCausalQueriesWithTheEndOfAFixedCache) {
  const std::string node = "<is_causal = 1> (q, k, v, , , , n)";
  EXPECT_THAT(attend("int64[1] n = {3}", node), near({2, 4}));
  EXPECT_THAT(attend("int64[1] n = {1}", node), near({0, 1}));
  EXPECT_THAT(attend("int64[1] n = {3}", "<is_causal = 1> (q, k, v)"), near({1, 2}));
}

}  // namespace
}  // namespace smelt
