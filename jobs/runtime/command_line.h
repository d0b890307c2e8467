#pragma once

#include <string>
#include <vector>

#include "drover/jobs/runtime/flags.h"

namespace drover {

/// Both readers check every name and value. If a flag is repeated on a command line, the last wins.
/// Words that belong to no flag go to `operands`, or are refused without it.
Settings read_command_line(const Flags& flags, const std::vector<std::string>& arguments,
                           std::vector<std::string>* operands = nullptr);
Settings read_config_file(const Flags& flags, const std::string& path);

/// If there is a user's command, settings that are none of the flags go to that.
std::vector<std::string> write_command_line(const Flags& flags, const Settings& settings);

/// Every flag with its default, by group.
std::string describe_flags(const Flags& flags);

}  // namespace drover
