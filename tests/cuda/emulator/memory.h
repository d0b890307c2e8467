#pragma once

#include <cstddef>

/// A device address is never readable. The bytes that it stands for are stored elsewhere, between
/// guard pages, and only emulated work is told where. So the host faults at any time, on any
/// thread.
namespace drover::emulator {

/// Whether it lies where allocations are made, though perhaps in none.
bool is_device_address(const void* address);
/// Where a device address's bytes are stored. Only the upper 32 bits differ.
void* storage_of(const void* address);

/// Whether the range lies within one allocation of the device.
bool is_allocated(int device, const void* address, std::size_t bytes);
/// The storage of an allocated address. What was never written reads as NaN.
void* open_storage(const void* address);
void fill(void* address, int value, std::size_t bytes);
/// Whether anything was written between the end of this address's allocation and the guard page.
bool is_overrun(const void* address);

}  // namespace drover::emulator
