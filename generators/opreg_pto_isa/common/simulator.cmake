# One program holds every testcase, compiled in a few large units: most of the compiler's time goes into
# PTO-ISA's templates, which the kernels share.
add_executable(testcases)
set_target_properties(testcases PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 64)
target_link_libraries(testcases PRIVATE GTest::gtest_main ${CMAKE_DL_LIBS})
target_compile_definitions(testcases PRIVATE __CPU_SIM)

# With C++23, GCC 13 and later have a real bfloat16.
set(standard -std=c++23)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    set(standard -std=c++20)
    # Leaves out TCOLARGMAX and its kin, whose header has a static_assert(false).
    target_compile_definitions(testcases PRIVATE TCOLREDUCEIDX_CPU_HPP)
endif()
target_compile_options(testcases PRIVATE ${standard} -Og -ffp-contract=off -fno-strict-aliasing -fwrapv
    "SHELL:-include \"${CMAKE_CURRENT_LIST_DIR}/trace.h\"")

function(pto_cpu_sim_st name)
    target_sources(testcases PRIVATE ${name}_kernel.cpp main.cpp)
    add_test(NAME ${name} COMMAND testcases --gtest_filter=${SUITE}.* WORKING_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
endfunction()

# The target a2a3 checks the same kernels against the headers of the real chip.
list(TRANSFORM TEST_CASES REPLACE "(.+)" "#include \"\\1/\\1_kernel.cpp\"\n" OUTPUT_VARIABLE includes)
string(JOIN "" includes ${includes})
file(CONFIGURE OUTPUT a2a3.cpp CONTENT "${includes}")
add_custom_command(OUTPUT a2a3.checked DEPFILE a2a3.d DEPENDS "${CMAKE_BINARY_DIR}/a2a3.cpp" VERBATIM
    COMMAND "${CMAKE_CXX_COMPILER}" ${standard} -fsyntax-only -MD -MF a2a3.d -MT a2a3.checked
        -isystem "${PTO_ISA_INCLUDE}" -I "${PROJECT_SOURCE_DIR}" -include "${CMAKE_CURRENT_LIST_DIR}/a2a3.h" a2a3.cpp
    COMMAND "${CMAKE_COMMAND}" -E touch a2a3.checked)
add_custom_target(a2a3 ALL DEPENDS a2a3.checked)
