# Finds every dependency, and names all the missing ones in one message.

set(MPI_CXX_SKIP_MPICXX ON)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
set(drover_missing "")

# drover_require(<what to call it> <Debian package> <find_package arguments>...)
macro(drover_require title debian package)
  find_package(${package} ${ARGN} QUIET)
  if(NOT ${package}_FOUND)
    string(APPEND drover_missing "${title} (Debian and Ubuntu: ${debian})\n")
  endif()
endmacro()

# Debian's openmpi-bin has the compiler wrappers without the headers, and FindMPI dies on that.
execute_process(COMMAND mpicxx --showme:incdirs OUTPUT_VARIABLE mpi_folders ERROR_QUIET)
if(NOT MPI_CXX_COMPILER AND NOT MPI_HOME AND mpi_folders MATCHES "^(/[^ \n]+)")
  if(NOT EXISTS ${CMAKE_MATCH_1})
    set(CMAKE_DISABLE_FIND_PACKAGE_MPI ON)
  endif()
endif()

# If the MPI that a suffix such as .mpich asks for is absent, FindMPI would quietly take another.
set(mpi_name openmpi)
if(MPI_EXECUTABLE_SUFFIX AND NOT MPI_HOME)
  string(REPLACE "." "" mpi_name ${MPI_EXECUTABLE_SUFFIX})
  find_program(MPI_CXX_COMPILER mpicxx${MPI_EXECUTABLE_SUFFIX})
  if(NOT MPI_CXX_COMPILER)
    set(CMAKE_DISABLE_FIND_PACKAGE_MPI ON)
  endif()
endif()

drover_require("MPI" lib${mpi_name}-dev MPI COMPONENTS CXX)
drover_require("OpenMP" g++ OpenMP COMPONENTS CXX)
drover_require("Eigen" libeigen3-dev Eigen3 NO_MODULE)
drover_require("HDF5" libhdf5-dev HDF5 COMPONENTS C)
drover_require("oneDNN" libdnnl-dev Dnnl)
drover_require("hwloc" libhwloc-dev Hwloc)
drover_require("Boost.Graph" libboost-dev Boost CONFIG)
# By its own name, since Boost's package counts as found even without a component that was asked for.
drover_require("Boost.Program_options" libboost-program-options-dev boost_program_options CONFIG)
drover_require("zlib" zlib1g-dev ZLIB)
drover_require("fmt" libfmt-dev fmt)
drover_require("nlohmann-json" nlohmann-json3-dev nlohmann_json)
drover_require("fast_float" libfast-float-dev FastFloat)
drover_require("libpng" libpng-dev PNG)
drover_require("libjpeg-turbo" libturbojpeg0-dev TurboJpeg)
if(DROVER_TESTS)
  drover_require("doctest" doctest-dev doctest)
  drover_require("Boost.Context" libboost-context-dev boost_context CONFIG)
endif()
find_package(Threads REQUIRED)

# glibc has iconv, but in a prefix such as conda's, GNU libiconv's header hides glibc's. FindIconv
# does not see that, for it tests without the other libraries' include paths.
find_library(DROVER_LIBICONV iconv)
set(drover_iconv "")
if(DROVER_LIBICONV)
  set(drover_iconv ${DROVER_LIBICONV})
endif()

if(drover_missing)
  file(WRITE ${PROJECT_BINARY_DIR}/missing.txt "${drover_missing}") # For jobs/setup.sh.
  message(FATAL_ERROR "Drover needs these, with their headers:\n${drover_missing}"
                      "Install them, or add their prefixes to CMAKE_PREFIX_PATH.")
endif()
