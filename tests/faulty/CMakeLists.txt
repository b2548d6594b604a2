# keygate, from the same objects, with an allocator that a test can make fail.
add_executable(keygate-faulty allocator.c)
target_link_libraries(keygate-faulty PRIVATE cli)
target_link_options(keygate-faulty PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=strndup
    LINKER:--wrap=CRYPTO_set_mem_functions)

# Clocks that a test can move. It is preloaded into every build, so it has no sanitizer of its own.
add_library(clocks MODULE clocks.c)
set_target_properties(clocks PROPERTIES LINK_OPTIONS "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(clocks PRIVATE -fno-sanitize=all)
add_dependencies(keygate clocks)
