#pragma once

#include <string>
#include <string_view>

#include "drover/core/text.h"

namespace drover {

/// A user's text as a cell of CSV, quoted as in RFC 4180. What a spreadsheet would take for a
/// formula gets an apostrophe in front, and so does what already looks like that, so that two texts
/// never give one cell. For a terminal, make the text printable first.
inline std::string csv_cell(std::string_view text) {
  const std::size_t start = text.find_first_not_of('\'');
  const bool formula = start != std::string_view::npos &&
                       text.find_first_of("=+-@ \t\r\n") == start &&
                       !parse_real(text.substr(start));
  std::string cell = formula ? "'" : "";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  if (cell.find_first_of(",;\"\t\r\n") == std::string::npos) return cell;
  return std::string(1, '"').append(cell).append(1, '"');
}

}  // namespace drover
