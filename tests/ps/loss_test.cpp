// Servers under lost workers and malformed messages.
#include <doctest/doctest.h>

#include <cstring>
#include <numeric>
#include <set>
#include <utility>

#include "drover/ps/client/client.h"
#include "drover/ps/net/rendezvous.h"
#include "drover/ps/server/dense_store.h"
#include "drover/ps/server/server.h"
#include "drover/ps/server/table_store.h"

#include "simulation/virtual_clock.h"
#include "support/cluster.h"

namespace drover::test {
namespace {

constexpr int kPushes = 16;
constexpr std::size_t kBlock = Sharding::kAlignment;

struct Trial {
  int servers;
  int workers;
  Consistency consistency;
  std::vector<int> victims;  // Ranks.

  std::vector<int> answered;  // By worker, its pushes that every shard has answered.
  std::vector<float> weights;
  std::vector<Progress> progress;  // By shard.
};

struct Done {
  static constexpr Kind kKind{Channel::coordinator, 100};
};

/// Push p of worker w moves one weight of each shard, its own, so the weights are a record of the
/// pushes.
void work(Node& node, Client& client, std::span<float> window, Trial& trial) {
  const int worker = node.rank() - trial.servers;
  const std::span<float> gradient = window.first(window.size() / 2);
  for (int& push = trial.answered[worker]; push < kPushes; ++push) {
    for (std::size_t i = 0; i < gradient.size(); ++i)
      gradient[i] = std::cmp_equal(i % kBlock, worker * kPushes + push) ? -1 : 0;
    client.wait(client.push(gradient, {1, 1}, window.last(gradient.size())));
  }
  node.send(0, Done{});
}

void direct(Node& node, Mailbox& mailbox, Trial& trial) {
  std::set<int> ended;
  while (std::ssize(ended) < trial.workers) {
    const Message message = mailbox.receive(kNever).value();
    ended.insert(message.is<Done>() ? message.source : message.as<wire::Lost>().rank);
    for (int server = 0; server < trial.servers && !message.is<Done>(); ++server) {
      node.send(server, wire::Drop{message.as<wire::Lost>().rank - trial.servers});
    }
  }
  node.clock().sleep(1);
  for (int server = 0; server < trial.servers; ++server) {
    node.send(server, wire::Save{});
    std::optional<Message> saved;
    while (!(saved = mailbox.receive(kNever))->is<wire::Saved>()) {
    }
    trial.progress.push_back(saved->as<wire::Saved>().progress);
    for (const float weight : saved->payload.as<float>()) trial.weights.push_back(weight);
  }
}

void run(Trial& trial, std::uint64_t seed) {
  std::vector<int> ranks(trial.servers);
  std::iota(ranks.begin(), ranks.end(), 0);
  const Sharding sharding(kBlock * trial.servers, ranks);
  const Groups groups = Groups::alone(trial.workers);
  trial.answered.resize(trial.workers);

  VirtualClock clock(seed);
  const auto body = [&](Node& node) {
    const std::size_t floats = 2 * sharding.size();
    const std::span window(
        reinterpret_cast<float*>(node.open_window(floats * sizeof(float)).data()), floats);
    Rendezvous rendezvous(node, kNever);
    Mailbox mailbox(node, Channel::coordinator);
    Client client(node, {node.rank() - trial.servers, sharding});
    std::optional<Server> server;
    if (node.rank() < trial.servers) {
      const Learning learning{{.name = "sgd"}, {.lr = 1}, 1e9};
      server.emplace(node,
                     Server::Options{node.rank(), ranks, trial.consistency, groups, seed % 2 == 0},
                     std::make_unique<DenseStore>(
                         node, DenseStore::Options{node.rank(), sharding, learning, groups}));
    }
    node.can_spare(trial.victims);
    if (node.rank() == 0) node.run({[&] { direct(node, mailbox, trial); }});
    if (!server) node.run({[&] { work(node, client, window, trial); }});
    rendezvous.broadcast({});
  };
  const auto errors = run_nodes(clock,
                                {trial.servers + trial.workers, 1 + static_cast<int>(seed % 4),
                                 seeded_losses(
                                     seed, clock, trial.victims, [] { return 0; }, 0.6)},
                                body, {.timeout = 1});
  REQUIRE_MESSAGE(!errors[0], text_of(errors[0]));
}

}  // namespace

TEST_CASE("under 1,000 schedules of delay and loss, no push is lost or applied twice" *
          doctest::test_suite("faults")) {
  int torn = 0;
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Trial trial{1 + static_cast<int>(random.below(3)),
                4,
                {std::array{Sync::async, Sync::ssp, Sync::bsp}[seed % 3], 1}};
    for (int worker = 0; worker < 3; ++worker) {
      if (random.below(2) == 0) trial.victims.push_back(trial.servers + worker);
    }
    run(trial, seed);

    REQUIRE(std::ranges::count(trial.progress, trial.progress[0]) == trial.servers);
    std::int64_t applied = 0;
    for (std::size_t i = 0; i < kBlock; ++i) {
      const auto push = static_cast<int>(i % kPushes);
      const int answered = trial.answered[i / kPushes];
      // A round is the mean of its pushes, of which there are at most four.
      float round = 0;
      for (std::size_t other = push; other < kBlock; other += kPushes) {
        float most = 0;
        for (int shard = 0; shard < trial.servers; ++shard)
          most = std::max(most, trial.weights[shard * kBlock + other]);
        round += most > 0 ? 1 : 0;
      }
      int shards = 0;
      for (int shard = 0; shard < trial.servers; ++shard) {
        const float weight = trial.weights[shard * kBlock + i];
        if (weight == 0) continue;
        ++shards;
        REQUIRE(weight == doctest::Approx(trial.consistency.sync == Sync::bsp ? 1 / round : 1));
      }
      // Only the push that a lost worker had in flight may have reached some shards and not others.
      if (push != answered) REQUIRE(shards == (push < answered ? trial.servers : 0));
      torn += shards > 0 && shards < trial.servers ? 1 : 0;
      applied += shards > 0 ? 1 : 0;
    }
    REQUIRE(trial.answered.back() == kPushes);
    REQUIRE(trial.progress[0].samples == applied);
  }
  CHECK(torn > 50);
}

