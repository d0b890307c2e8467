#pragma once

#include <optional>
#include <string>

// Shared libraries of Drover's own, which are loaded only by the jobs that need them.
namespace drover {

/// Beside the program, in ../lib/drover, or in a folder that was added.
std::optional<std::string> find_module(const std::string& name);
/// For a program that is not installed with the modules.
void add_module_folder(const std::string& folder);
/// The first that is searched.
std::string module_folder();

/// Why dlopen has just failed.
std::string loader_error();

}  // namespace drover
