# What makes a memory error in keygate harder to exploit. Every target gets it, so the tests run on it too.
include(CheckCCompilerFlag)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-fstack-protector-strong -fstack-clash-protection)
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,-z,separate-code)
# The sanitizers' tables have a quarter of a million addresses, which would be relocated at each start.
add_link_options($<IF:$<BOOL:${KEYGATE_SANITIZE}>,-no-pie,-pie>)

# Marks for the processor's checks on calls and returns: one flag for x86, another for ARM.
foreach(flag -fcf-protection=full -mbranch-protection=standard)
    string(MAKE_C_IDENTIFIER "HAS${flag}" supported)
    check_c_compiler_flag(${flag} ${supported})
    if(${supported})
        add_compile_options(${flag})
    endif()
endforeach()

# It needs the optimiser, and hides calls from the sanitizers. Level 3 is not safe with malloc_usable_size(),
# by which freed memory is wiped.
if(NOT KEYGATE_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()
