cmake_minimum_required(VERSION 3.19)
project(keygate VERSION 0.1.0 LANGUAGES C
    DESCRIPTION "Forward proxy that keeps API keys away from AI agents")

option(KEYGATE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(KEYGATE_RACE "Build with ThreadSanitizer" OFF)
option(KEYGATE_STRICT "Treat warnings as errors" OFF)
option(KEYGATE_TESTS "Build the unit tests" OFF)
option(KEYGATE_FUZZ "Build the fuzzers, which needs clang and KEYGATE_SANITIZE" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
# The least versions are meant to admit Ubuntu 22.04 and RHEL 9. tools/test-system tries old and new ones.
pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET openssl>=3)
pkg_check_modules(LIBPQ REQUIRED libpq>=13) # Only its headers: it is loaded when a policy names PostgreSQL.
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
    inih>=49 jansson>=2.13 libbrotlidec>=1.0.9 libcares>=1.17 libevent_core>=2.1.10 libidn2>=2.3 libmaxminddb>=1.5
    libnghttp2>=1.43 libpsl>=0.21 libseccomp>=2.4.4 libzstd>=1.4.8 sqlite3>=3.34 yaml-0.1>=0.2.2 zlib>=1.2.11)

add_compile_definitions(_GNU_SOURCE KEYGATE_VERSION="${PROJECT_VERSION}")
add_compile_options(
    -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes
    -Wwrite-strings -Wundef $<$<BOOL:${KEYGATE_STRICT}>:-Werror>)
include(tools/package/hardening.cmake)
if(KEYGATE_TESTS OR KEYGATE_FUZZ OR KEYGATE_RACE)
    add_compile_definitions(KEYGATE_INVARIANTS)
endif()
if(KEYGATE_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -O1)
    add_compile_options(-ftrivial-auto-var-init=pattern) # so that using an unset pointer or length is a crash
    add_link_options(-fsanitize=address,undefined)
elseif(KEYGATE_RACE)
    add_compile_options(-fsanitize=thread)
    add_link_options(-fsanitize=thread)
elseif(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    add_compile_options(-O3 -fno-plt)
    # On x86, GCC would clear and copy structs with `rep`, which is slow to start on so few bytes.
    check_c_compiler_flag(-mstringop-strategy=libcall HAS_STRINGOP_STRATEGY)
    if(HAS_STRINGOP_STRATEGY)
        add_compile_options(-mstringop-strategy=libcall)
    endif()
    include(CheckIPOSupported)
    check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
endif()

file(GLOB_RECURSE proxy_sources CONFIGURE_DEPENDS proxy/*.c)
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS proxy/cli/*.c proxy/jail/*.c)
list(REMOVE_ITEM proxy_sources ${cli_sources})
add_library(proxy STATIC ${proxy_sources})
target_include_directories(proxy PUBLIC include proxy PRIVATE ${PROJECT_BINARY_DIR}/embedded)
target_include_directories(proxy SYSTEM PRIVATE ${LIBPQ_INCLUDE_DIRS})
target_link_libraries(proxy PUBLIC PkgConfig::OPENSSL PkgConfig::LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})

# Turns a file into a list of bytes that C can #include.
function(read_bytes file variable)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} hex HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
    set(${variable} "${bytes}" PARENT_SCOPE)
endfunction()

function(embed file name)
    read_bytes(${PROJECT_SOURCE_DIR}/${file} bytes)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/${name}.inc CONTENT "${bytes}\n")
endfunction()

embed(conf/keygate.ini starter_policy)
embed(conf/openapi.ini openapi_words)
embed(conf/registries.ini registries)
embed(conf/secrets.ini secrets)
embed(conf/usage.ini usage)
embed(proxy/cli/generate/completer.bash bash_completer)
embed(proxy/cli/generate/man_ending.roff manual_ending)

# The same for the files of a pattern, as a table of each one's name and a slice. A NUL follows each slice.
function(embed_table pattern part_of_name table)
    file(GLOB files CONFIGURE_DEPENDS LIST_DIRECTORIES false ${pattern})
    foreach(file IN LISTS files)
        get_filename_component(name ${file} ${part_of_name})
        file(SIZE ${file} size)
        read_bytes(${file} bytes)
        string(APPEND rows "{ \"${name}\", { (const char *)(const unsigned char[]){ ${bytes} 0 }, ${size} } },\n")
    endforeach()
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/${table}.inc CONTENT "${rows}\n")
endfunction()

embed_table(conf/presets/*.ini NAME_WE presets)
embed_table(conf/presets/shared/*.ini NAME_WE shared_by_presets)
embed_table(conf/agents/*.ini NAME_WE agents)
embed_table(proxy/admin/console/[!.]* NAME console)

add_library(cli OBJECT ${cli_sources})
target_include_directories(cli PRIVATE ${PROJECT_BINARY_DIR}/embedded)
target_link_libraries(cli PUBLIC proxy)
add_executable(keygate)
target_link_libraries(keygate PRIVATE cli)

add_subdirectory(tools/bench)
add_subdirectory(tools/package)
add_subdirectory(tools/survey)
if(KEYGATE_TESTS)
    enable_testing()
    add_subdirectory(tests/unit)
    add_subdirectory(tests/faulty)
endif()
if(KEYGATE_TESTS OR KEYGATE_FUZZ)
    add_subdirectory(tests/fuzz)
endif()
