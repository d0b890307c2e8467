// Clusters mix CPUs, and a program built on the login node may not suit a compute node. This runs
// before any other code of ours, and so calls nothing inline: the linker could pick a copy of it
// that was built for the newer CPU.
#ifdef __x86_64__

#include <cpuid.h>
#include <unistd.h>

#include <cstdio>

#include "cpu_needs.h"

namespace drover {
namespace {

unsigned cpuid(unsigned leaf, CpuFeature::Register which) {
  unsigned registers[4] = {};  // NOLINT(modernize-avoid-c-arrays)
  __get_cpuid_count(leaf, 0, registers, registers + 1, registers + 2, registers + 3);
  return registers[which];
}

unsigned saved_state() {
  constexpr unsigned kOsSavesState = 1U << 27U;
  if ((cpuid(1, CpuFeature::ecx) & kOsSavesState) == 0) return 0;
  unsigned low = 0;
  unsigned high = 0;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));  // Not to be hoisted above the test.
  return low;
}

[[gnu::constructor(101)]] void check_cpu() {
  char missing[512] = {};  // NOLINT(modernize-avoid-c-arrays)
  int length = 0;
  for (const CpuFeature* need = kCpuNeeds; need->name != nullptr; ++need) {
    if ((cpuid(need->leaf, need->reg) >> need->bit & 1U) == 0 ||
        (saved_state() & need->saved_state) != need->saved_state) {
      length += std::snprintf(missing + length, sizeof missing - length, " %s", need->name);
    }
  }
  if (length == 0) return;
  char host[256] = {};  // NOLINT(modernize-avoid-c-arrays)
  gethostname(host, sizeof host - 1);
  std::fprintf(
      stderr,
      "drover: error: this program was built for a newer CPU than that of %s, which "
      "lacks%s; build it on that node, or configure with -DDROVER_ARCH=x86-64-v3 (or v2)\n",
      host, missing);
  _exit(1);
}

}  // namespace
}  // namespace drover

#endif
