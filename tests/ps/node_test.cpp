#include <doctest/doctest.h>

#include "drover/ps/net/mailbox.h"
#include "drover/ps/net/rendezvous.h"

#include "simulation/virtual_clock.h"
#include "support/cluster.h"
#include "support/scratch.h"

namespace drover::test {
namespace {

void wait_for_ever(Node& node) {
  Mailbox mailbox(node, Channel::worker);
  node.run({[&] { mailbox.receive(kNever); }});
}

}  // namespace

TEST_SUITE_BEGIN("ps");

TEST_CASE("broadcasts reach every rank in order, and rank 0 sends a long one only a few times") {
  const std::vector<std::string> texts{std::string(5000, 'a'), "", "b", std::string(900, 'c'), "d"};
  for (const int ranks : {1, 2, 9, 10, 100}) {
    VirtualClock clock(ranks);
    std::size_t sent_by_first = 0;
    const auto delay = [&, seeded = seeded_delays(ranks)](int from, int to, std::size_t bytes) {
      sent_by_first += from == 0 ? bytes : 0;
      return seeded(from, to, bytes);
    };
    const auto errors = run_nodes(clock, {ranks, 1, delay}, [&](Node& node) {
      Rendezvous rendezvous(node, 60);
      for (const std::string& text : texts)
        CHECK(rendezvous.broadcast(node.rank() == 0 ? text : "") == text);
    });
    for (const auto& error : errors) CHECK(text_of(error) == "");
    CHECK(sent_by_first < 50'000);
  }
}

TEST_CASE("when several ranks fail at once, all end with the same error") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    VirtualClock clock(seed);
    const auto errors = run_nodes(clock, {5, 1, seeded_delays(seed)}, [&](Node& node) {
      if ((seed >> node.rank()) % 2 == 0 && node.rank() != 4) wait_for_ever(node);
      node.run({[&] { throw InputError("from " + std::to_string(node.rank())); }});
    });
    for (const auto& error : errors) {
      REQUIRE(error);
      CHECK(error->kind() == ErrorKind::bad_input);
      CHECK(std::string(error->what()) == errors[0]->what());
    }
  }
}

TEST_CASE("a task far longer than the timeout is not taken for dead") {
  VirtualClock clock(1);
  const auto errors = run_nodes(
      clock, {3}, [&](Node& node) { node.run({[&] { clock.sleep(20.0 * node.rank()); }}); },
      {.timeout = 2});
  for (const auto& error : errors) CHECK(!error);
  CHECK(clock.now() >= 40);
}

TEST_CASE("a silent rank is named with its host, within the timeout") {
  for (const int silent : {0, 2}) {
    VirtualClock clock(1);
    const auto cut = [&](int from, int, std::size_t) {
      return from == silent && clock.now() > 10 ? kNever : 0.001;
    };
    const int watcher = silent == 0 ? 1 : 0;
    Seconds noticed = 0;
    const auto errors = run_nodes(clock, {3, 1, cut},
                                  [&](Node& node) {
                                    error_from([&] { wait_for_ever(node); });
                                    if (node.rank() == watcher) noticed = clock.now();
                                  },
                                  {.timeout = 5});
    CHECK(errors[watcher]->kind() == ErrorKind::lost_rank);
    CHECK_CONTAINS(errors[watcher]->what(),
                   "rank " + std::to_string(silent) + " on host" + std::to_string(silent));
    CHECK((noticed > 14 && noticed < 15.3));
  }
}

TEST_CASE("a live rank that never arrives is named, and its stuck task is abandoned") {
  VirtualClock clock(1);
  std::string abandoned;
  const auto errors =
      run_nodes(clock, {3},
                [&](Node& node) {
                  Rendezvous rendezvous(node, 30);
                  if (node.rank() == 2) node.run({[&] { clock.sleep(100); }});
                  rendezvous.gather("", "loading");
                },
                {.timeout = 5, .abandon = [&](const Error& error) { abandoned = error.what(); }});
  CHECK_CONTAINS(errors[1]->what(), "rank 2 on host2 is still loading after 30 s");
  CHECK(abandoned == errors[1]->what());
}

TEST_SUITE_END();
}  // namespace drover::test
