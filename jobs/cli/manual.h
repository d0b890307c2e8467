#pragma once

#include <string>
#include <string_view>

namespace drover {

// What the program says about itself. All of it follows from the commands and their flags.

std::string usage();
/// A command's flags: the common ones, and then all of them by topic. A `topic` keeps only the
/// groups with that word in their titles. Without one, `one_screen` only names the topics.
std::string help(std::string_view command, std::string_view topic, bool one_screen);

/// With what this build can do.
std::string version();

std::string man_page();
std::string bash_completion();

}  // namespace drover
