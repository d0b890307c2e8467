#pragma once

#include <cstddef>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace drover {

/// A selector's memory as named columns, for a checkpoint. A single number is a column of one.
using SelectorState = std::map<std::string, std::vector<double>>;

/// What a saved column must look like. No value may be negative or NaN.
struct ColumnRule {
  std::optional<std::size_t> size = 1;  ///< Empty for any.
  double most = std::numeric_limits<double>::max();
  bool whole = false;
};

/// Throws an InputError if the column is missing or breaks the rule.
std::span<const double> read_column(const SelectorState& state, const std::string& name,
                                    const ColumnRule& rule = {});

}  // namespace drover
