#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drover/workers/data/input_file.h"

namespace drover {

/// Cuts a record into `cells`, which point into it or into `scratch`. With a space as the
/// separator, any run of blanks is one. Returns false if a quote is left open.
bool split_record(std::string_view record, char separator, std::vector<std::string_view>& cells,
                  std::string& scratch);

/// The records of a text file: its lines, joined where a quoted cell holds a line's end.
class Records {
 public:
  /// Past this, a quote is taken to be a mistake.
  static constexpr std::size_t kMostLines = 1000;

  Records(const std::string& path, char separator)
      : path_(path), lines_(path), separator_(separator) {}

  /// Valid until the next call.
  std::optional<std::string_view> next();
  /// Where that record began.
  std::size_t line_number() const { return line_number_; }

 private:
  std::string path_;
  LineReader lines_;
  char separator_;
  std::size_t line_number_ = 0;
  std::string joined_, scratch_;
  std::vector<std::string_view> cells_;
};

}  // namespace drover
