add_executable(keygate-survey survey.c)
target_link_libraries(keygate-survey PRIVATE proxy)
# An optimised link is slow, so only the build with tests makes it unasked.
if(NOT KEYGATE_TESTS)
    set_target_properties(keygate-survey PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
