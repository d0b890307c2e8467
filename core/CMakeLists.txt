drover_library(core
  checksum.cpp
  child.cpp
  clock.cpp
  cpu/convolution.cpp
  cpu/cpu_device.cpp
  cpu/dnnl.cpp
  cpu/gemm.cpp
  cpu/gemm_skipping.cpp
  cpu/library.cpp
  cpu/pooling.cpp
  cpu/product.cpp
  cpu/sparse.cpp
  cpu/sparse_backward.cpp
  cpu/winograd.cpp
  error.cpp
  files.cpp
  gpu.cpp
  hdf5.cpp
  hdf5_file.cpp
  machine.cpp
  modules.cpp
  mpi.cpp
  pages.cpp
  parts.cpp
  process.cpp
  scheduling.cpp
  shared_memory.cpp
  spec.cpp
  text.cpp
  topology.cpp
  write_behind.cpp)
target_link_libraries(drover_core
  PUBLIC Eigen3::Eigen fmt::fmt MPI::MPI_CXX Threads::Threads
  PRIVATE $<BUILD_INTERFACE:FastFloat::fast_float> Dnnl::dnnl HDF5::HDF5 Hwloc::hwloc OpenMP::OpenMP_CXX ZLIB::ZLIB ${CMAKE_DL_LIBS})
target_compile_definitions(drover_core PUBLIC DROVER_VERSION="${PROJECT_VERSION}")
# The kernels are tuned file by file, and the inliner would treat one large unit differently.
file(GLOB kernels cpu/*.cpp)
set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Eigen's packets are template arguments there, as they are inside Eigen.
set_source_files_properties(
  cpu/convolution.cpp cpu/gemm.cpp cpu/gemm_skipping.cpp cpu/sparse.cpp cpu/sparse_backward.cpp cpu/winograd.cpp
  PROPERTIES COMPILE_OPTIONS -Wno-ignored-attributes)
