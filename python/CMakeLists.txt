find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3 CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${bindings})
target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_core PRIVATE plait fmt::fmt)

if(SKBUILD)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS _core plait LIBRARY DESTINATION plait COMPONENT python)
else()
  # This folder of the build tree can go on PYTHONPATH. Links let an edit to a source take effect without a build.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/plait)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/plait plait/*.py plait/*.pyi)
  foreach(entry ${modules} torch py.typed)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/plait/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()
