# libplait is a shared library that keeps its dependencies private, so there are none to find.
include(${CMAKE_CURRENT_LIST_DIR}/plait-targets.cmake)
