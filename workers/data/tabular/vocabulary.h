#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drover {

/// Distinct words, numbered as they are added. Every cell of text is looked up, so it takes a view,
/// and neither divides nor follows links, as the standard containers would.
class Vocabulary {
 public:
  Vocabulary() = default;
  explicit Vocabulary(const std::vector<std::string>& words) {
    for (const std::string& word : words) add(word);
  }

  std::size_t size() const { return words_.size(); }
  const std::vector<std::string>& words() const { return words_; }

  std::optional<std::size_t> find(std::string_view word) const {
    const std::uint32_t entry = slots_.empty() ? 0 : slots_[slot_of(word)];
    return entry == 0 ? std::nullopt : std::optional<std::size_t>(entry - 1);
  }

  /// Returns its number.
  std::size_t add(std::string_view word) {
    if (const std::optional<std::size_t> known = find(word)) return *known;
    words_.emplace_back(word);
    std::size_t placed = size() - 1;
    if (slots_.size() < 4 * size()) {
      slots_.assign(std::bit_ceil(8 * size()), 0);
      placed = 0;
    }
    for (; placed < size(); ++placed) slots_[slot_of(words_[placed])] = placed + 1;
    return size() - 1;
  }

 private:
  /// The word's own, or the empty one where it belongs.
  std::size_t slot_of(std::string_view word) const {
    std::uint64_t slot = 0;
    for (const char c : word) slot = (slot + static_cast<unsigned char>(c)) * 0x9e37'79b9'7f4a'7c15;
    slot >>= 32U;
    while (slot &= slots_.size() - 1, slots_[slot] != 0 && words_[slots_[slot] - 1] != word) ++slot;
    return slot;
  }

  std::vector<std::string> words_;
  std::vector<std::uint32_t> slots_;  // A word's number plus one, or 0.
};

}  // namespace drover
