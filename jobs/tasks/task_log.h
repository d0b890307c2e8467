#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "drover/core/clock.h"
#include "drover/jobs/metrics/metrics_table.h"
#include "drover/jobs/tasks/process_pool.h"

namespace drover::tasks {

/// What ran where and when, in bounded memory: as it grows, a process's tasks of one function merge
/// into spans across ever longer gaps.
class TaskLog {
 public:
  /// Its place in `names`. Past a thousand, all share one.
  std::uint32_t number_of(std::string_view function);
  const std::vector<std::string>& names() const { return names_; }

  void note(std::uint32_t function, const Process& process, Seconds end, Seconds duration);
  /// Whether its tasks have lately taken less than a message does.
  bool is_brief(std::uint32_t function) const;
  /// One of them has not.
  void note_slow(std::uint32_t function) { recent_seconds_[function] = 1; }

  MetricsTable table() const;

 private:
  struct Span {
    Seconds start, end, busy;
    std::int64_t tasks;
  };
  using Lane = std::tuple<int, int, std::uint32_t>;  // A host, a slot and a function.

  bool add(std::vector<Span>& spans, const Span& span) const;
  void coarsen();

  std::map<std::string, std::uint32_t, std::less<>> numbers_;
  std::vector<std::string> names_;
  std::vector<Seconds> recent_seconds_;  // By function.
  std::map<Lane, std::vector<Span>> lanes_;
  std::size_t spans_ = 0;
  Seconds resolution_ = 1e-4;
};

}  // namespace drover::tasks
