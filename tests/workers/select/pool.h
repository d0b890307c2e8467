#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <string>
#include <vector>

#include "drover/core/error.h"
#include "drover/workers/select/client.h"

namespace drover::test {

using ClientIds = std::vector<ClientId>;

inline ClientIds first_clients(std::size_t count) {
  ClientIds clients(count);
  std::iota(clients.begin(), clients.end(), 0);
  return clients;
}

inline ClientIds sorted(ClientIds clients) {
  std::ranges::sort(clients);
  return clients;
}

inline bool has(const ClientIds& clients, ClientId client) {
  return std::ranges::count(clients, client) > 0;
}

/// Whether `call` throws an InputError whose message holds `words`.
template <class Call>
bool refuses(Call call, const std::string& words) {
  try {
    call();
  } catch (const InputError& error) {
    return std::string(error.what()).find(words) != std::string::npos;
  }
  return false;
}

}  // namespace drover::test
