#pragma once

#include <functional>
#include <string>
#include <vector>

#include "drover/core/registry.h"
#include "drover/jobs/cli/launcher.h"
#include "drover/jobs/cli/process_control.h"
#include "drover/jobs/runtime/config.h"
#include "drover/jobs/runtime/console.h"
#include "drover/jobs/runtime/flags.h"
#include "drover/ps/net/transport.h"

namespace drover {

using Arguments = std::vector<std::string>;

/// A job, with what it is to run on.
struct Launch {
  Transport& transport;
  Clock& clock;
  const JobConfig& config;
  const Launcher& launcher;
  const Arguments& arguments;
};

struct Command {
  std::string_view purpose;
  std::string_view usage;
  std::function<const Flags&()> flags;
  Settings (*read_settings)(const Arguments& arguments);
  std::function<ExitStatus(const Launch& launch)> run;
  /// In place of those two, for a command that needs no MPI.
  std::string (*view)(const Arguments& arguments, Console& console) = nullptr;
  /// Or for one that starts the ranks itself.
  int (*supervise)(const Arguments& arguments) = nullptr;
};

const Registry<Command>& commands();

}  // namespace drover
