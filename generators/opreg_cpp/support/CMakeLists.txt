cmake_minimum_required(VERSION 3.21)
project(opreg_cpp CXX)

# The kernels are headers. Link this target and include "ops/<op>.h".
add_library(opreg_kernels INTERFACE)
target_include_directories(opreg_kernels INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(opreg_kernels INTERFACE cxx_std_17)
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

find_package(GTest REQUIRED)
enable_testing()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_compile_options(-O2 -Wall -Wextra)

add_library(test_support OBJECT tests/support/kernel_test.cpp)
target_link_libraries(test_support PUBLIC opreg_kernels GTest::gtest_main)
target_precompile_headers(test_support PRIVATE tests/support/kernel_test.h)

file(GLOB sources CONFIGURE_DEPENDS tests/*_test.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  target_precompile_headers(${name} REUSE_FROM test_support)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
