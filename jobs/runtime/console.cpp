#include "drover/jobs/runtime/console.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace drover {

const Registry<ProgressStyle>& progress_styles() {
  static const Registry<ProgressStyle> registry("style", {{"bar", ProgressStyle::bar},
                                                          {"lines", ProgressStyle::lines},
                                                          {"none", ProgressStyle::none}});
  return registry;
}

Console::Console(std::ostream& out, ProgressStyle style, std::optional<int> terminal_width)
    : out_(out), style_(style), width_(std::max(terminal_width.value_or(80), 20) - 1) {
  if (style == ProgressStyle::automatic) {
    style_ = terminal_width ? ProgressStyle::bar : ProgressStyle::lines;
  }
}

Console::~Console() {
  write("", false);
}

void Console::write(std::string_view text, bool is_bar) {
  const std::lock_guard lock(mutex_);
  // One write, so that a launcher forwards it whole.
  out_ << (std::exchange(bar_showing_, is_bar) ? "\r\x1b[K" : "") + std::string(text) << std::flush;
}

void Console::say(std::string_view line) {
  write(fmt::format("{}\n", line), false);
}

void Console::warn(std::string_view line) {
  say(fmt::format("drover: warning: {}", line));
}

void Console::milestone(Seconds now, std::string_view line) {
  if (style_ == ProgressStyle::none) return;
  say(line);
  const std::lock_guard lock(mutex_);
  last_shown_ = style_ == ProgressStyle::bar ? 0 : now;
}

bool Console::wants_progress(Seconds now) const {
  const std::lock_guard lock(mutex_);
  return style_ != ProgressStyle::none &&
         now - last_shown_ >= (style_ == ProgressStyle::bar ? 0.1 : 10);
}

void Console::show_progress(Seconds now, std::optional<double> done, std::string_view details) {
  const double fraction = std::clamp(done.value_or(0), 0.0, 1.0);
  const std::string text = done
                               ? fmt::format("{:3}%  {}", static_cast<int>(100 * fraction), details)
                               : std::string(details);
  if (style_ == ProgressStyle::bar) {
    const std::size_t cells = std::clamp<std::size_t>(width_ > 72 ? width_ - 72 : 0, 8, 30);
    const std::string filled(static_cast<std::size_t>(fraction * static_cast<double>(cells)), '#');
    write((done ? fmt::format("[{:-<{}}] {}", filled, cells, text) : text).substr(0, width_), true);
  } else {
    say(text);
  }
  const std::lock_guard lock(mutex_);
  last_shown_ = now;
}

}  // namespace drover
