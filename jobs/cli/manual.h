#pragma once

#include <string>
#include <string_view>

namespace drover {

// What the program says about itself. All of it follows from the commands and their flags.

std::string usage();
std::string help(std::string_view command);

/// With what this build can do.
std::string version();

std::string man_page();
std::string bash_completion();

}  // namespace drover
