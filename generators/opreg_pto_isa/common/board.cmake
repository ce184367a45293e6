# Each testcase is a kernel library and a program, with the compiler options of PTO-ISA's tests/npu.
set(cann "$ENV{ASCEND_HOME_PATH}")
if(NOT cann)
    message(FATAL_ERROR "ASCEND_HOME_PATH is not set; source CANN's set_env.sh")
endif()

# After project(), as in PTO-ISA: CMake's probes of a compiler do not suit bisheng.
set(CMAKE_CXX_COMPILER bisheng)
set(CMAKE_LINK_DEPENDS_USE_LINKER FALSE)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-O2 -std=c++17 -Wno-macro-redefined -Wno-ignored-attributes)
# CANN may have older PTO-ISA headers. Without SYSTEM, they would be found before those of PTO_ISA_INCLUDE.
include_directories(SYSTEM "${cann}/include" "${cann}/pkg_inc" "${cann}/pkg_inc/profiling"
    "${cann}/pkg_inc/runtime" "${cann}/pkg_inc/runtime/runtime")
link_directories("${cann}/lib64")

set(a2a3_options --cce-aicore-arch=dav-c220-vec -DMEMORY_BASE)
set(a5_options --cce-aicore-arch=dav-c310-vec -DREGISTER_BASE)

function(pto_vec_st name)
    add_library(${name}_kernel SHARED ${name}_kernel.cpp)
    target_compile_options(${name}_kernel PRIVATE -xcce -Xhost-start -Xhost-end ${${ARCH}_options}
        "SHELL:-mllvm -cce-aicore-stack-size=0x8000"
        "SHELL:-mllvm -cce-aicore-function-stack-size=0x8000"
        "SHELL:-mllvm -cce-aicore-record-overflow=true"
        "SHELL:-mllvm -cce-aicore-addr-transform"
        "SHELL:-mllvm -cce-aicore-dcci-insert-for-scalar=false")
    target_link_options(${name}_kernel PRIVATE --cce-fatobj-link)
    target_link_libraries(${name}_kernel PRIVATE runtime ascendcl)
    if(NOT BUILD_TESTING)
        return()
    endif()
    add_executable(${name} main.cpp)
    target_compile_options(${name} PRIVATE -xc++)
    target_link_libraries(${name} PRIVATE
        ${name}_kernel runtime stdc++ ascendcl m tiling_api platform c_sec dl nnopbase GTest::gtest_main pthread)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
    set_tests_properties(${name} PROPERTIES RESOURCE_GROUPS boards:1)
endfunction()
