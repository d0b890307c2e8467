#include "drover/workers/data/sample_weights.h"

#include <fmt/format.h>

#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/dataset.h"

namespace drover {

SampleWeights::SampleWeights(std::string name, std::vector<double> values, std::string data)
    : name_(std::move(name)), data_(std::move(data)), values_(std::move(values)) {
  const auto bad = std::ranges::find_if_not(values_, is_weight);
  if (bad == values_.end()) return;
  throw InputError(fmt::format("{}, row {}", name_, bad - values_.begin() + 1),
                   fmt::format("{} {}", *bad, kIsNoWeight));
}

float SampleWeights::of(std::size_t row) {
  if (row >= values_.size()) refuse_count("more");
  reached_ = row + 1;
  return static_cast<float>(values_[row]);
}

void SampleWeights::finish(const Share& share) const {
  const bool left = share.dealer != nullptr
                        ? values_.size() > reached_
                        : share.rows_of(values_.size()) > share.rows_of(reached_);
  if (left) refuse_count("fewer");
}

void SampleWeights::refuse_count(const char* comparison) const {
  throw InputError(
      name_, fmt::format("it has {}, but {} has {} rows; give one for each row",
                         counted(std::ssize(values_), "weight"), printable(data_), comparison));
}

}  // namespace drover
