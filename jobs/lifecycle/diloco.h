#pragma once

#include "drover/jobs/runtime/settings.h"

namespace drover {

/// The flags of --algorithm diloco and async-diloco (Douillard et al., 2023; Liu et al., 2024).
inline Settings diloco_flags(bool asynchronous) {
  return {{"local-steps", "50"},
          {"sync", asynchronous ? "async" : "bsp"},
          {"optimizer", asynchronous ? "delayed-nesterov" : "nesterov"},
          {"balance-steps", asynchronous ? "on" : "off"}};
}

/// Those that go with its optimizer on the servers.
inline Settings diloco_rule() {
  return {{"server-lr", "0.7"}, {"momentum", "0.9"}};
}

}  // namespace drover
