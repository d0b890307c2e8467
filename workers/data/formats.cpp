#include "drover/workers/data/formats.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "drover/workers/data/arrays/array_file.h"
#include "drover/workers/data/idx.h"
#include "drover/workers/data/input_file.h"

namespace drover {
namespace {

/// Whether it starts as 12: or qid: does.
bool is_pair(const std::string& word) {
  const std::size_t colon = word.find(':');
  return colon != std::string::npos && colon > 0 &&
         (word.starts_with("qid:") || word.find_first_not_of("+-0123456789") == colon);
}

/// By the first line that is more than a label. A mistake there should be told in its format's
/// terms.
Format format_of_text(const std::string& path) {
  constexpr std::size_t kMostLines = 10'000;
  constexpr std::size_t kEnough = 4096;
  LineReader lines(path);
  for (std::optional<std::string_view> line;
       (line = lines.next()) && lines.line_number() < kMostLines;) {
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
                                                    {"idx", Format::idx},
                                                    {"npy", Format::npy},
                                                    {"hdf5", Format::hdf5}});
  return registry;
}

Format format_of(const std::string& name) {
  if (file_of(name) != name) return Format::hdf5;
  std::array<char, 8> start{};
  InputFile(name).read(std::as_writable_bytes(std::span(start)));
  const std::string_view signature(start.data(), start.size());
  if (signature.starts_with("\x89HDF")) return Format::hdf5;
  if (signature.starts_with("\x93NUMPY")) return Format::npy;
  return is_idx_file(name) ? Format::idx : format_of_text(name);
}

}  // namespace drover
