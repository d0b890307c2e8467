#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace drover {

/// One value of a table. Its text lasts until the next row is read.
struct Cell {
  enum class Is : std::uint8_t { number, missing, text };
  Is is = Is::missing;
  double number = 0;
  std::string_view text;  ///< As it was written, without quotes or spaces around it.
};

/// Whether it is empty, or a word such as NA, ? or #DIV/0!.
bool is_word_for_missing(std::string_view text);
/// Likewise. Most texts start as none of those does.
inline bool means_missing(std::string_view text) {
  static constexpr std::array<bool, 256> kStarts = [] {
    std::array<bool, 256> starts{};
    for (const unsigned char c : std::string_view("?_- .nNiI<\\#\xe2")) starts[c] = true;
    return starts;
  }();
  return text.empty() ||
         (kStarts[static_cast<unsigned char>(text[0])] && is_word_for_missing(text));
}

/// As spreadsheets show one: perhaps with thousands marked, a currency, or a percent sign.
std::optional<double> parse_shown_number(std::string_view text, char decimal_mark);

/// With D before its exponent, as in 3.4D-01. It needs a point or a sign there, for 12d4 is an id.
std::optional<double> parse_fortran_number(std::string_view text);

/// The mark under which alone `text` is a number, if there is one.
std::optional<char> decimal_mark_of(std::string_view text);

/// Whether it is another number under each mark, as 1,250 is.
bool is_ambiguous_number(std::string_view text);

/// UTF-8 as it is; anything else is taken for Windows-1252, in which Excel saves.
std::string as_utf8(std::string_view text);

/// In lower case, with underscores for spaces and dashes.
std::string plain_name(std::string_view name);

/// Whether it is label, target or class. A column named y may well be an input, beside x and z.
bool names_a_label(std::string_view name);

}  // namespace drover
