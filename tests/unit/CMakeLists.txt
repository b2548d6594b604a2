pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB unit_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${unit_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE proxy PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name})
endforeach()

# The proxy only decodes brotli. The zlib and zstd libraries that it links hold their encoders already.
pkg_check_modules(BROTLI_ENCODER REQUIRED IMPORTED_TARGET libbrotlienc)
target_link_libraries(test_scrubber_property PRIVATE PkgConfig::BROTLI_ENCODER)
target_link_libraries(test_search PRIVATE PkgConfig::BROTLI_ENCODER)

target_link_options(test_wiping PRIVATE LINKER:--wrap=free)

# It looks into the database behind the store's back.
target_include_directories(test_store SYSTEM PRIVATE ${LIBPQ_INCLUDE_DIRS})
target_link_libraries(test_store PRIVATE ${LIBPQ_LINK_LIBRARIES})

# AWS's published cases lie beside the checkout. Without them the other tests run, and ctest reports a skip.
target_compile_definitions(test_sigv4 PRIVATE SIGV4_CASES="${PROJECT_SOURCE_DIR}/../shared/data/sigv4")
set_tests_properties(test_sigv4 PROPERTIES SKIP_RETURN_CODE 77)
