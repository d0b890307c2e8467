#pragma once

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <string>

#include "drover/core/files.h"

#include "support/scratch.h"

namespace drover::test {

/// Runs `body` in a copy of this process, with more in its environment. Returns what it wrote to
/// standard error, then the Error that it threw, then "[died]" if it did not end in order.
inline std::string in_child(const std::function<void()>& body,
                            const std::map<std::string, std::string>& variables = {}) {
  const Scratch scratch;
  const std::string log = scratch.write("log", "");
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    // NOLINTBEGIN(concurrency-mt-unsafe): it has one thread.
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    for (const int signal : {SIGSEGV, SIGABRT}) std::signal(signal, SIG_DFL);  // Not doctest's.
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    if (std::freopen(log.c_str(), "w", stderr) == nullptr) std::abort();
    std::setbuf(stderr, nullptr);
    std::cerr << error_from(body);
    std::exit(0);
    // NOLINTEND(concurrency-mt-unsafe)
  }
  int status = -1;
  if (child < 0 || waitpid(child, &status, 0) != child) throw Error("cannot run a child");
  return read_file(log).value_or("") + (status == 0 ? "" : "[died]");
}

}  // namespace drover::test
