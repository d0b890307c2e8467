#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// Each column of ids or words is a *field*, numbered from 1. A key has its field in its upper bits,
// and a hash of the id below. Field 0 has the columns of numbers, by their places.
namespace drover::ids {

inline constexpr unsigned kHashBits = 48;
inline constexpr std::size_t kMostFields = 30'000;  ///< So that a key fits an int64.

inline std::size_t field_of(std::uint64_t key) {
  return key >> kHashBits;
}
inline std::uint64_t first_key_of(std::size_t field) {
  return std::uint64_t{field} << kHashBits;
}

/// Checkpoints hold these keys, and the Python package makes them too, so they must never change.
std::uint64_t key_of(std::size_t field, std::string_view id);

inline constexpr std::uint64_t kEmptyHash = 0xcbf2'9ce4'8422'2325;  // These are FNV-1a's.
inline std::uint64_t hash_more(std::uint64_t hash, unsigned char byte) {
  return (hash ^ byte) * 0x100'0000'01b3;
}
inline std::uint64_t fold(std::uint64_t hash) {
  return (hash ^ hash >> kHashBits) & (first_key_of(1) - 1);
}

/// A cell's key in field 0, in one pass; or nothing if it may be a list.
inline std::optional<std::uint64_t> key_of_cell(std::string_view cell, char separator) {
  std::uint64_t hash = kEmptyHash;
  unsigned bits = 0;
  bool list = cell.starts_with('[');
  for (const char c : cell) {
    hash = hash_more(hash, c);
    bits |= static_cast<unsigned char>(c);
    list |= c == separator;
  }
  if (list) return std::nullopt;
  return bits >= 0x80 || cell.ends_with(".0") ? key_of(0, cell) : fold(hash);
}

/// The ids in a cell: a|b, or ['a', 'b'] as pandas saves a list. There is always one, if only "".
void split_list(std::string_view cell, char separator, std::vector<std::string_view>& listed);

/// Whether a column's name suggests that its numbers are ids.
bool are_suggested_by(std::string_view name);

}  // namespace drover::ids
