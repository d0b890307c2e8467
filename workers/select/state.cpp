#include "drover/workers/select/state.h"

#include <fmt/format.h>

#include <cmath>
#include <string_view>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {

std::span<const double> read_column(const SelectorState& state, const std::string& name,
                                    const ColumnRule& rule) {
  const auto refusal = [&](std::string_view problem) {
    return InputError(fmt::format("the selector's saved {} {}", quote(name), problem));
  };
  const auto found = state.find(name);
  if (found == state.end()) throw refusal("is missing; resume with the selector that saved it");
  const std::vector<double>& values = found->second;
  if (rule.size && values.size() != *rule.size) {
    throw refusal(fmt::format("has {}, not {}; resume with the clients that it was saved with",
                              counted(std::ssize(values), "value"), *rule.size));
  }
  for (const double value : values) {
    if (value >= 0 && value <= rule.most && (!rule.whole || value == std::floor(value))) continue;
    throw refusal(fmt::format("cannot hold {}; the checkpoint is damaged", value));
  }
  return values;
}

}  // namespace drover
