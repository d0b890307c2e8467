#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drover {

/// Two words that are probably one, typed in two ways: they differ only in case, a final full stop,
/// the kind of space, the width of letters, or whether an accent is a character of its own.
struct Respelling {
  std::string first, second;
  std::string_view difference;  ///< To follow "they differ only in", for it may not show.
};

std::optional<Respelling> find_respelling(const std::vector<std::string>& words);

}  // namespace drover
