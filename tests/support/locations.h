#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "drover/ps/net/transport.h"

namespace drover::test {

/// One rank for each letter, on the host of that name.
inline std::vector<Location> hosts(std::string_view letters) {
  std::vector<Location> ranks;
  for (const char letter : letters)
    ranks.push_back({{letter}, static_cast<int>(letters.find(letter))});
  return ranks;
}

}  // namespace drover::test
