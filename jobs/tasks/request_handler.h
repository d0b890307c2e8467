#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "drover/jobs/tasks/scheduler.h"

namespace drover::tasks {

/// Reads the processes' frames, and does what they ask.
class RequestHandler {
 public:
  /// Takes a share of the work that is done, or NaN, and figures as JSON. Returns whether to go on.
  using Report = std::function<bool(double done, std::string_view figures)>;

  RequestHandler(Clock& clock, ProcessPool& pool, ObjectTable& objects, Scheduler& scheduler,
                 TaskLog& log, Report report)
      : clock_(clock),
        began_(clock.now()),
        pool_(pool),
        objects_(objects),
        scheduler_(scheduler),
        log_(log),
        report_(std::move(report)) {}

  void take_output(Process& process, std::string_view bytes);
  /// Lets go of all that a process held, and removes it.
  void take_end(Process& process, int status);
  /// Lets callers go on that were held back for having too many tasks ahead. With `anyway` it does
  /// so however many there are.
  void release_callers(bool anyway);

 private:
  void take_frame(Process& process, FrameReader frame);
  void greet(Process& process, FrameReader& frame);
  void submit(Process& process, FrameReader& frame);
  static Value read_value(Process& process, FrameReader& frame);
  void release(Process& process, Id id);

  Clock& clock_;
  Seconds began_;
  ProcessPool& pool_;
  ObjectTable& objects_;
  Scheduler& scheduler_;
  TaskLog& log_;
  Report report_;
  std::vector<std::pair<ProcessNumber, Id>> held_back_;  // With what to answer to.
  int failed_starts_ = 0;                                // In a row.
};

}  // namespace drover::tasks