TEST_CASE("a server answers a malformed message with an error, or survives it" *
          doctest::test_suite("faults")) {
  const std::vector<Header> forms{
      Message::of(wire::Push{}).header,        Message::of(wire::Pull{}).header,
      Message::of(wire::PartialNorm{}).header, Message::of(wire::Load{}).header,
      Message::of(wire::Export{}).header,      Message::of(wire::Assign{}).header,
      Message::of(wire::Drop{}).header,        Message::of(wire::Hold{}).header,
      Message::of(wire::LastPush{}).header,    Message::of(wire::Import{}).header};
  int refused = 0;
  for (std::uint64_t seed = 0; seed < 3000; ++seed) {
    Random random(seed);
    Header header = forms[seed % forms.size()];
    for (std::size_t at = 0; at + 8 <= header.body_bytes; at += 8) {
      const std::int64_t word =
          std::array<std::int64_t, 8>{0, 0, 0, 1, 1, 2, -1, 1 << 20}[random.below(8)];
      std::memcpy(&header.body[at], &word, sizeof word);
    }
    if (seed % 7 == 0) header.body_bytes = random.below(200);
    if (seed % 31 == 0)
      header.kind = {static_cast<Channel>(random.below(16)),
                     static_cast<std::uint8_t>(random.below(16))};

    VirtualClock clock(seed);
    MemoryNetwork network(clock, {});
    Node node(network.transport(0), clock, {});
    const std::optional<Error> error = node.conduct([&] {
      node.open_window(kBlock * sizeof(float));
      const Groups groups = Groups::alone(2);
      std::unique_ptr<Store> store =
          std::make_unique<DenseStore>(node, DenseStore::Options{0, {kBlock, {0}}, {}, groups});
      if (seed / 10 % 2 == 0)
        store = std::make_unique<TableStore>(
            node, TableStore::Options{0, 2, {{.name = "adagrad"}}, nullptr, 1e8});
      const Server server(node, {0, {0}, {seed % 3 == 0 ? Sync::bsp : Sync::async}, groups},
                          std::move(store));
      const std::vector<std::byte> zeros(
          std::array<std::size_t, 4>{0, 16, 256, random.below(300)}[random.below(4)]);
      network.transport(0).send(0, {header, node.transport().copy_of(std::span(zeros))});
      node.serve_until([] { return false; }, 0.01);
    });
    refused += error ? 1 : 0;
  }
  CHECK(refused > 1500);
}

}  // namespace drover::test
