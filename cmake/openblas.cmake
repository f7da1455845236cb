# Sets `openblas_library` and `openblas_headers`.
#
# plait confines OpenBLAS to the calling thread, and that setting is the whole library's. So the bundled copy, which is
# that of the Python package scipy-openblas32, gets a file name and symbols that no other library can share.
if(NOT PLAIT_BUNDLE_OPENBLAS)
  pkg_check_modules(OPENBLAS REQUIRED openblas)
  set(openblas_library ${OPENBLAS_LINK_LIBRARIES})
  set(openblas_headers ${OPENBLAS_INCLUDE_DIRS})
  return()
endif()

set(openblas_headers ${PROJECT_BINARY_DIR}/openblas)
set(openblas_library ${PROJECT_BINARY_DIR}/libplait_openblas.so)

execute_process(COMMAND ${Python_EXECUTABLE} -c "import scipy_openblas32 as package; print(package.__path__[0], end='')"
                OUTPUT_VARIABLE openblas_package COMMAND_ERROR_IS_FATAL ANY)
set(original ${openblas_package}/lib/libscipy_openblas.so)
if(NOT "${original}" IS_NEWER_THAN "${openblas_library}")
  return()
endif()

execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only --just-symbols ${original} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)

# The headers map the usual names to the new ones.
string(REPLACE scipy_ "" plain_names "${symbols}")
string(REGEX REPLACE "([^\n]+)\n" "#define \\1 plait_\\1\n" definitions "${plain_names}")
file(WRITE ${openblas_headers}/plait_names.h "#pragma once\n${definitions}")
foreach(header cblas.h lapack.h lapacke_mangling.h openblas_config.h)
  file(READ ${openblas_package}/include/${header} text)
  string(REPLACE scipy_ "" text "${text}")
  file(WRITE ${openblas_headers}/${header} "#include \"plait_names.h\"\n${text}")
endforeach()

string(REGEX REPLACE "([^\n]+)\n" "\\1 plait_\\1\n" renamings "${symbols}")
string(REPLACE plait_scipy_ plait_ renamings "${renamings}")
file(WRITE ${openblas_headers}/renamings.txt "${renamings}")
cmake_path(GET Python_EXECUTABLE PARENT_PATH scripts)
find_program(patchelf patchelf HINTS ${scripts} NO_CACHE REQUIRED)
execute_process(COMMAND ${patchelf} --rename-dynamic-symbols ${openblas_headers}/renamings.txt --output
                        ${openblas_headers}/renamed.so ${original} COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${patchelf} --set-soname libplait_openblas.so ${openblas_headers}/renamed.so
                COMMAND_ERROR_IS_FATAL ANY)
file(RENAME ${openblas_headers}/renamed.so ${openblas_library})
