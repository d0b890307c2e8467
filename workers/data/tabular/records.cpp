#include "drover/workers/data/tabular/records.h"

#include <algorithm>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {

bool split_record(std::string_view record, char separator, std::vector<std::string_view>& cells,
                  std::string& scratch) {
  cells.clear();
  scratch.clear();
  scratch.reserve(record.size());  // So that it never moves.
  const auto is_blank = [&](char c) {
    return c == ' ' || c == '\r' || (c == '\t' && separator != '\t');
  };
  const auto ends_cell = [&](char c) { return separator == ' ' ? is_blank(c) : c == separator; };
  while (!record.empty() && is_blank(record.back())) record.remove_suffix(1);

  for (const char *next = record.begin(), *end = record.end();; ++next) {
    next = std::find_if_not(next, end, is_blank);
    const char* first = next;
    if (next == end || *next != '"') {
      const char* last = next = std::find_if(next, end, ends_cell);
      while (last > first && is_blank(last[-1])) --last;
      cells.emplace_back(first, last);
    } else {
      const std::size_t start = scratch.size();
      for (++next; next == end || *next != '"' || (++next < end && *next == '"'); ++next) {
        if (next == end) return false;
        if (*next != '\r') scratch += *next;
      }
      for (; next < end && !ends_cell(*next); ++next) scratch += *next;
      cells.push_back(trim(std::string_view(scratch).substr(start)));
    }
    if (next == end) return true;
  }
}

std::optional<std::string_view> Records::next() {
  std::optional<std::string_view> line = lines_.next();
  line_number_ = lines_.line_number();
  if (!line || line->find('"') == std::string_view::npos ||
      split_record(*line, separator_, cells_, scratch_))
    return line;

  for (joined_ = *line; (line = lines_.next());) {
    if (lines_.line_number() - line_number_ > kMostLines ||
        joined_.size() > LineReader::kLongestLine)
      break;
    (joined_ += '\n') += *line;
    if (line->find('"') != std::string_view::npos &&
        split_record(joined_, separator_, cells_, scratch_))
      return joined_;
  }
  throw InputError(path_, line_number_,
                   "a quote is not closed; close it, or write it twice within a quoted cell");
}

}  // namespace drover
