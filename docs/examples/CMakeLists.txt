cmake_minimum_required(VERSION 3.20)
project(solve LANGUAGES C)

find_package(tlrseis 0.1 REQUIRED)
add_executable(solve solve.c)
target_link_libraries(solve PRIVATE tlrseis::tlrseis m)
add_executable(mdd mdd.c)
target_link_libraries(mdd PRIVATE tlrseis::tlrseis m)
