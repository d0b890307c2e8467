#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "drover/core/registry.h"
#include "drover/workers/select/oort_options.h"
#include "drover/workers/select/selector.h"

namespace drover {

struct SelectorOptions {
  std::string name = "oort";
  std::uint64_t seed = 0;
  OortOptions oort;
};

using SelectorFactory = std::unique_ptr<Selector> (*)(std::span<const ClientPrior> clients,
                                                      const SelectorOptions& options);

const Registry<SelectorFactory>& selectors();

inline std::unique_ptr<Selector> make_selector(std::span<const ClientPrior> clients,
                                               const SelectorOptions& options) {
  return selectors().at(options.name)(clients, options);
}

}  // namespace drover
