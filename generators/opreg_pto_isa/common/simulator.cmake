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

function(check_against_a2a3 name source)
    file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${source}")
    add_custom_command(OUTPUT ${name}.checked DEPFILE ${name}.d DEPENDS "${CMAKE_BINARY_DIR}/${name}.cpp" VERBATIM
        COMMAND "${CMAKE_CXX_COMPILER}" ${standard} -fsyntax-only -MD -MF ${name}.d -MT ${name}.checked
            -isystem "${PTO_ISA_INCLUDE}" -I "${PROJECT_SOURCE_DIR}" -include _common/a2a3.h ${name}.cpp
        COMMAND "${CMAKE_COMMAND}" -E touch ${name}.checked)
    add_custom_target(${name} DEPENDS ${name}.checked)
endfunction()

# These targets use the headers of the real chip: alone, which not every version allows, and with the kernels.
list(TRANSFORM TEST_CASES REPLACE "(.+)" "#include \"\\1/\\1_kernel.cpp\"\n" OUTPUT_VARIABLE includes)
string(JOIN "" includes ${includes})
check_against_a2a3(a2a3-headers "")
check_against_a2a3(a2a3-kernels "${includes}")
