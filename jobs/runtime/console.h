#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>

#include "drover/core/clock.h"
#include "drover/core/registry.h"

namespace drover {

enum class ProgressStyle : std::uint8_t { automatic, bar, lines, none };

const Registry<ProgressStyle>& progress_styles();

/// What a job tells the person who watches it. Thread-safe.
class Console : Immovable {
 public:
  Console(std::ostream& out, ProgressStyle style, std::optional<int> terminal_width);
  ~Console();

  void say(std::string_view line);
  void warn(std::string_view line);
  /// A line that `--progress none` leaves out.
  void milestone(Seconds now, std::string_view line);

  /// Whether it is time for `show_progress`: often for a bar, seldom for a log.
  bool wants_progress(Seconds now) const;
  /// `done` is the share of the run, if its length is known.
  void show_progress(Seconds now, std::optional<double> done, std::string_view details);

 private:
  void write(std::string_view text, bool is_bar);

  std::ostream& out_;
  ProgressStyle style_;
  std::size_t width_;
  mutable std::mutex mutex_;
  bool bar_showing_ = false;
  Seconds last_shown_ = 0;
};

}  // namespace drover
