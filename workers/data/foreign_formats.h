// Formats that Drover does not read, which it names so that none is mistaken for a table.
#pragma once

#include <optional>
#include <string_view>

namespace drover {

/// What a file that starts so is, and what to do with it.
std::optional<std::string_view> signed_format(std::string_view start);
/// The same, or else the advice for any file that is not text.
std::optional<std::string_view> binary_format(std::string_view start);

inline constexpr std::string_view kPlainLibsvm =
    "this is LIBSVM, not a table; read it with --format libsvm";

/// Why a line of text is not a row of a table.
std::optional<std::string_view> sparse_format(std::string_view line);

}  // namespace drover
