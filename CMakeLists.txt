cmake_minimum_required(VERSION 3.25)
project(plait VERSION 0.1.0 DESCRIPTION "Composable function transforms" LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Clang would warn of the inside of libstdc++ 12's stable_sort.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

option(PLAIT_BUILD_TESTS "Build the C++ tests and benchmarks" OFF)
option(PLAIT_BUILD_PYTHON "Build the Python extension" OFF)
option(PLAIT_BUNDLE_OPENBLAS "Bundle scipy-openblas32 instead of using the system's OpenBLAS" ${PLAIT_BUILD_PYTHON})

if(PLAIT_BUILD_PYTHON OR PLAIT_BUNDLE_OPENBLAS)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
find_package(fmt REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PkgConfig REQUIRED)
pkg_check_modules(SLEEF REQUIRED sleef)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_path(JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
include(cmake/llvm.cmake)
include(cmake/openblas.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(plait SHARED ${sources})
add_library(plait::plait ALIAS plait)
target_compile_features(plait PUBLIC cxx_std_20)
target_compile_options(plait PRIVATE -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
                                     -fno-semantic-interposition)
target_include_directories(plait PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE src)
target_include_directories(plait SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${openblas_headers}
                                                ${PROTOZERO_INCLUDE_DIR} ${DLPACK_INCLUDE_DIR} ${JSON_INCLUDE_DIR})
# Only generated code calls SLEEF, so the linker sees no use of it.
target_link_libraries(plait PRIVATE ${llvm_libraries} ${openblas_library} fmt::fmt OpenMP::OpenMP_CXX PkgConfig::XXHASH
                                    -Wl,--push-state,--no-as-needed ${SLEEF_LINK_LIBRARIES} -Wl,--pop-state)
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(plait PRIVATE LINKER:--as-needed,--gc-sections,--version-script=${exports})
# The file that is tested is the file that is installed.
set_target_properties(plait PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON
                                       BUILD_WITH_INSTALL_RPATH ON)

# The loops that run between generated kernels are worth optimizing in every build.
file(GLOB_RECURSE hot_sources CONFIGURE_DEPENDS src/cpu/runtime/*.cpp src/cpu/library/scans.cpp src/cpu/library/sort.cpp)
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS -O2)

include(cmake/install.cmake)

if(PLAIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(bench)
endif()
if(PLAIT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
