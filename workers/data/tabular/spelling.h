#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace drover {

/// Two words that are probably one, typed in two ways: they differ only in case, a final full stop,
/// the kind of space, the width of letters, or whether an accent is a character of its own.
std::optional<std::pair<std::string, std::string>> find_respelling(
    const std::vector<std::string>& words);

}  // namespace drover
