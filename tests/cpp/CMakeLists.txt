find_package(GTest REQUIRED)

# One executable for each folder.
file(GLOB folders LIST_DIRECTORIES true CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(${folder}_tests ${sources})
    target_include_directories(${folder}_tests PRIVATE ${PROJECT_SOURCE_DIR}/src .)
    target_link_libraries(${folder}_tests PRIVATE plait fmt::fmt GTest::gtest_main GTest::gmock)
    add_test(NAME ${folder} COMMAND ${folder}_tests)
  endif()
endforeach()

# The generated code for narrower vectors, on a host that has wider ones.
foreach(folder compiler cpu)
  add_test(NAME ${folder}_avx2 COMMAND ${folder}_tests)
  set_tests_properties(${folder}_avx2 PROPERTIES ENVIRONMENT PLAIT_DISABLE_FEATURES=avx512f)
endforeach()
