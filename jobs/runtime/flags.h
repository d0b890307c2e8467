#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/error.h"
#include "drover/core/registry.h"
#include "drover/core/text.h"
#include "drover/jobs/runtime/settings.h"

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
  std::string fallback;  ///< The default. Empty or "auto" leaves the config's field unset.
  std::string help;
  OnResume on_resume = OnResume::kept;
  bool repeats = false;  ///< Its values are then the lines of its setting.
  std::function<void(const Value&)> check;

  bool leaves_unset(std::string_view text) const { return text == "auto" && fallback == "auto"; }
  /// To follow its help.
  std::string default_note() const {
    return hint.empty() || fallback.empty() ? "" : " [default: " + fallback + "]";
  }
};

struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
};

/// One command's flags: the source of its parser, its help and its stored settings.
class Flags {
 public:
  explicit Flags(std::vector<FlagGroup> groups) : groups_(std::move(groups)) {}

  const std::vector<FlagGroup>& groups() const { return groups_; }
  const Flag* find(std::string_view name) const;
  /// Suggests the nearest flag if there is none of this name.
  const Flag& at(std::string_view name) const;

  /// Whether a user's own command follows them, after --. A sweep may vary that one's flags too.
  bool lead_to_command() const { return find("command") != nullptr; }
  /// Checks one value.
  void check(std::string_view name, std::string_view text) const;
  Settings with_defaults(Settings settings) const;
  /// Adds to `given` what a resumed run keeps of `stored`.
  Settings inherit(Settings given, const Settings& stored) const;

 private:
  std::vector<FlagGroup> groups_;
};

/// A flag as it is declared, with what it sets. It also serves any config that extends this one.
template <class Config>
struct FlagOf {
  std::string name, hint, fallback, help;
  std::function<void(Config& config, const Value& value)> apply;
  OnResume on_resume = OnResume::kept;
  bool repeats = false;

  template <std::derived_from<Config> Wider>
  operator FlagOf<Wider>() const {  // NOLINT(google-explicit-constructor)
    return {name, hint, fallback, help, apply, on_resume, repeats};
  }
};

template <class Config>
struct FlagGroupOf {
  std::string title;
  std::vector<FlagOf<Config>> flags;

  template <std::derived_from<Config> Wider>
  operator FlagGroupOf<Wider>() const {  // NOLINT(google-explicit-constructor)
    return {title, {flags.begin(), flags.end()}};
  }
};

/// Flags that fill in a `Config`.
template <class Config>
class FlagTable : public Flags {
 public:
  FlagTable(std::initializer_list<FlagGroupOf<Config>> groups) : Flags(describe(groups)) {
    for (const FlagGroupOf<Config>& group : groups) {
      for (const FlagOf<Config>& flag : group.flags) declared_.emplace(flag.name, flag);
    }
  }

  /// Applies `settings` over the defaults.
  Config configure(const Settings& settings) const {
    for (const auto& [name, text] : settings) at(name);
    return pick(with_defaults(settings));
  }

  /// Applies those of another command's settings that are among these flags.
  Config pick(const Settings& settings) const {
    Config config;
    for (const auto& [name, text] : settings) {
      const Flag* flag = find(name);
      if (flag != nullptr && !flag->leaves_unset(text))
        declared_.at(name).apply(config, Value(name, text));
    }
    config.settings = settings;
    config.derive();
    return config;
  }

  /// One of them for another table, perhaps in other words.
  FlagOf<Config> borrow(const std::string& name, const std::string& help = "") const {
    FlagOf<Config> flag = declared_.at(name);
    if (!help.empty()) flag.help = help;
    return flag;
  }

 private:
  static std::vector<FlagGroup> describe(std::initializer_list<FlagGroupOf<Config>> groups) {
    std::vector<FlagGroup> described;
    for (const FlagGroupOf<Config>& group : groups) {
      described.push_back({group.title});
      for (const FlagOf<Config>& flag : group.flags) {
        const auto check = [apply = flag.apply](const Value& value) {
          Config scratch;
          apply(scratch, value);
        };
        described.back().flags.push_back(
            {flag.name, flag.hint, flag.fallback, flag.help, flag.on_resume, flag.repeats, check});
      }
    }
    return described;
  }

  std::map<std::string, FlagOf<Config>> declared_;
};

/// For the tables, which are long.
using V = const Value&;
inline constexpr OnResume kGoal = OnResume::kept_as_goal;
inline constexpr OnResume kLaunch = OnResume::forgotten;

/// For flags that cannot go together.
inline void refuse_if(bool conflict, std::string_view message) {
  if (conflict) throw InputError(std::string(message));
}

}  // namespace drover
