#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "drover/core/text.h"
#include "drover/jobs/checkpoint/checkpoint.h"

namespace drover {

/// Refuses to continue a run as anything else, and names the difference.
class Sameness {
 public:
  explicit Sameness(const std::filesystem::path& out) : out_(printable(out.string())) {}

  void require(std::string_view what, const std::string& was, const std::string& is) const {
    if (was == is) return;
    throw InputError(fmt::format(
        "cannot resume {}: its {} is {}, but this launch has {}; use the same, or another --out",
        out_, what, printable(was), printable(is)));
  }

  void require_optimizer(const Manifest& stored, const std::string& name,
                         const std::vector<std::string>& state) const {
    constexpr std::string_view kForm = "{} keeping [{}]";
    require("optimizer",
            fmt::format(kForm, setting(stored.settings, "optimizer"),
                        fmt::join(stored.state_names, ", ")),
            fmt::format(kForm, name, fmt::join(state, ", ")));
  }

 private:
  std::string out_;
};

}  // namespace drover
