add_executable(keygate-survey survey.c)
target_link_libraries(keygate-survey PRIVATE proxy)
