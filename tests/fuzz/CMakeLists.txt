# Only the parsers' own sources, so that the instrumented build is short. run.sh builds it.
file(GLOB_RECURSE parsers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/workers/data/*.cpp)
foreach(name error files hdf5 checksum spec text)
  list(APPEND parsers ${PROJECT_SOURCE_DIR}/core/${name}.cpp)
endforeach()
if(NOT DROVER_SANITIZE MATCHES fuzzer)
  set(parsers "") # The target is then there only for clang-tidy.
endif()

add_executable(fuzz_parsers EXCLUDE_FROM_ALL parsers.cpp ${parsers})
target_include_directories(fuzz_parsers PRIVATE
  $<TARGET_PROPERTY:drover_workers,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(fuzz_parsers PRIVATE FastFloat::fast_float fmt::fmt HDF5::HDF5
  nlohmann_json::nlohmann_json ZLIB::ZLIB ${drover_iconv})
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
