#include "drover/workers/data/readers/formats.h"

#include <algorithm>
#include <array>
#include <regex>
#include <sstream>

#include "drover/core/error.h"
#include "drover/workers/data/arrays/array_file.h"
#include "drover/workers/data/foreign_formats.h"
#include "drover/workers/data/input_file.h"
#include "drover/workers/data/readers/idx.h"

namespace drover {
namespace {

/// Whether it starts as 12: or qid: does.
bool is_pair(const std::string& word) {
  const std::size_t colon = word.find(':');
  return colon != std::string::npos && colon > 0 &&
         (word.starts_with("qid:") || word.find_first_not_of("+-0123456789") == colon);
}

/// Vowpal Wabbit's needs a namespace or a value, for 1 | 2 | 3 may as well be a table.
std::optional<Format> format_with_fields(std::string_view line) {
  static const std::regex libffm(R"(^\s*([-+.\d]+\s+)?\d+:\d+:[-+.\de]+(\s+\d+:\d+:|\s*$))");
  static const std::regex vw(
      R"(^([-+.\de]+ [^|,;\t]*|'[^|,;\t]*)?\|([a-zA-Z_][^\s|]* +[^\s|]|[^|]* [a-zA-Z_][^\s|]*:))");
  constexpr std::size_t kEnough = 256;
  const std::string start(line.substr(0, kEnough));
  if (std::regex_search(start, libffm) && std::ranges::count(start, ':') > 2) return Format::libffm;
  return std::regex_search(start, vw) ? std::optional(Format::vw) : std::nullopt;
}

/// By the first line that is more than a label. A mistake there should be told in its format's
/// terms.
Format format_of_text(const std::string& path) {
  constexpr std::size_t kMostLines = 10'000;
  constexpr std::size_t kEnough = 4096;
  LineReader lines(path);
  for (std::optional<std::string_view> line;
       (line = lines.next()) && lines.line_number() < kMostLines;) {
    if (const std::optional<Format> format = format_with_fields(*line)) return *format;
    std::istringstream words(std::string(line->substr(0, std::min(kEnough, line->find('#')))));
    std::string first;
    std::string second;
    words >> first >> second;
    const bool separated = first.find_first_of(",;\"") != std::string::npos;
    if (first.empty() || (second.empty() && !separated && !is_pair(first))) continue;
    const bool date =
        std::ranges::count(first, '-') + std::ranges::count(first, '/') == 2;  // And then a time.
    const bool paired =
        is_pair(second) || (parse_real(first) && second.find(':') != std::string::npos);
    const bool pair_first = is_pair(first) && !separated && (second.empty() || is_pair(second));
    return (paired && !date && !separated) || pair_first ? Format::libsvm : Format::csv;
  }
  return Format::libsvm;
}

}  // namespace

const Registry<Format>& formats() {
  static const Registry<Format> registry("format", {{"csv", Format::csv},
                                                    {"tsv", Format::tsv},
                                                    {"libsvm", Format::libsvm},
                                                    {"weighted-libsvm", Format::weighted_libsvm},
                                                    {"libffm", Format::libffm},
                                                    {"vw", Format::vw},
                                                    {"idx", Format::idx},
                                                    {"npy", Format::npy},
                                                    {"hdf5", Format::hdf5},
                                                    {"parquet", Format::parquet}});
  return registry;
}

Format format_of(const std::string& name) {
  const std::string path = file_of(name);
  // HDF5's signature may follow a block of the user's, which MATLAB makes 512 bytes long.
  std::array<char, 4096 + 8> bytes{};
  InputFile(path).read(std::as_writable_bytes(std::span(bytes)));
  const std::string_view start(bytes.data(), bytes.size());
  if (start.starts_with("\x93NUMPY") || start.starts_with("PK\3\4")) return Format::npy;
  if (start.starts_with("PAR1\x15") && path == name) return Format::parquet;
  for (const std::size_t offset : {0, 512, 1024, 2048, 4096}) {
    if (start.substr(offset).starts_with("\x89HDF\r\n")) return Format::hdf5;
  }
  if (path != name) {
    if (const auto advice = signed_format(start)) throw InputError(path, *advice);
    return Format::hdf5;
  }
  return is_idx_file(name) ? Format::idx : format_of_text(name);
}

}  // namespace drover
