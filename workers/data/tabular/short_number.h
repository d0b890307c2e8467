#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace drover {

namespace detail {

struct Digits {
  std::uint64_t value;
  int count;
};

/// Those at the start of eight bytes, without a branch on how many they are.
inline Digits leading_digits(const char* text) {
  constexpr std::uint64_t kEach = 0x0101'0101'0101'0101;
  std::uint64_t word = 0;
  std::memcpy(&word, text, sizeof word);
  word ^= '0' * kEach;
  const int count = std::countr_zero(((word + 0x76 * kEach) | word) & 0x80 * kEach) / 8;
  word = count == 0 ? 0 : word << (64 - 8 * count);
  word = (word * 10 + (word >> 8U)) & 0x00ff'00ff'00ff'00ff;
  word = (word * 100 + (word >> 16U)) & 0x0000'ffff'0000'ffff;
  return {(word * 10'000 + (word >> 32U)) & 0xffff'ffff, count};
}

}  // namespace detail

/// Reads a number such as -12.345, with up to seven digits on each side of the mark, as most cells
/// hold; for those it is faster than a general parser, and as exact. Returns where it ends, or
/// null. The caller must check what follows.
inline const char* read_short_number(const char* next, const char* end, char mark, double& number) {
  constexpr std::array<std::uint64_t, 8> kTens{1,      10,      100,       1000,
                                               10'000, 100'000, 1'000'000, 10'000'000};
  constexpr std::ptrdiff_t kMostRead = 17;
  if (std::endian::native != std::endian::little || end - next < kMostRead) return nullptr;
  const std::uint64_t negative = *next == '-' ? 1 : 0;
  next += negative;
  const detail::Digits whole = detail::leading_digits(next);
  if (whole.count == 0 || whole.count == 8) return nullptr;
  next += whole.count;
  number = static_cast<double>(static_cast<std::int64_t>(whole.value));
  if (*next == mark) {
    const detail::Digits part = detail::leading_digits(++next);
    if (part.count == 8) return nullptr;
    next += part.count;
    const std::uint64_t unit = kTens[part.count];
    number = static_cast<double>(static_cast<std::int64_t>(whole.value * unit + part.value)) /
             static_cast<double>(static_cast<std::int64_t>(unit));
  }
  number = std::bit_cast<double>(std::bit_cast<std::uint64_t>(number) | negative << 63U);
  return next;
}

}  // namespace drover
