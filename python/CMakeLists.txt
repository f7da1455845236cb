execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3 CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${bindings})
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import numpy; print(end=numpy.get_include())"
                OUTPUT_VARIABLE numpy_headers COMMAND_ERROR_IS_FATAL ANY)
target_include_directories(_core SYSTEM PRIVATE ${numpy_headers})
target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)
# The GIL guards static variables. A thread that waited for one with the GIL would stop the thread that is importing it.
target_compile_options(_core PRIVATE -fno-threadsafe-statics)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_source_files_properties(bindings/module.cpp PROPERTIES COMPILE_DEFINITIONS PLAIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE plait fmt::fmt)

# This folder of the build tree can go on PYTHONPATH. Links let an edit to a source take effect without a build.
set(package ${CMAKE_CURRENT_BINARY_DIR}/plait)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/plait plait/*.py)
foreach(entry ${modules} torch py.typed)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/plait/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

file(GLOB_RECURSE operators CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/plait/ops/*.h
     ${PROJECT_SOURCE_DIR}/src/ops/*.cpp)
set(describer ${PROJECT_SOURCE_DIR}/tools/describe_operators.py)
add_custom_command(
  OUTPUT ${package}/descriptions.json
  COMMAND ${Python_EXECUTABLE} -B ${describer} ${package}/descriptions.json
  DEPENDS ${describer} ${operators})
target_sources(_core PRIVATE ${package}/descriptions.json)

list(TRANSFORM modules PREPEND plait/)
set(stub_writer ${PROJECT_SOURCE_DIR}/tools/write_stubs.py)
add_custom_command(
  OUTPUT ${package}/__init__.pyi
  COMMAND ${CMAKE_COMMAND} -E env --modify PYTHONPATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}
          ${Python_EXECUTABLE} -B ${stub_writer} ${package}
  DEPENDS _core plait ${package}/descriptions.json plait/_core.pyi ${modules} ${stub_writer})
add_custom_target(stubs ALL DEPENDS ${package}/__init__.pyi)

if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/wheel.cmake)
endif()
