# With C++23, GCC 14 and later give PTO-ISA a real bfloat16.
set(options -std=c++23)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # The definition leaves out TCOLARGMAX and its kin, whose header has a static_assert(false).
    set(options -std=c++20 -DTCOLREDUCEIDX_CPU_HPP)
endif()
add_compile_definitions(__CPU_SIM)
add_compile_options(${options} -Og -ffp-contract=off -fno-strict-aliasing -fwrapv)
# Each instruction is then compiled once for each type of tile, so it serves the libraries too.
set(trace "${CMAKE_CURRENT_LIST_DIR}/trace.h")

# Parsing the headers is half of a library's build. PRECOMPILED is a folder that such builds share.
if(PRECOMPILED AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    if(NOT EXISTS "${PRECOMPILED}/trace.h.gch")
        get_directory_property(flags COMPILE_OPTIONS)
        separate_arguments(own_flags NATIVE_COMMAND "${CMAKE_CXX_FLAGS}")
        execute_process(COMMAND_ERROR_IS_FATAL ANY WORKING_DIRECTORY "${CMAKE_BINARY_DIR}"
            COMMAND "${CMAKE_CXX_COMPILER}" ${own_flags} ${flags} -D__CPU_SIM -fPIC -isystem "${PTO_ISA_INCLUDE}"
                -x c++-header "${trace}" -o trace.gch)
        file(MAKE_DIRECTORY "${PRECOMPILED}")
        file(RENAME "${CMAKE_BINARY_DIR}/trace.gch" "${PRECOMPILED}/trace.h.gch")
    endif()
    add_compile_options("-iquote${PRECOMPILED}" "-iquote${CMAKE_CURRENT_LIST_DIR}")
    set(trace trace.h)
endif()
add_compile_options("SHELL:-include \"${trace}\"")
link_libraries(${CMAKE_DL_LIBS})
# A compiler that is not the system's may need a newer C++ library than the one that a process has loaded.
add_link_options(-static-libstdc++ -static-libgcc)

if(NOT BUILD_TESTING)
    function(pto_cpu_sim_st name)
        add_library(${name}_kernel SHARED ${name}_kernel.cpp)
        target_link_options(${name}_kernel PRIVATE LINKER:--exclude-libs,ALL)
    endfunction()
    return()
endif()

# One program holds every testcase, compiled in a few large units: most of the compiler's time goes into
# PTO-ISA's templates, which the kernels share.
add_executable(testcases)
set_target_properties(testcases PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 128)
target_link_libraries(testcases PRIVATE GTest::gtest_main)

function(pto_cpu_sim_st name)
    target_sources(testcases PRIVATE ${name}_kernel.cpp main.cpp)
    add_test(NAME ${name} COMMAND testcases --gtest_filter=${SUITE}.* WORKING_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
endfunction()

function(check_syntax name header source)
    file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${source}")
    add_custom_command(OUTPUT ${name}.checked DEPFILE ${name}.d DEPENDS "${CMAKE_BINARY_DIR}/${name}.cpp" VERBATIM
        COMMAND "${CMAKE_CXX_COMPILER}" ${options} -fsyntax-only -MD -MF ${name}.d -MT ${name}.checked
            -isystem "${PTO_ISA_INCLUDE}" -I "${PROJECT_SOURCE_DIR}" -include _common/${header} ${name}.cpp
        COMMAND "${CMAKE_COMMAND}" -E touch ${name}.checked)
    add_custom_target(${name} DEPENDS ${name}.checked)
endfunction()

list(TRANSFORM TEST_CASES REPLACE "(.+)" "#include \"\\1/\\1_kernel.cpp\"\n" OUTPUT_VARIABLE includes)
string(JOIN "" includes ${includes})
check_syntax(host-pass host_pass.h "${includes}")
# The headers of the real chip: alone, which not every version allows, and with the kernels.
check_syntax(a2a3-headers a2a3.h "")
check_syntax(a2a3-kernels a2a3.h "${includes}")
