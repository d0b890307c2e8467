# find_package(drover) gives the target drover::drover.
include(CMakeFindDependencyMacro)
enable_language(C) # FindHDF5 needs it.
set(MPI_CXX_SKIP_MPICXX ON)
find_dependency(MPI COMPONENTS CXX)
find_dependency(OpenMP COMPONENTS CXX)
find_dependency(Eigen3 NO_MODULE)
find_dependency(HDF5 COMPONENTS C)
find_dependency(Boost CONFIG COMPONENTS program_options)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
find_dependency(Hwloc)
find_dependency(ZLIB)
find_dependency(fmt)
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/drover-targets.cmake)
get_filename_component(drover_module_folder ${CMAKE_CURRENT_LIST_DIR}/../../drover ABSOLUTE)
set_property(TARGET drover::drover
  PROPERTY INTERFACE_COMPILE_DEFINITIONS DROVER_MODULE_FOLDER="${drover_module_folder}")
