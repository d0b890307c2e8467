#pragma once

namespace drover {

/// An instruction set, and where CPUID reports it.
struct CpuFeature {
  enum Register : unsigned char { eax, ebx, ecx, edx };

  const char* name;
  unsigned leaf;
  Register reg;
  unsigned bit;
  unsigned saved_state = 0;  ///< Bits of XCR0: the registers that the kernel must save for it.
};

/// What the compiler was allowed to use for the rest of the program. A null name ends the list.
extern const CpuFeature* const kCpuNeeds;

}  // namespace drover
