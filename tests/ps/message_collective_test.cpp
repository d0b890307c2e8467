#include "drover/ps/net/message_collective.h"

#include <doctest/doctest.h>

#include <numeric>

#include "drover/ps/net/rendezvous.h"

#include "simulation/virtual_clock.h"
#include "support/arrays.h"
#include "support/cluster.h"
#include "support/scratch.h"

namespace drover::test {
namespace {

using Work = std::function<void(Collective& group, const Mirror<float>& values, int member)>;

std::optional<Error> run_group(std::uint64_t seed, int members, std::size_t size,
                               const Work& work) {
  VirtualClock clock(seed);
  return run_nodes(
      clock, {members, 1 + static_cast<int>(seed % 3), seeded_delays(seed)}, [&](Node& node) {
        Rendezvous rendezvous(node, 1e4);
        const auto device = make_device();
        const Mirror<float> values(
            *device,
            std::span(reinterpret_cast<float*>(node.open_window(size * sizeof(float)).data()),
                      size));
        std::vector<int> ranks(members);
        std::iota(ranks.begin(), ranks.end(), 0);
        const auto group = make_message_collective(node, *device, ranks, 50);
        node.run({[&] { work(*group, values, node.rank()); }});
        rendezvous.gather("", "reducing");
        rendezvous.broadcast("");
      })[0];
}

std::vector<float> values_of(int member, std::size_t size) {
  Random random(member);
  return random_floats(random, size);
}

}  // namespace

TEST_SUITE_BEGIN("device");

TEST_CASE("sums are made in member order, and gathers fetch every part, under any delays") {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int members = 2 + static_cast<int>(random.below(4));
    const std::size_t size = 1 + random.below(seed % 2 == 0 ? 200 : 90'000);
    const std::size_t cut = random.below(size);
    std::vector<float> sum(size);
    std::vector<float> gathered(size);
    for (int member = 0; member < members; ++member) {
      const std::vector<float> own = values_of(member, size);
      std::ranges::transform(sum, own, sum.begin(), std::plus());
      const Range part = part_of_member(size, members, member);
      std::ranges::copy(part.of(std::span(own)), gathered.data() + part.begin);
    }
    CHECK(!run_group(seed, members, size,
                     [&](Collective& group, const Mirror<float>& values, int member) {
                       const auto check = [&](const std::vector<float>& want,
                                              const std::function<void()>& start) {
                         std::ranges::copy(values_of(member, size), values.host().begin());
                         values.upload();
                         start();
                         group.finish();
                         values.download();
                         CHECK(std::ranges::equal(values.host(), want));
                       };
                       check(sum, [&] {
                         group.start_sum(values, {cut, size}), group.start_sum(values, {0, cut});
                       });
                       check(gathered, [&] { group.start_gather(values); });
                     }));
  }
}

TEST_CASE("a member that never comes ends the others' wait") {
  const auto error =
      run_group(1, 3, 100, [](Collective& group, const Mirror<float>& values, int member) {
        if (member == 1) return;
        group.start_sum(values, {0, 100});
        group.finish();
      });
  CHECK_CONTAINS(error.value().what(), "waited 50 s for its group");
}

TEST_SUITE_END();
}  // namespace drover::test
