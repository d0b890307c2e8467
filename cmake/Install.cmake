# `cmake --install`, the package for find_package(drover), and the .deb. Nothing that is installed
# names the prefix, so it can be moved.

include(CMakePackageConfigHelpers)
set(folders core optim ps workers rl jobs)
list(TRANSFORM folders PREPEND drover_ OUTPUT_VARIABLE libraries)

# Libraries from modules or from conda are then found without their environment.
set_target_properties(drover PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS drover DESTINATION bin)
if(TARGET drover_cuda)
  set_target_properties(drover_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS drover_cuda DESTINATION lib/drover)
endif()

set_target_properties(drover_api PROPERTIES EXPORT_NAME drover)
install(TARGETS drover_api drover_tuning drover_cpu_check ${libraries} EXPORT drover
  ARCHIVE DESTINATION lib/drover OBJECTS DESTINATION lib/drover INCLUDES DESTINATION include)

# Only the headers that drover.h needs.
set(headers jobs/cli/drover.h)
set(installed "")
while(headers)
  list(POP_FRONT headers header)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(STRINGS ${header} needed REGEX "^#include \"drover/")
  list(TRANSFORM needed REPLACE "^#include \"drover/([^\"]*)\".*" "\\1")
  list(REMOVE_ITEM needed "" ${installed})
  list(APPEND installed ${needed})
  list(APPEND headers ${needed})
endwhile()
foreach(header IN LISTS installed)
  get_filename_component(folder ${header} DIRECTORY)
  install(FILES ${header} DESTINATION include/drover/${folder})
endforeach()
install(FILES jobs/cli/drover.h DESTINATION include/drover)

install(EXPORT drover NAMESPACE drover:: FILE drover-targets.cmake DESTINATION lib/cmake/drover)
write_basic_package_version_file(drover-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/drover-config.cmake.in drover-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/drover-config.cmake cmake/FindDnnl.cmake cmake/FindHwloc.cmake
  cmake/FindTurboJpeg.cmake ${PROJECT_BINARY_DIR}/drover-config-version.cmake
  DESTINATION lib/cmake/drover)

install(DIRECTORY jobs/slurm DESTINATION share/drover USE_SOURCE_PERMISSIONS)
# Where Debian's Python looks, if the prefix is /usr.
install(DIRECTORY python/drover DESTINATION lib/python3/dist-packages PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs DESTINATION share/doc/drover PATTERN __pycache__ EXCLUDE)
install(FILES README.md LICENSE DESTINATION share/doc/drover)

# The program writes these itself, so one that is built for a newer CPU than this host's goes without.
foreach(made "man-page;share/man/man1;drover.1" "completion;share/bash-completion/completions;drover")
  list(POP_FRONT made flag folder name)
  set(file ${PROJECT_BINARY_DIR}/${flag}.txt)
  add_custom_command(OUTPUT ${file} DEPENDS drover COMMAND drover --${flag} > ${file} || rm ${file})
  add_custom_target(drover_${flag} ALL DEPENDS ${file})
  install(FILES ${file} DESTINATION ${folder} RENAME ${name} OPTIONAL)
endforeach()

if(NOT DROVER_ARCH STREQUAL native) # A package is for other machines.
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Drover project")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Distributed trainer on parameter servers, over MPI")
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Supervised learning, reinforcement learning and PyTorch scripts, for ${DROVER_ARCH} CPUs.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "python3-cloudpickle, python3-h5py, python3-numpy")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "libboost-program-options-dev, libdnnl-dev, libeigen3-dev, libfmt-dev, libhdf5-dev, libhwloc-dev, libopenmpi-dev, libpng-dev, libturbojpeg0-dev, zlib1g-dev")
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()
