#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drover/workers/select/testing/deviation.h"
#include "drover/workers/select/testing/exact.h"
#include "drover/workers/select/testing/makespan.h"

namespace drover {

struct ClientProfile {
  SampleCounts samples;  ///< Every client lists the same categories, each from 0 to 2^32.
  double ms_per_sample = 0;
  double bandwidth = 0;  ///< Per second, in the unit of the model's size.
};

struct CategoryRequest {
  SampleCounts samples;
  double model_size = 0;              ///< Each client that takes part downloads this first.
  std::optional<std::size_t> budget;  ///< The most clients that may take part.
  std::vector<std::string> names;     ///< Of the categories, for messages. Otherwise numbers serve.
};

struct DeviationChoice {
  SampleSize size;
  std::vector<ClientId> invited;  ///< In the order drawn, so any prefix is a uniform sample too.
};

struct HeuristicPlan : TestPlan {
  std::vector<ClientId> shortlist;  ///< The greedy picks in order, and then the padding.
  std::size_t picks = 0;
};

/// Oort's testing selector (Lai et al., OSDI 2021): chooses the clients that evaluate a model.
///
/// Ids are the caller's own, and need not be consecutive. Bad input, or a request that cannot be
/// met, throws an InputError that names the setting, the short category or the budget.
class TestingSelector {
 public:
  /// Inserts or overwrites each client's profile, or if any is bad, none.
  void update(std::span<const ClientId> clients, std::vector<ClientProfile> profiles);

  /// Invites enough clients, drawn uniformly, to represent them all.
  DeviationChoice by_deviation(const DeviationRequest& request, std::uint64_t seed) const;

  /// The fastest plan among clients shortlisted by their size. It suits any number of clients, but
  /// can be well off the optimum, and can miss a way to keep within a tight budget.
  HeuristicPlan by_category(const CategoryRequest& request) const;
  /// The fastest plan of all.
  TestPlan by_category_exact(const CategoryRequest& request, const ExactLimits& limits = {}) const;

 private:
  /// Returns each category's total over all clients.
  SampleCounts check(const CategoryRequest& request) const;
  std::vector<Holder> holders(const CategoryRequest& request) const;

  std::map<ClientId, ClientProfile> profiles_;
};

}  // namespace drover
