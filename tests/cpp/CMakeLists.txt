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
