# libdrover_parquet.so, if Arrow is found: in pyarrow's wheel, or else as a CMake package.
find_program(DROVER_ARROW_PYTHON NAMES $ENV{PYTHON} python3 DOC "A Python that may have pyarrow")
execute_process(COMMAND ${DROVER_ARROW_PYTHON} -c "import pyarrow; print(pyarrow.__path__[0])"
  OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
file(GLOB arrow_libraries ${wheel}/libarrow.so.* ${wheel}/libparquet.so.*)
if(NOT arrow_libraries)
  find_package(Parquet CONFIG QUIET)
  if(NOT Parquet_FOUND)
    message(STATUS "Arrow was not found, so Parquet files cannot be read; `pip install pyarrow` brings it")
    return()
  endif()
endif()

add_library(drover_parquet MODULE arrow_module.cpp)
set_target_properties(drover_parquet PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  CXX_VISIBILITY_PRESET hidden INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_features(drover_parquet PRIVATE cxx_std_20)
target_compile_definitions(drover_parquet PRIVATE DROVER_VERSION="${PROJECT_VERSION}")
target_include_directories(drover_parquet PRIVATE ${PROJECT_BINARY_DIR}/include/drover_core
  ${PROJECT_BINARY_DIR}/include/drover_workers)
if(arrow_libraries)
  target_include_directories(drover_parquet SYSTEM PRIVATE ${wheel}/include)
  target_link_libraries(drover_parquet PRIVATE ${arrow_libraries})
  set_target_properties(drover_parquet PROPERTIES INSTALL_RPATH ${wheel})
else()
  target_link_libraries(drover_parquet PRIVATE Parquet::parquet_shared)
endif()
install(TARGETS drover_parquet DESTINATION lib/drover)
