// Times both of Oort's selectors on large synthetic pools, on one core:
//   cmake --build build --target selector_benchmark && build/selector_benchmark

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "drover/core/text.h"
#include "drover/workers/select/oort.h"
#include "drover/workers/select/testing/testing_selector.h"

namespace drover {
namespace {

template <class Work>
void time_and_print(const std::string& title, int runs, Work work) {
  std::vector<double> times;
  for (int run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const auto elapsed = std::chrono::steady_clock::now() - start;
    times.push_back(std::chrono::duration<double, std::milli>(elapsed).count());
  }
  std::ranges::sort(times);
  fmt::print("  {:<44} median {:6.1f} ms, worst {:6.1f} ms\n", title, times[runs / 2],
             times.back());
}

double heavy_tailed(Random& random, double median) {
  return median * std::exp(random.normal());
}

std::vector<ClientId> first_ids(std::size_t count) {
  std::vector<ClientId> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

void time_training(double explored) {
  const std::vector<ClientId> everyone = first_ids(1'000'000);
  Random random(1);
  std::vector<ClientPrior> priors(everyone.size());
  for (ClientPrior& prior : priors) prior = {heavy_tailed(random, 200), heavy_tailed(random, 10)};
  OortSelector selector(priors, 1, oort_defaults(priors.size(), Shards::skewed));
  const auto report = [&](ClientId client) {
    selector.observe({client, heavy_tailed(random, 200), priors[client].duration});
  };
  for (const ClientId client : everyone) {
    if (random.uniform() < explored) report(client);
  }
  time_and_print(fmt::format("{:.0f}% explored", 100 * explored), 11,
                 [&] { std::ranges::for_each(selector.select(everyone, 100), report); });
}

/// Each client holds about a quarter of the categories.
void time_testing(std::size_t categories) {
  const std::vector<ClientId> everyone = first_ids(100'000);
  Random random(2);
  std::vector<ClientProfile> profiles;
  SampleCounts held(categories);
  while (profiles.size() < everyone.size()) {
    SampleCounts samples(categories);
    for (std::size_t j = 0; j < categories; ++j) {
      if (random.below(4) == 0) held[j] += samples[j] = std::llround(heavy_tailed(random, 20));
    }
    profiles.push_back({samples, heavy_tailed(random, 50), heavy_tailed(random, 5000)});
  }
  TestingSelector selector;
  selector.update(everyone, profiles);
  for (const std::int64_t one_in : {1000, 100, 10, 2}) {
    CategoryRequest request{.samples = held, .model_size = 4000};
    for (std::int64_t& count : request.samples) count /= one_in;
    time_and_print(fmt::format("{} categories, 1 sample in {}", categories, format_count(one_in)),
                   3, [&] { selector.by_category(request); });
  }
}

}  // namespace
}  // namespace drover

int main() {
  fmt::print("Choosing 100 of 1,000,000 clients to train (target: 100 ms)\n");
  for (const double explored : {0.0, 0.5, 1.0}) drover::time_training(explored);
  fmt::print("The category heuristic on 100,000 clients (target: 1,000 ms)\n");
  for (const std::size_t categories : {10, 60}) drover::time_testing(categories);
}
