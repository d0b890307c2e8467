#include "drover/jobs/doctor/probes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "drover/core/cpu/cpu_device.h"
#include "drover/ps/client/client.h"
#include "drover/ps/server/dense_store.h"
#include "drover/ps/server/server.h"
#include "drover/workers/data/data_loader.h"
#include "drover/workers/data/readers/source.h"
#include "drover/workers/nn/network.h"

namespace drover {
namespace {

constexpr int kRepeats = 10;

/// The mean time of `exchange`, after one call that opens the connections.
template <class Exchange>
Seconds time_repeats(Clock& clock, Exchange exchange) {
  exchange();
  const Seconds start = clock.now();
  for (int i = 0; i < kRepeats; ++i) exchange();
  return (clock.now() - start) / kRepeats;
}

void require_all(std::span<const float> values, float expected, const Node& node,
                 const char* what) {
  const auto wrong = std::ranges::find_if(values, [&](float x) { return x != expected; });
  if (wrong == values.end()) return;
  throw Error(fmt::format("{} gave {} where {} was due, on {}; do not train on this set-up", what,
                          *wrong, expected, node.transport().describe(node.rank())));
}

/// How the weights move in a few steps.
std::vector<float> movement(Device& device, const std::string& data, const std::string& model) {
  constexpr std::size_t kBatch = 19;
  constexpr std::size_t kSteps = 5;
  Dataset rows = load_splits({data}, {}, {}).train;
  const Problem problem =
      pose_problem(Goal::automatic, Profile::of(rows, Goal::automatic), data, {}, "");
  DataLoader loader(device, std::move(rows), problem, kBatch);
  Network network(device, design(model, problem, true), kBatch);
  const std::size_t size = network.model().size();
  Shard shard(device, size, {{.name = "nesterov"}, {.lr = 0.05}});
  std::vector<float> start(shard.image_size());
  network.model().initialise(1, start);
  shard.load(start, {});

  const DeviceArray<float> gradient(device, size);
  for (std::size_t step = 0; step < kSteps; ++step) {
    const Batch batch = loader.shuffled(1, {step * kBatch, (step + 1) * kBatch});
    network.differentiate(shard.weights(), batch, step, gradient.span());
    shard.apply(gradient.span(), device.squared_norm(gradient.span()), kBatch);
  }
  std::vector<float> moved(size);
  device.download(shard.weights(), std::span(moved));
  std::ranges::transform(moved, start, moved.begin(), std::minus());
  return moved;
}

}  // namespace

Seconds time_allreduce(Node& node, DeviceContext& device_context, std::span<float> window,
                       Seconds patience) {
  Seconds seconds = 0;
  const Mirror<float> values(*device_context.device, window.first(kProbeFloats));
  const auto sum = [&] {
    device_context.group->start_sum(values, {0, kProbeFloats});
    device_context.group->finish();
    device_context.device->squared_norm(values.on_device().first(1));  // Waits for the device.
  };
  const auto probe = [&] {
    seconds = time_repeats(node.clock(), sum);
    std::ranges::fill(values.host(), static_cast<float>(node.rank() + 1));
    values.upload();
    sum();
    values.download();
    const auto ranks = static_cast<float>(node.size());
    // Up to 5,792 ranks, every partial sum is a whole number that a float holds.
    if (ranks * ranks < 0x1p25F)
      require_all(values.host(), ranks * (ranks + 1) / 2, node, "an allreduce");
    device_context.group->close();
  };
  try {
    node.run({probe}, patience, "in an allreduce");
  } catch (const Error&) {
    device_context.group.reset();  // Until NCCL has ended, freeing `values` may block.
    throw;
  }
  return seconds;
}

Seconds time_push_and_pull(Node& node, Rendezvous& rendezvous, std::span<float> window,
                           Seconds patience) {
  const Sharding sharding(kProbeFloats, {0});
  std::optional<Server> server;
  if (node.rank() == 0) {
    const Groups groups = Groups::alone(node.size());
    server.emplace(
        node, Server::Options{0, {0}, {}, groups},
        std::make_unique<DenseStore>(
            node, DenseStore::Options{0, sharding, {{.name = "sgd"}, {.lr = 1}}, groups}));
  }
  Client client(node, {node.rank(), sharding, patience});
  const std::span<float> weights = window.first(kProbeFloats);
  const std::span<float> gradient = window.last(kProbeFloats);
  std::ranges::fill(gradient, -1.0F);
  Seconds seconds = 0;
  node.run({[&] {
    seconds = time_repeats(node.clock(), [&] {
      client.wait(client.push(gradient, {1, 1}, weights));
    });
  }});
  rendezvous.gather({}, "pushing to rank 0");
  rendezvous.broadcast({});
  node.run({[&] {
    client.wait(client.peek(weights));
    require_all(weights, static_cast<float>((kRepeats + 1) * node.size()), node, "a pull");
  }});
  rendezvous.gather({}, "pulling from rank 0");
  return seconds;
}

void check_lone_nccl(Node& node, DeviceContext& device_context, std::span<float> window,
                     Seconds patience) {
  const auto join = [&] {
    const GpuBackend& backend = gpu_backend();
    device_context.group = backend.join(
        *device_context.device, {backend.new_group_id(), 0, 1, patience, node.stop_token()});
  };
  node.run({join}, patience, "starting NCCL");
  time_allreduce(node, device_context, window, patience);
}

double disagreement_with_cpu(Device& device) {
  const std::unique_ptr<Device> cpu = make_cpu_device(1);
  double worst = 0;
  for (const auto& [data, model] :
       {std::pair("synthetic:images,rows=100,side=11",
                  "pad:1,conv:5:3:2:1,tanh,maxpool:2,dropout:0.1,dense:23,relu"),
        std::pair("synthetic:sparse,rows=100", "logistic")}) {
    const std::vector<float> want = movement(*cpu, data, model);
    const std::vector<float> got = movement(device, data, model);
    double apart = 0;
    double moved = 0;
    for (std::size_t i = 0; i < want.size(); ++i) {
      apart += std::pow(got[i] - want[i], 2);
      moved += std::pow(want[i], 2);
    }
    if (!std::isfinite(apart)) return std::numeric_limits<double>::infinity();
    worst = std::max(worst, std::sqrt(apart / moved));
  }
  return worst;
}

}  // namespace drover
