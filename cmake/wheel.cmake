# What goes into the Python package beside its sources. `make wheel` has auditwheel add the small libraries.
install(TARGETS _core plait LIBRARY DESTINATION plait COMPONENT python)
install(PROGRAMS ${openblas_library} DESTINATION plait COMPONENT python)
install(DIRECTORY ${package}/ DESTINATION plait COMPONENT python FILES_MATCHING PATTERN *.pyi PATTERN torch EXCLUDE
                                                                 PATTERN __pycache__ EXCLUDE)
install(FILES ${package}/descriptions.json DESTINATION plait COMPONENT python)

# auditwheel would rename the OpenMP runtime. Under its own name, which is also that of PyTorch's copy, the first to be
# loaded serves both, and so they share one pool of threads.
if(OpenMP_gomp_LIBRARY)
  file(REAL_PATH ${OpenMP_gomp_LIBRARY} runtime)
  install(PROGRAMS ${runtime} DESTINATION plait RENAME libgomp.so.1 COMPONENT python)
endif()

# The notices of what is linked in or bundled, from where Debian keeps them.
set(notices ${SKBUILD_METADATA_DIR}/licenses/bundled)
foreach(name llvm-19-dev libdlpack-dev libfmt-dev libgomp1 libprotozero-dev libsleef-dev libxxhash-dev libzstd-dev
             nlohmann-json3-dev)
  install(FILES /usr/share/doc/${name}/copyright DESTINATION ${notices} RENAME ${name} COMPONENT python OPTIONAL)
endforeach()
foreach(name nanobind scipy_openblas32)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import importlib.metadata as m; print(end=str(next(
                                       file for file in m.files('${name}') if file.stem == 'LICENSE').locate()))"
    OUTPUT_VARIABLE notice COMMAND_ERROR_IS_FATAL ANY)
  install(FILES ${notice} DESTINATION ${notices} RENAME ${name} COMPONENT python)
endforeach()
