// Only constants: this file is built with the program's own CPU flags, and must run no code.
#include "drover/jobs/cli/cpu_needs.h"

namespace drover {
namespace {

[[maybe_unused]] constexpr unsigned kYmm = 0x06;
[[maybe_unused]] constexpr unsigned kZmm = 0xe6;

// NOLINTNEXTLINE(modernize-avoid-c-arrays): its length depends on the build.
constexpr CpuFeature kNeeds[] = {
#ifdef __SSE3__
    {"sse3", 1, CpuFeature::ecx, 0},
#endif
#ifdef __SSSE3__
    {"ssse3", 1, CpuFeature::ecx, 9},
#endif
#ifdef __SSE4_1__
    {"sse4.1", 1, CpuFeature::ecx, 19},
#endif
#ifdef __SSE4_2__
    {"sse4.2", 1, CpuFeature::ecx, 20},
#endif
#ifdef __MOVBE__
    {"movbe", 1, CpuFeature::ecx, 22},
#endif
#ifdef __POPCNT__
    {"popcnt", 1, CpuFeature::ecx, 23},
#endif
#ifdef __SSE4A__
    {"sse4a", 0x80000001, CpuFeature::ecx, 6},
#endif
#ifdef __LZCNT__
    {"lzcnt", 0x80000001, CpuFeature::ecx, 5},
#endif
#ifdef __BMI__
    {"bmi", 7, CpuFeature::ebx, 3},
#endif
#ifdef __BMI2__
    {"bmi2", 7, CpuFeature::ebx, 8},
#endif
#ifdef __GFNI__
    {"gfni", 7, CpuFeature::ecx, 8},
#endif
#ifdef __AVX__
    {"avx", 1, CpuFeature::ecx, 28, kYmm},
#endif
#ifdef __FMA__
    {"fma", 1, CpuFeature::ecx, 12, kYmm},
#endif
#ifdef __F16C__
    {"f16c", 1, CpuFeature::ecx, 29, kYmm},
#endif
#ifdef __AVX2__
    {"avx2", 7, CpuFeature::ebx, 5, kYmm},
#endif
#ifdef __AVX512F__
    {"avx512f", 7, CpuFeature::ebx, 16, kZmm},
#endif
#ifdef __AVX512DQ__
    {"avx512dq", 7, CpuFeature::ebx, 17, kZmm},
#endif
#ifdef __AVX512CD__
    {"avx512cd", 7, CpuFeature::ebx, 28, kZmm},
#endif
#ifdef __AVX512BW__
    {"avx512bw", 7, CpuFeature::ebx, 30, kZmm},
#endif
#ifdef __AVX512VL__
    {"avx512vl", 7, CpuFeature::ebx, 31, kZmm},
#endif
#ifdef __AVX512VBMI__
    {"avx512vbmi", 7, CpuFeature::ecx, 1, kZmm},
#endif
#ifdef __AVX512VBMI2__
    {"avx512vbmi2", 7, CpuFeature::ecx, 6, kZmm},
#endif
#ifdef __AVX512VNNI__
    {"avx512vnni", 7, CpuFeature::ecx, 11, kZmm},
#endif
#ifdef __AVX512VPOPCNTDQ__
    {"avx512vpopcntdq", 7, CpuFeature::ecx, 14, kZmm},
#endif
#ifdef __AVX512FP16__
    {"avx512fp16", 7, CpuFeature::edx, 23, kZmm},
#endif
    {}};

}  // namespace

constinit const CpuFeature* const kCpuNeeds = kNeeds;

}  // namespace drover
