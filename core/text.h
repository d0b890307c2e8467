#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drover {

// Reading. The whole text must be the number; a leading '+' is allowed. No locale applies.

std::optional<std::int64_t> parse_integer(std::string_view text);
/// Accepts "nan" and "inf", so that callers can name them in their own words.
std::optional<double> parse_real(std::string_view text);

std::string_view trim(std::string_view text);
/// The trimmed pieces between separators, empty ones included.
std::vector<std::string> split(std::string_view text, char separator);

// Writing, for people.

/// `text` with control characters and broken UTF-8 escaped, so that it cannot drive a terminal.
std::string printable(std::string_view text);
/// Likewise for each line, as of a traceback.
std::string printable_lines(const std::string& text);
/// A user's token, printable, in quotes, and cut short if it is long.
std::string quote(std::string_view text);

/// As it would be typed in a shell.
std::string shell_word(const std::string& word);

std::string format_count(std::int64_t count);                    ///< 60,000
std::string counted(std::int64_t count, std::string_view noun);  ///< 1 row, 2 rows
std::string format_bytes(double bytes);                          ///< 1.5 MiB
std::string format_duration(double seconds);                     ///< 0:07, 1:02:03
std::string format_list(const std::vector<std::string>& items);  ///< a, b or c
/// Rows of equal length, as indented lines with their columns aligned.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

/// The candidate that `word` most likely misspells, if any is close.
std::optional<std::string> nearest(std::string_view word,
                                   const std::vector<std::string>& candidates);

}  // namespace drover
