#include "drover/jobs/runtime/placement.h"

#include <doctest/doctest.h>

#include "support/locations.h"
#include "support/scratch.h"

namespace drover::test {
namespace {

/// A letter for each rank: Server, Worker or Both.
std::string roles(std::string_view letters, ServerRequest request = {}) {
  const Placement placement = place_ranks(request, hosts(letters));
  std::string text;
  for (int rank = 0; rank < std::ssize(letters); ++rank) {
    text += "?WSB"[(placement.worker_of(rank) ? 1 : 0) + (placement.shard_of(rank) ? 2 : 0)];
  }
  return text;
}

}  // namespace

TEST_CASE("servers are spread over the hosts" * doctest::test_suite("jobs")) {
  CHECK(roles("a") == "B");
  CHECK(roles("a", {.count = 1}) == "B");
  CHECK(roles("aaa") == "SWW");
  CHECK(roles("aaabbb") == "SWWSWW");
  CHECK(roles("ababab") == "SSWWWW");
  CHECK(roles("abc") == "BBB");
  CHECK(roles("abb") == "WSW");
  CHECK(roles("aaabbb", {.count = 3}) == "SSWSWW");
  CHECK(roles("abc", {.count = 2}) == "SSW");
  CHECK(roles("abccc", {.count = 2}) == "SSWWW");
  CHECK(roles("aab", {.colocated = true}) == "BBB");
  CHECK(roles("abcabc", {.hosts = 2}) == "SSWSSW");
  CHECK_CONTAINS(error_from([] { roles("aab", {.hosts = 2}); }), "leaves no worker on 2 hosts");
  CHECK_CONTAINS(error_from([] { roles("aaa", {.count = 3}); }), "leaves no worker among 3 ranks");
  CHECK_CONTAINS(error_from([] { roles("a", {.count = 2}); }), "launch at least 3");
}

}  // namespace drover::test
