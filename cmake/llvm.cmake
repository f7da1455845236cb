# LLVM's code generator for the host, as static libraries. Triton, JAX, numba and Mesa bring LLVMs of their own, so
# plait's has to stay out of their sight: see exports.map.
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)
if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "plait needs LLVM 19, but found ${LLVM_PACKAGE_VERSION} in ${LLVM_DIR}. Set LLVM_DIR.")
endif()
llvm_map_components_to_libnames(llvm_libraries BitWriter DebugInfoDWARF Object OrcJIT ScalarOpts ${LLVM_NATIVE_ARCH}CodeGen)
