#include "drover/workers/data/ids.h"

#include <algorithm>
#include <array>
#include <string>

#include "drover/core/text.h"
#include "drover/workers/data/tabular/cell.h"

namespace drover::ids {
namespace {

/// pandas saves 7 as 7.0 if its column has a gap.
std::string_view without_decimal_zero(std::string_view id) {
  const bool whole = id.ends_with(".0") && id.find_first_not_of("-0123456789") == id.size() - 2;
  return whole ? id.substr(0, id.size() - 2) : id;
}

std::uint64_t fnv1a(std::string_view bytes) {
  std::uint64_t hash = kEmptyHash;
  for (const unsigned char byte : bytes) hash = hash_more(hash, byte);
  return hash;
}

std::string_view unquoted(std::string_view text) {
  const bool quoted =
      text.size() > 1 && text.front() == text.back() && (text[0] == '\'' || text[0] == '"');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace

std::uint64_t key_of(std::size_t field, std::string_view id) {
  unsigned bits = 0;
  for (const unsigned char c : id) bits |= c;
  const std::uint64_t hash = bits < 0x80 ? fnv1a(without_decimal_zero(id)) : fnv1a(as_utf8(id));
  return first_key_of(field) | fold(hash);
}

void split_list(std::string_view cell, char separator, std::vector<std::string_view>& listed) {
  listed.clear();
  const bool bracketed = cell.starts_with('[') && cell.ends_with(']');
  if (bracketed) cell = cell.substr(1, cell.size() - 2), separator = ',';
  while (!cell.empty()) {
    const std::size_t end = std::min(cell.size(), cell.find(separator));
    const std::string_view id = trim(cell.substr(0, end));
    if (!id.empty()) listed.push_back(bracketed ? unquoted(id) : id);
    cell.remove_prefix(std::min(cell.size(), end + 1));
  }
  if (listed.empty()) listed.emplace_back();
}

bool are_suggested_by(std::string_view name) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"id", "uid", "user", "userid", "item", "itemid", "movie", "movieid", "product", "customer"});
  const std::string plain = plain_name(name);
  return plain.ends_with("_id") || name.ends_with("Id") || std::ranges::count(kNames, plain) > 0;
}

}  // namespace drover::ids
