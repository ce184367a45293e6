# Installs GoogleTest for a machine that has none, and does nothing on a machine that has.
cmake_minimum_required(VERSION 3.24)
project(provide_googletest CXX)

find_package(GTest QUIET)
if(GTest_FOUND)
  return()
endif()

# A build machine often reaches its package registries and nothing else, so apt's sources come first.
# With lists of its own, apt needs no root and leaves the system as it was.
find_program(APT_GET apt-get)
if(APT_GET)
  set(apt ${CMAKE_BINARY_DIR}/apt)
  set(apt_get ${APT_GET} -qq -o Dir::State::Lists=${apt}/lists -o Dir::Cache=${apt})
  file(MAKE_DIRECTORY ${apt}/lists/partial)
  execute_process(COMMAND ${apt_get} update)
  execute_process(COMMAND ${apt_get} download googletest WORKING_DIRECTORY ${apt} COMMAND_ERROR_IS_FATAL ANY)
  file(GLOB package ${apt}/googletest_*.deb)
  execute_process(COMMAND dpkg-deb --extract ${package} ${apt} COMMAND_ERROR_IS_FATAL ANY)
  set(FETCHCONTENT_SOURCE_DIR_GOOGLETEST ${apt}/usr/src/googletest)
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
option(BUILD_GMOCK "" OFF)
include(FetchContent)
FetchContent_Declare(googletest
  URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz
  URL_HASH SHA256=7b42b4d6ed48810c5362c265a17faebe90dc2373c885e5216439d37927f02926)
FetchContent_MakeAvailable(googletest)
