#pragma once

#include <string>
#include <string_view>

#include "drover/core/text.h"

namespace drover {

/// A user's text as a cell of CSV, such that a spreadsheet does not take it for a formula.
inline std::string csv_cell(std::string_view text) {
  const bool formula = text.find_first_of("=+-@ \t\r") == 0 && !parse_real(text);
  std::string cell = formula ? "'" : "";
  for (const char c : printable(text)) cell.append(c == '"' ? 2 : 1, c);
  if (cell.find_first_of(",;\"") == std::string::npos) return cell;
  return std::string(1, '"').append(cell).append(1, '"');
}

}  // namespace drover
