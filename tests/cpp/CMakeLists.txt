find_package(GTest REQUIRED)

# One executable for each folder.
file(GLOB folders LIST_DIRECTORIES true CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders aarch64)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(${folder}_tests ${sources})
    target_include_directories(${folder}_tests PRIVATE ${PROJECT_SOURCE_DIR}/src .)
    target_link_libraries(${folder}_tests PRIVATE plait fmt::fmt GTest::gtest_main GTest::gmock)
    add_test(NAME ${folder} COMMAND ${folder}_tests)
  endif()
endforeach()

# Errors name the caller's line only if it has a line table.
target_compile_options(reliability_tests PRIVATE -g1)
# The library does not export these.
target_sources(reliability_tests PRIVATE ${PROJECT_SOURCE_DIR}/src/core/static_guards.cpp)

# The generated code for narrower vectors, on a host that has wider ones.
foreach(folder compiler cpu)
  add_test(NAME ${folder}_avx2 COMMAND ${folder}_tests)
  set_tests_properties(${folder}_avx2 PROPERTIES ENVIRONMENT PLAIT_DISABLE_FEATURES=avx512f)
endforeach()

# The library's own object files, less the two that the test replaces, with LLVM's code generator for AArch64.
llvm_map_components_to_libnames(aarch64_libraries AArch64CodeGen)
add_executable(aarch64_tests aarch64/kernels.cpp "$<FILTER:$<TARGET_OBJECTS:plait>,EXCLUDE,/jit/(host|loader)[.]cpp>")
target_include_directories(aarch64_tests PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src .)
target_include_directories(aarch64_tests SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(aarch64_tests PRIVATE ${aarch64_libraries} $<TARGET_PROPERTY:plait,LINK_LIBRARIES>
                                            GTest::gtest_main GTest::gmock)
add_test(NAME aarch64 COMMAND aarch64_tests)
