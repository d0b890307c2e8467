#pragma once

#include <string>
#include <vector>

#include "drover/core/registry.h"
#include "drover/jobs/cli/launcher.h"
#include "drover/jobs/cli/process_control.h"
#include "drover/jobs/runtime/console.h"
#include "drover/jobs/runtime/flags.h"
#include "drover/ps/net/transport.h"

namespace drover {

using Arguments = std::vector<std::string>;

/// A job, with what it is to run on.
struct Launch {
  Transport& transport;
  Clock& clock;
  const Config& config;
  const Launcher& launcher;
  const Arguments& arguments;
};

struct Command {
  std::string_view purpose;
  std::string_view usage;
  const Flags& (*flags)();
  Settings (*read_settings)(const Arguments& arguments);
  ExitStatus (*run)(const Launch& launch);
  /// In place of those two, for a command that needs no MPI.
  std::string (*view)(const Arguments& arguments, Console& console) = nullptr;
};

const Registry<Command>& commands();

}  // namespace drover
