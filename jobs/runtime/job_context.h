#pragma once

#include <any>
#include <functional>
#include <string>

#include "drover/core/error.h"
#include "drover/jobs/runtime/console.h"
#include "drover/jobs/runtime/resource_share.h"
#include "drover/jobs/runtime/rungs.h"
#include "drover/ps/net/node.h"

namespace drover {

/// What the program around a job lends it.
struct JobContext {
  Console& console;                   ///< Only rank 0 writes to it.
  std::function<bool()> interrupted;  ///< See NodeOptions for these two,
  std::function<void(const Error&)> abandon;
  std::string unbinding_advice;  ///< and share_cores for this.

  // For a trial of a sweep.
  NodeOptions::Errand errand;
  ResourceShare resources;
  Rungs rungs;
  std::any* cache = nullptr;  ///< What a trial keeps for this rank's next one.
};

}  // namespace drover
