#include "drover/workers/data/tabular/cell.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>
#include <vector>

#include "drover/core/text.h"
#include "drover/workers/data/transcoder.h"

namespace drover {
namespace {

/// Whether `mark` could be separating thousands, as in 1,250 or 12.500.000.
bool groups_thousands(std::string_view text, char mark) {
  const std::vector<std::string> groups = split(text, mark);
  const auto digits = [](const std::string& group) {
    return group.find_first_not_of("0123456789") == std::string::npos;
  };
  return groups.size() > 1 && std::ranges::all_of(groups, digits) && !groups[0].empty() &&
         groups[0].size() <= 3 && groups[0][0] != '0' &&
         std::all_of(groups.begin() + 1, groups.end(),
                     [](const std::string& group) { return group.size() == 3; });
}

char plain_letter(char c) {
  return c == ' ' || c == '-' ? '_' : c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

void replace_all(std::string& text, std::string_view part, std::string_view by) {
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += by.size())
    text.replace(at, part.size(), by);
}

}  // namespace

bool is_word_for_missing(std::string_view text) {
  static constexpr auto kWords = std::to_array<std::string_view>(
      {"",       "?",    "_",       "__",      ".",        "na",    "n/a",    "n.a.",
       "nan",    "null", "none",    "inf",     "infinity", "<na>",  "\\n",    "\u2013",
       "\u2014", "#n/a", "#div/0!", "#value!", "#num!",    "#ref!", "#name?", "#null!"});
  return std::ranges::any_of(kWords, [&](std::string_view word) {
    return word.size() == text.size() && std::ranges::equal(word, text, {}, {}, plain_letter);
  });
}

std::optional<double> parse_shown_number(std::string_view text, char decimal_mark) {
  constexpr std::size_t kLongest = 400;
  if (text.size() > kLongest || text.find_first_of("0123456789") == std::string_view::npos)
    return parse_real(text);
  const char other = decimal_mark == '.' ? ',' : '.';
  std::string plain = as_utf8(text);
  for (const char* space : {"\u00a0", "\u202f"}) replace_all(plain, space, " ");
  for (const char* currency : {"$", "\u20ac", "\u00a3", "\u00a5"}) replace_all(plain, currency, "");
  replace_all(plain, "\u2212", "-");

  std::string_view rest = trim(plain);
  double factor = 1;
  if (rest.starts_with('(') && rest.ends_with(')')) {  // As accountants write a loss.
    rest = rest.substr(1, rest.size() - 2);
    factor = -1;
  } else if (rest.starts_with('-') || rest.starts_with('+')) {
    factor = rest.front() == '-' ? -1 : 1;
    rest.remove_prefix(1);
  }
  const bool percent = rest.ends_with('%');
  std::string digits(trim(rest.substr(0, rest.size() - (percent ? 1 : 0))));
  if (digits.starts_with('-') || digits.starts_with('+')) return std::nullopt;

  for (const char mark : {other, ' ', '\''}) {
    const std::size_t whole = std::min(digits.size(), digits.find(decimal_mark));
    if (digits.find(mark, whole) == std::string::npos &&
        groups_thousands(std::string_view(digits).substr(0, whole), mark))
      std::erase(digits, mark);
  }
  if (digits.find(other) != std::string::npos) return std::nullopt;
  std::ranges::replace(digits, decimal_mark, '.');
  const std::optional<double> number = parse_real(digits);
  return number ? std::optional(factor * *number / (percent ? 100 : 1)) : std::nullopt;
}

std::optional<double> parse_fortran_number(std::string_view text) {
  const std::size_t letter = text.find_first_of("Dd");
  if (letter == std::string_view::npos || text.find_first_of(".+-", 1) == std::string_view::npos)
    return std::nullopt;
  std::string plain(text);
  plain[letter] = 'e';
  return parse_real(plain);
}

std::optional<char> decimal_mark_of(std::string_view text) {
  if (text.find_first_of(".,") == std::string_view::npos) return std::nullopt;
  const bool point = parse_shown_number(text, '.').has_value();
  if (point == parse_shown_number(text, ',').has_value()) return std::nullopt;
  return point ? '.' : ',';
}

bool is_ambiguous_number(std::string_view text) {
  return text.find_first_of(".,") != std::string_view::npos && parse_shown_number(text, '.') &&
         parse_shown_number(text, ',');
}

std::string as_utf8(std::string_view text) {
  const bool ascii = std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
  if (ascii || Transcoder("UTF-8").convert(text) == text) return std::string(text);
  return Transcoder("WINDOWS-1252").convert(text);
}

std::string plain_name(std::string_view name) {
  std::string plain(name);
  std::ranges::transform(plain, plain.begin(), plain_letter);
  return plain;
}

bool names_a_label(std::string_view name) {
  const std::string plain = plain_name(name);
  return plain == "label" || plain == "target" || plain == "class";
}

}  // namespace drover
