#include "drover/core/topology.h"

#include <hwloc.h>

#include <memory>

#include "drover/core/error.h"

namespace drover {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using CpuSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

/// `pci` is which PCI devices to look for.
Topology load(hwloc_type_filter_e pci) {
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) throw Error("hwloc does not start");
  Topology topology(handle, hwloc_topology_destroy);
  // That back end visits every CPU in turn, which is slow with many ranks, and tells us nothing
  // more.
  hwloc_topology_set_components(handle, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  hwloc_topology_set_cache_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(handle, HWLOC_OBJ_PCI_DEVICE, pci);
  if (hwloc_topology_load(handle) != 0)
    throw Error("hwloc cannot read this host's layout; run lstopo to see why");
  return topology;
}

/// Holds only the CPUs that the process's cpuset allows.
hwloc_topology_t host() {
  static const Topology topology = load(HWLOC_TYPE_FILTER_KEEP_NONE);
  return topology.get();
}

CpuSet empty_set() {
  return {hwloc_bitmap_alloc(), hwloc_bitmap_free};
}

hwloc_obj_t next_cpu(hwloc_obj_t cpu) {
  return hwloc_get_next_obj_by_type(host(), HWLOC_OBJ_PU, cpu);
}

std::vector<int> listed(hwloc_const_cpuset_t set) {
  std::vector<int> cpus;
  for (hwloc_obj_t cpu = next_cpu(nullptr); cpu != nullptr; cpu = next_cpu(cpu)) {
    if (hwloc_bitmap_isset(set, cpu->os_index) != 0)
      cpus.push_back(static_cast<int>(cpu->os_index));
  }
  return cpus;
}

void set_affinity(const std::vector<int>& cpus) {
  if (cpus.empty()) return;
  const CpuSet set = empty_set();
  for (const int cpu : cpus) hwloc_bitmap_set(set.get(), cpu);
  hwloc_set_cpubind(host(), set.get(), HWLOC_CPUBIND_THREAD);
}

}  // namespace

std::vector<CpuPlace> cpu_places() {
  std::vector<CpuPlace> places(hwloc_bitmap_last(hwloc_topology_get_topology_cpuset(host())) + 1);
  for (hwloc_obj_t cpu = next_cpu(nullptr); cpu != nullptr; cpu = next_cpu(cpu)) {
    const auto number_of = [&](hwloc_obj_type_t type, unsigned otherwise) {
      const hwloc_obj* above = hwloc_get_ancestor_obj_by_type(host(), type, cpu);
      return static_cast<int>(above == nullptr ? otherwise : above->logical_index);
    };
    places[cpu->os_index] = {number_of(HWLOC_OBJ_CORE, cpu->logical_index),
                             number_of(HWLOC_OBJ_PACKAGE, 0)};
  }
  return places;
}

std::vector<int> affinity_of(int thread) {
  const CpuSet set = empty_set();
  const int status = thread == 0
                         ? hwloc_get_cpubind(host(), set.get(), HWLOC_CPUBIND_THREAD)
                         : hwloc_get_proc_cpubind(host(), thread, set.get(), HWLOC_CPUBIND_THREAD);
  return status == 0 ? listed(set.get()) : std::vector<int>();
}

std::vector<int> cpus_near(const std::string& bus_id) {
  static const Topology with_devices = load(HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(with_devices.get(), bus_id.c_str());
  if (device == nullptr) return {};
  return listed(hwloc_get_non_io_ancestor_obj(with_devices.get(), device)->cpuset);
}

ScopedAffinity::ScopedAffinity(const std::vector<int>& cpus)
    : before_(cpus.empty() ? cpus : affinity_of(0)) {
  set_affinity(cpus);
}

ScopedAffinity::~ScopedAffinity() {
  set_affinity(before_);
}

}  // namespace drover
