# The benchmark's load generator. It shares no code with the proxy that it measures.
add_executable(keygate-load
    load/connection.c
    load/crowd.c
    load/main.c
    load/options.c
    load/response.c
    load/script.c
    load/tally.c)
target_link_libraries(keygate-load PRIVATE PkgConfig::OPENSSL)
