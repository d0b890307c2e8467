#pragma once

#include <utility>
#include <vector>

#include "drover/workers/select/draw.h"
#include "drover/workers/select/selector.h"

namespace drover {

/// Gives every available client the same chance.
class RandomSelector final : public Selector {
 public:
  using Selector::Selector;

 private:
  std::vector<ClientId> choose(std::vector<ClientId> available, std::size_t count,
                               Random& random) override {
    return draw_uniformly(std::move(available), count, random);
  }
};

/// Takes everyone who is available, however few were asked for.
class AllSelector final : public Selector {
 public:
  using Selector::Selector;

 private:
  std::vector<ClientId> choose(std::vector<ClientId> available, std::size_t /*count*/,
                               Random& /*random*/) override {
    return available;
  }
};

}  // namespace drover
