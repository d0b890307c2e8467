#pragma once

#include <string>
#include <vector>

#include "drover/core/registry.h"
#include "drover/jobs/runtime/flags.h"
#include "drover/jobs/runtime/job_context.h"

namespace drover {

struct Outcome;

/// A kind of job that keeps a run folder. Each is a command, and can be a sweep's trial.
struct JobKind {
  std::string_view purpose;
  std::string_view usage;
  const Flags& (*flags)();
  /// With those of a run that is resumed. It reads files, so call it on one rank.
  Settings (*read_settings)(const std::vector<std::string>& arguments);
  /// `given` are the user's own, among all the `settings`.
  void (*refuse_conflicts)(const Settings& given, const Settings& settings);
  /// One rank's part. Every rank calls it with the same settings. The transport is closed on
  /// return, unless the error is a lost rank; the caller must then end the other processes.
  Outcome (*run)(Transport& transport, Clock& clock, const Settings& settings,
                 const JobContext& context);
};

/// The program lists them, in cli/commands.cpp.
const Registry<JobKind>& training_jobs();

}  // namespace drover
