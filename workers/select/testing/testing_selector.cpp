#include "drover/workers/select/testing/testing_selector.h"

#include <fmt/format.h>

#include <utility>

#include "drover/core/text.h"
#include "drover/workers/select/bounds.h"
#include "drover/workers/select/draw.h"
#include "drover/workers/select/testing/shortlist.h"

namespace drover {
namespace {

constexpr double kMostSamples = 0x1p32;  // No table that fits in memory can then overflow a sum.

void check_profile(ClientId client, const ClientProfile& profile, std::size_t categories) {
  try {
    if (profile.samples.size() != categories) {
      throw InputError(fmt::format("the number of categories is {}, and for the others {}",
                                   profile.samples.size(), categories));
    }
    for (const std::int64_t count : profile.samples) {
      require_within("a sample count", static_cast<double>(count), 0, kMostSamples);
    }
    require_positive("the time per sample", profile.ms_per_sample);
    require_positive("the bandwidth", profile.bandwidth);
  } catch (const InputError& error) {
    throw InputError(fmt::format("client {}: {}", client, error.what()));
  }
}

std::string category_name(const CategoryRequest& request, std::size_t category) {
  return "category " + (category < request.names.size() ? quote(request.names[category])
                                                        : std::to_string(category));
}

std::string budget_name(std::size_t budget) {
  return "the budget of " + counted(static_cast<std::int64_t>(budget), "client");
}

}  // namespace

void TestingSelector::update(std::span<const ClientId> clients,
                             std::vector<ClientProfile> profiles) {
  if (clients.size() != profiles.size()) {
    throw InputError(fmt::format("got {} for {}; give one for each",
                                 counted(std::ssize(profiles), "profile"),
                                 counted(std::ssize(clients), "client")));
  }
  for (std::size_t i = 0; i < clients.size(); ++i) {
    const ClientProfile& first = profiles_.empty() ? profiles.front() : profiles_.begin()->second;
    check_profile(clients[i], profiles[i], first.samples.size());
  }
  for (std::size_t i = 0; i < clients.size(); ++i) profiles_[clients[i]] = std::move(profiles[i]);
}

DeviationChoice TestingSelector::by_deviation(const DeviationRequest& request,
                                              std::uint64_t seed) const {
  const SampleSize size = sample_size(request, profiles_.size());
  std::vector<ClientId> everyone;
  everyone.reserve(profiles_.size());
  for (const auto& entry : profiles_) everyone.push_back(entry.first);
  Random random(stream_key(seed, Purpose::selection));  // Round 0, which training never uses.
  return {size, draw_uniformly(std::move(everyone), size.invited, random)};
}

HeuristicPlan TestingSelector::by_category(const CategoryRequest& request) const {
  const SampleCounts held = check(request);
  const std::size_t budget = request.budget.value_or(profiles_.size());
  const auto list = make_shortlist(holders(request), held, request.samples, budget);
  if (!list) {
    throw InputError(fmt::format(
        "the heuristic cannot meet the request within {}; raise it, or try the exact mode",
        budget_name(budget)));
  }
  HeuristicPlan plan{fastest_plan(list->holders, request.samples), {}, list->picks};
  for (const Holder& holder : list->holders) plan.shortlist.push_back(holder.client);
  return plan;
}

TestPlan TestingSelector::by_category_exact(const CategoryRequest& request,
                                            const ExactLimits& limits) const {
  check(request);
  const std::size_t budget = request.budget.value_or(profiles_.size());
  std::optional<TestPlan> plan = exact_plan(holders(request), request.samples, budget, limits);
  if (!plan) {
    throw InputError(fmt::format("the request cannot be met within {}; raise it, or ask for less",
                                 budget_name(budget)));
  }
  return *std::move(plan);
}

SampleCounts TestingSelector::check(const CategoryRequest& request) const {
  if (profiles_.empty()) throw InputError("there are no clients to choose from");
  require_at_least("the model's size", request.model_size, 0);
  SampleCounts held(profiles_.begin()->second.samples.size());
  if (request.samples.size() != held.size()) {
    throw InputError(
        fmt::format("the number of categories is {} in the request, and {} for clients",
                    request.samples.size(), held.size()));
  }
  for (const auto& entry : profiles_) {
    for (std::size_t j = 0; j < held.size(); ++j) held[j] += entry.second.samples[j];
  }
  for (std::size_t j = 0; j < held.size(); ++j) {
    const std::int64_t wanted = request.samples[j];
    require_at_least("the request for " + category_name(request, j), static_cast<double>(wanted),
                     0);
    if (wanted > held[j]) {
      throw InputError(fmt::format("{} is short: the request is for {}, and all clients hold {}",
                                   category_name(request, j), counted(wanted, "sample"),
                                   format_count(held[j])));
    }
  }
  return held;
}

std::vector<Holder> TestingSelector::holders(const CategoryRequest& request) const {
  std::vector<Holder> all;
  all.reserve(profiles_.size());
  for (const auto& [client, profile] : profiles_) {
    all.push_back({.client = client,
                   .samples = profile.samples,
                   .total = total_of(profile.samples),
                   .per_sample = profile.ms_per_sample / 1000,
                   .transfer = request.model_size / profile.bandwidth});
  }
  return all;
}

}  // namespace drover
