#pragma once

#include <cstdint>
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

/// The ids in a cell: a|b, or ['a', 'b'] as pandas saves a list. There is always one, if only "".
void split_list(std::string_view cell, char separator, std::vector<std::string_view>& listed);

/// Whether a column's name suggests that its numbers are ids.
bool are_suggested_by(std::string_view name);

}  // namespace drover::ids
