#include "drover/workers/select/selectors.h"

#include "drover/workers/select/baselines.h"
#include "drover/workers/select/oort.h"

namespace drover {
namespace {

/// `Settings` are the members of SelectorOptions that the policy takes after its seed.
template <class Policy, auto... Settings>
std::unique_ptr<Selector> make(std::span<const ClientPrior> clients,
                               const SelectorOptions& options) {
  return std::make_unique<Policy>(clients, options.seed, options.*Settings...);
}

}  // namespace

const Registry<SelectorFactory>& selectors() {
  static const Registry<SelectorFactory> registry(
      "selector", {
                      {"all", &make<AllSelector>},
                      {"oort", &make<OortSelector, &SelectorOptions::oort>},
                      {"random", &make<RandomSelector>},
                  });
  return registry;
}

}  // namespace drover
