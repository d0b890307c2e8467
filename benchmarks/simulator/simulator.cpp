// A whole `drover train` of any size, in one process and in virtual time. All of Drover is real but
// the workers' arithmetic, the links and the servers' cores, whose costs are given:
//   scale_benchmark workers=256 servers=2 step=0.1 link=1.25e9 model_bytes=1e6 ... --steps=2560
//   --out=DIR
// It prints the run's summary, and then what it saw, as lines of JSON.
#include <fmt/format.h>
#include <sched.h>
#include <sys/prctl.h>

#include <iostream>
#include <map>
#include <sstream>

#include "drover/core/random.h"
#include "drover/core/topology.h"
#include "drover/jobs/train/train.h"
#include "drover/jobs/train/train_flags.h"
#include "drover/workers/nn/own_layer.h"

#include "fabric.h"
#include "metered_clock.h"
#include "simulation/virtual_clock.h"

namespace drover::simulator {
namespace {

/// Passes its input on, and takes as long as a step would, give or take a tenth.
class Toil final : public OwnLayer {
 public:
  Toil(std::size_t width, std::function<void()> toil) : width_(width), toil_(std::move(toil)) {}

  Sizes sizes() const override { return {.outputs = width_}; }
  std::string torch() const override { return "nn.Identity()"; }
  void forward(In /*weights*/, In x, Out y) override { std::ranges::copy(x, y.begin()); }
  void backward(In /*weights*/, In /*x*/, In dy, Out /*dweights*/, Out dx) override {
    std::ranges::copy(dy, dx.begin());
    toil_();
  }

 private:
  std::size_t width_;
  std::function<void()> toil_;
};

/// Rank 0's account when the first step ended.
struct Beginning {
  Seconds time;
  Seconds spent;
};

/// Thousands of threads take turns, which is quickest on one core. Since 6.17, Linux also gives a
/// process too few buckets for so many sleepers, unless it asks.
void suit_many_threads() {
  constexpr int kFutexHash = 78;
  constexpr int kSetSlots = 1;
  prctl(kFutexHash, kSetSlots, 1 << 15, 0, 0);
  static const ScopedAffinity one_core({sched_getcpu()});
}

void simulate(const std::map<std::string, double>& given, Settings flags) {
  const auto workers = static_cast<int>(given.at("workers"));
  const auto servers = static_cast<int>(given.at("servers"));
  const Seconds step = given.at("step");
  VirtualClock clock(1);
  MeteredClock metered(clock);
  Fabric fabric(clock, servers + workers,
                {servers, given.at("link"), given.at("latency"), given.at("per_message"),
                 given.at("per_byte"), given.at("model_bytes"), given.at("push_bytes")});

  Random random(1);
  std::optional<Beginning> beginning;
  register_layer("toil", [&](Spec&, std::size_t width) {
    return std::make_unique<Toil>(width, [&] {
      if (!beginning) beginning = {clock.now(), metered.spent()};
      clock.sleep(step * random.uniform(0.9, 1.1));
    });
  });
  // Just enough weights that no shard is empty.
  flags.merge(Settings{
      {"data", fmt::format("synthetic:classification,rows={},features={}", workers, 32 * servers)},
      {"model", "dense:2,toil"},
      {"servers", std::to_string(servers)},
      {"eval-every", "1e6"},
      {"checkpoint-every", "60"},
      {"lr", "1e-6"},
      {"device", "cpu"},
      {"threads", "1"}});
  const TrainConfig config = train_flags().configure(flags);

  std::ostringstream log;
  Console console(log, ProgressStyle::lines, {});
  Outcome outcome;
  std::vector<std::unique_ptr<Task>> ranks(servers + workers);
  for (int rank = 0; rank < servers + workers; ++rank) {
    ranks[rank] = clock.spawn([&, rank] {
      Fabric::Port port(fabric, rank);
      Clock& own = rank == 0 ? static_cast<Clock&>(metered) : clock;
      Outcome mine = train(port, own, config, {console});
      if (rank == 0) outcome = std::move(mine);
    });
  }
  ranks.clear();
  if (outcome.error) throw Error(*outcome.error);

  std::vector<double> received(servers);
  for (int rank = 0; rank < servers; ++rank) received[rank] = fabric.hosts()[rank].bytes_received;
  const Beginning first = beginning.value_or(Beginning{});
  std::cout
      << outcome.summary.value().json() << '\n'
      << fmt::format(
             R"({{"start_seconds":{},"briefing_bytes":{},"seconds":{},"coordinator_seconds":{},)"
             R"("bytes_received":[{}]}})",
             first.time, fabric.hosts()[0].briefing_bytes, clock.now() - first.time,
             metered.spent() - first.spent, fmt::join(received, ","))
      << '\n';
}

}  // namespace
}  // namespace drover::simulator

int main(int argc, char** argv) try {
  drover::simulator::suit_many_threads();
  std::map<std::string, double> given;
  drover::Settings flags;
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    const std::size_t equals = word.find('=');
    if (word.starts_with("--")) {
      flags[word.substr(2, equals - 2)] = word.substr(equals + 1);
    } else {
      given[word.substr(0, equals)] = std::stod(word.substr(equals + 1));
    }
  }
  drover::simulator::simulate(given, flags);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
