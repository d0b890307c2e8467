// What the cores can do, and what a shard does with it. Prints one line of JSON.
#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "drover/core/cpu/cpu_device.h"
#include "drover/core/random.h"
#include "drover/ps/server/shard.h"
#include "drover/ps/server/table_store.h"

#include "simulation/memory_transport.h"

namespace drover {
namespace {

constexpr std::size_t kDenseFloats = 25'000'000;  // Far larger than any cache.

/// The median of some calls, after one to warm up.
double seconds_of(const std::function<void()>& call) {
  SystemClock clock;
  std::vector<double> times(7);
  call();
  for (double& time : times) {
    const Seconds start = clock.now();
    call();
    time = clock.now() - start;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

DeviceArray<float> filled(Device& device, std::size_t size) {
  DeviceArray<float> array(device, size);
  std::fill_n(array.span().address(), size, 0.5F);
  return array;
}

double gemm_flops(Device& device) {
  constexpr std::size_t kSide = 1152;
  const DeviceArray<float> a = filled(device, kSide * kSide);
  const DeviceArray<float> c = filled(device, kSide * kSide);
  const Matrix square{a.span(), kSide, kSide};
  return 2.0 * kSide * kSide * kSide /
         seconds_of([&] { device.multiply(square, square, {}, c.span()); });
}

/// Of y += x, which reads twice and writes once.
double memory_bytes_per_second(Device& device) {
  const DeviceArray<float> x = filled(device, 2 * kDenseFloats);
  const DeviceArray<float> y = filled(device, 2 * kDenseFloats);
  const auto add = [from = x.span().address(), to = y.span().address()](std::size_t i) {
    to[i] += from[i];
  };
  return 3.0 * sizeof(float) * 2 * kDenseFloats /
         seconds_of([&] { device.for_each(2 * kDenseFloats, add); });
}

/// It reads the gradient, and reads and writes the weights and both moments.
double adam_bytes_per_second(Device& device) {
  Shard shard(device, kDenseFloats, {.schedule = {.lr = 1e-3}});
  const DeviceArray<float> gradient = filled(device, kDenseFloats);
  return 7.0 * sizeof(float) * kDenseFloats /
         seconds_of([&] { shard.apply(gradient.span(), 1, 1); });
}

/// Keys read and keys updated a second, drawn evenly from an Adagrad table of 16 million.
std::pair<double, double> keys_per_second() {
  constexpr std::size_t kKeys = 1 << 24;
  constexpr std::size_t kBatch = 1 << 12;
  constexpr std::size_t kBatches = 256;
  SystemClock clock;
  MemoryNetwork network(clock, {});
  Node node(network.transport(0), clock, {});
  TableStore store(node, {0, 1, {{.name = "adagrad"}, {.lr = 0.1}}});

  const Payload push = node.transport().buffer(KeyedRows::bytes_for(kBatch, 1));
  const KeyedRows rows(push, 1);
  std::ranges::fill(rows.values, 0.5F);
  const auto update = [&] {
    const wire::Push commit{};
    store.combine(std::array{Store::Term{commit, push, 1}});
    store.apply(1, 1, 0);
  };
  for (Key next = 0; next < kKeys; update())
    std::ranges::generate(rows.keys, [&] { return next++; });

  Random random(1);
  const auto rate = [&](const std::function<void()>& serve) {
    return kBatch * kBatches / seconds_of([&] {
             for (std::size_t batch = 0; batch < kBatches; ++batch) {
               std::ranges::generate(rows.keys, [&] { return random.below(kKeys); });
               serve();
             }
           });
  };
  const Payload request(std::as_writable_bytes(rows.keys), {});
  return {rate([&] { store.read({.read = wire::Read::to_train}, request, 0); }), rate(update)};
}

}  // namespace
}  // namespace drover

/// With any argument, it measures only the matrix product.
int main(int argc, char** /*argv*/) {
  using namespace drover;
  const std::unique_ptr<Device> device = make_cpu_device(1);
  if (argc > 1) {
    fmt::print("{}\n", gemm_flops(*device));
    return 0;
  }
  const std::unique_ptr<Device> all = make_cpu_device(omp_get_num_procs());
  const auto [read, updated] = keys_per_second();
  fmt::print(R"({{"gemm": {}, "memory": {}, "adam": {}, "keys read": {}, "keys updated": {}, )"
             R"("memory on all": {}, "adam on all": {}}})"
             "\n",
             gemm_flops(*device), memory_bytes_per_second(*device), adam_bytes_per_second(*device),
             read, updated, memory_bytes_per_second(*all), adam_bytes_per_second(*all));
}
