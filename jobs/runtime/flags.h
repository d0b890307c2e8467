#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "drover/jobs/runtime/config.h"

namespace drover {

/// A flag's text, read as the type that the flag wants. Each reader throws an InputError that
/// names the flag and what it takes.
class Value {
 public:
  Value(std::string_view flag, std::string_view text) : flag_(flag), text_(text) {}

  bool is(std::string_view word) const { return text_ == word; }
  std::string text() const;
  bool boolean() const;
  std::int64_t integer(std::int64_t least, std::int64_t most = std::int64_t{1} << 53U) const;
  double number() const;
  double positive() const;
  double non_negative() const;
  double at_least(double least) const;
  double fraction() const;   ///< From 0 to 1.
  double below_one() const;  ///< From 0, and less than 1.
  /// A number of bytes, or of K, M, G or T, which are powers of 1024.
  double bytes() const;
  /// What follows `prefix`, if the text starts with it.
  std::optional<Value> after(std::string_view prefix) const;
  /// Seconds, M:SS, H:MM:SS or D-H:MM:SS.
  Seconds duration(Seconds least) const;

  template <class T>
  const T& choice(const Registry<T>& choices) const {
    if (!choices.contains(text_)) refuse(format_list(choices.names()));
    return choices.at(text_);
  }

  [[noreturn]] void refuse(std::string_view wanted) const;

 private:
  double real(std::string_view wanted, const std::function<bool(double)>& allowed) const;

  std::string_view flag_;
  std::string_view text_;
};

/// What a resumed run does about a flag that is not given again.
enum class OnResume : std::uint8_t {
  kept,          ///< It shapes what is learnt, so it comes from the checkpoint.
  kept_as_goal,  ///< Likewise, unless any flag of this kind is given.
  forgotten,     ///< It belongs to one launch.
};

struct Flag {
  std::string name;
  std::string hint;      ///< The value's name in --help; empty for a switch.
  std::string fallback;  ///< The default. Empty or "auto" leaves the Config's field unset.
  std::string help;
  void (*apply)(Config& config, const Value& value);
  OnResume on_resume = OnResume::kept;
  bool repeats = false;  ///< Its values are then the lines of its setting.

  /// To follow its help.
  std::string default_note() const {
    return hint.empty() || fallback.empty() ? "" : " [default: " + fallback + "]";
  }
};

struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
};

/// One subcommand's flags: the source of its parser, its help and its stored settings.
class Flags {
 public:
  explicit Flags(std::vector<FlagGroup> groups) : groups_(std::move(groups)) {}

  const std::vector<FlagGroup>& groups() const { return groups_; }
  const Flag* find(std::string_view name) const;
  /// Suggests the nearest flag if there is none of this name.
  const Flag& at(std::string_view name) const;

  /// Checks one value.
  void check(std::string_view name, std::string_view text) const;
  /// Applies `settings` over the defaults.
  Config configure(Settings settings) const;
  /// Adds to `given` what a resumed run keeps of `stored`.
  Settings inherit(Settings given, const Settings& stored) const;

 private:
  std::vector<FlagGroup> groups_;
};

}  // namespace drover
