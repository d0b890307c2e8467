#include "drover/workers/data/foreign_formats.h"

#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "drover/core/text.h"

namespace drover {
namespace {

using namespace std::string_view_literals;
using Signature = std::pair<std::string_view, std::string_view>;

constexpr auto kSignatures = std::to_array<Signature>({
    {"BZh", "this is a bzip2 file; unpack it with bunzip2"},
    {"\xfd\x37zXZ", "this is an xz file; unpack it with unxz"},
    {"\x28\xb5\x2f\xfd", "this is a zstd file; unpack it with unzstd"},
    {"PK\x03\x04", "this is a zip archive or a spreadsheet; unpack or export the data"},
    {"\xd0\xcf\x11\xe0", "this is an Excel or Office file; export the data as CSV"},
    {"\x1f\x8b", "this file was compressed twice; unpack it once with gunzip"},
    {"\x89HDF", "this is an HDF5 file, where text was expected"},
    {"\x93NUMPY", "this is a NumPy file, where text was expected"},
    {"CDF\x01", "this is a netCDF-3 file; convert it to netCDF-4, with nccopy -k nc4"},
    {"CDF\x02", "this is a netCDF-3 file; convert it to netCDF-4, with nccopy -k nc4"},
    {"CDF\x05", "this is a CDF-5 file; convert it to netCDF-4, with nccopy -k nc4"},
    {"MATLAB 5.0", "this is a MATLAB file from before -v7.3; save it as HDF5 or CSV"},
    {"PAR1\x15", "this is a Parquet file, where text was expected"},
    {"ARROW1\0"sv, "this is an Arrow or Feather file; export it as CSV"},
    {"SQLite format 3", "this is an SQLite database; export a table as CSV"},
    {"%%MatrixMarket", "this is a Matrix Market file; convert it to LIBSVM"},
    {"%PDF-", "this is a PDF; export the data as CSV"},
    {"\x89PNG",
     "this is a PNG picture; name a folder of pictures, with a folder in it for each class"},
    {"\xff\xd8\xff",
     "this is a JPEG picture; name a folder of pictures, with a folder in it for each class"},
    {"GIF89a", "this is a GIF picture; put the pictures in one .npy or HDF5 array"},
    {"II*\0"sv, "this is a TIFF picture; put the pictures in one .npy or HDF5 array"},
    {"MM\0*"sv, "this is a TIFF picture; put the pictures in one .npy or HDF5 array"},
    {"P5\n",
     "this is a PGM picture; name a folder of pictures, with a folder in it for each class"},
    {"P6\n",
     "this is a PPM picture; name a folder of pictures, with a folder in it for each class"},
    {"\x80\x04\x95", "this is a Python pickle; save the data with numpy.save, or as CSV"},
    {"\x80\x05\x95", "this is a Python pickle; save the data with numpy.save, or as CSV"},
});

std::vector<std::string> words_of(std::string_view line) {
  std::string spaced(line);
  std::ranges::replace(spaced, '\t', ' ');
  boost::replace_all(spaced, ", ", ",");  // So that a list of labels is one word.
  std::vector<std::string> words = split(spaced, ' ');
  std::erase(words, "");
  return words;
}

/// How many numbers a word joins with that mark, or 0 if it has anything else.
std::size_t numbers_joined(std::string_view word, char mark) {
  const std::vector<std::string> parts = split(word, mark);
  const auto is_number = [](const std::string& part) { return parse_real(part).has_value(); };
  return std::ranges::all_of(parts, is_number) ? parts.size() : 0;
}

}  // namespace

std::optional<std::string_view> signed_format(std::string_view start) {
  for (const auto& [signature, advice] : kSignatures) {
    if (start.starts_with(signature)) return advice;
  }
  return std::nullopt;
}

std::optional<std::string_view> binary_format(std::string_view start) {
  if (const auto advice = signed_format(start)) return advice;
  if (start.substr(0, 1024).find('\0') == std::string_view::npos) return std::nullopt;
  return "this is binary data, or UTF-16 without a byte-order mark; save it as UTF-8 text"sv;
}

std::optional<std::string_view> sparse_format(std::string_view line) {
  constexpr std::size_t kEnough = 1024;
  line = trim(line.substr(0, line.size() > kEnough ? line.find_last_of(" \t", kEnough) : kEnough));
  if (const std::size_t key = line.find_first_not_of("[{ ");
      key < line.size() && line[key] == '"' && line.find('{') < key)
    return "this is JSON, which is not read; export it as CSV";

  if (const std::size_t bar = line.find('|'); bar != std::string_view::npos) {
    const std::string_view before = trim(line.substr(0, bar));
    const std::string_view label = before.substr(0, before.find_first_of(" :"));
    if (before.find_first_of(",;\t\"") != std::string_view::npos ||
        !(label.empty() || label.starts_with('\'') || parse_real(label)))
      return std::nullopt;
    return "this is Vowpal Wabbit's format, or a table separated by |; add --format vw, or else "
           "save it as CSV";
  }

  const std::vector<std::string> words = words_of(line.substr(0, line.find('#')));
  const std::size_t labels = words.size() > 1 ? numbers_joined(words[0], ',') : 0;
  const auto all_join = [&](std::size_t count) {
    return labels > 0 && std::all_of(words.begin() + 1, words.end(), [&](const std::string& word) {
             return numbers_joined(word, ':') == count || word.starts_with("qid:");
           });
  };
  if (all_join(3)) return "this is libffm's format; add --format libffm";
  if (!all_join(2)) return std::nullopt;
  return labels > 1 ? "this is LIBSVM with several labels in a row, or a decimal comma; give each "
                      "row one label"
                    : kPlainLibsvm;
}

}  // namespace drover
