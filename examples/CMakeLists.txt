# Builds against an installed plait: cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(plait_examples LANGUAGES CXX)
find_package(plait REQUIRED)

foreach(example digits pytorch_weights)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE plait::plait)
endforeach()
