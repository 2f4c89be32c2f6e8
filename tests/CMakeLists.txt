find_package(HDF5 REQUIRED COMPONENTS C)

option(TLRS_FUZZ "Build the libFuzzer target; see scripts/fuzz.sh" OFF)
if(TLRS_FUZZ)
  target_compile_options(tlrseis_internal PRIVATE -fsanitize=fuzzer-no-link)
  add_executable(fuzz_parsers fuzz/fuzz_parsers.c unit/support/parser_probes.c)
  target_link_libraries(fuzz_parsers PRIVATE tlrseis_internal HDF5::HDF5 -fsanitize=fuzzer)
endif()

# The guide's example of a new problem, which is not installed.
add_executable(mdd-windowed ../docs/examples/mdd_windowed.c)
target_link_libraries(mdd-windowed PRIVATE tlrseis_cli)
set_target_properties(mdd-windowed PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

pkg_check_modules(CHECK IMPORTED_TARGET check)
if(NOT CHECK_FOUND)
  message(STATUS "Check was not found: the tests will not be built")
  return()
endif()

file(GLOB support_sources CONFIGURE_DEPENDS unit/support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC tlrseis_internal HDF5::HDF5 PkgConfig::CHECK)
target_compile_definitions(test_support PUBLIC TEST_DATA="${PROJECT_SOURCE_DIR}/data")

file(GLOB suites CONFIGURE_DEPENDS unit/test_*.c)
foreach(suite ${suites})
  get_filename_component(name ${suite} NAME_WE)
  add_executable(${name} ${suite})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
# This suite needs a disk, which the system's temporary folder may not be.
set_tests_properties(test_read_ahead PROPERTIES ENVIRONMENT TMPDIR=${CMAKE_CURRENT_BINARY_DIR}
  SKIP_RETURN_CODE 77)

# These suites also run on each back end and on several ranks. Status 77 means "not on this machine".
find_package(MPI REQUIRED COMPONENTS C)
function(add_variant suite back_end ranks)
  set(name ${suite}_${back_end}_${ranks})
  set(settings TLRS_CPU_KERNELS=${back_end})
  if(back_end STREQUAL cuda)
    set(settings TLRS_TEST_DEVICE=cuda)
  endif()
  if(ranks GREATER 1)
    set(launcher ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe --bind-to none -np ${ranks})
    list(APPEND settings LSAN_OPTIONS=detect_leaks=0) # Open MPI leaks
  endif()
  add_test(NAME ${name} COMMAND ${launcher} $<TARGET_FILE:${suite}>)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${settings}" SKIP_RETURN_CODE 77)
endfunction()
foreach(ranks 1 2 3)
  foreach(back_end portable avx2 avx512 cuda)
    add_variant(test_mdc ${back_end} ${ranks})
  endforeach()
endforeach()
foreach(back_end portable avx2 avx512 cuda)
  add_variant(test_operators ${back_end} 1)
endforeach()
add_variant(test_operators portable 3)
add_variant(test_operators cuda 3)
foreach(back_end portable avx2)
  add_variant(test_svd ${back_end} 1)
endforeach()
add_variant(test_blocks portable 3)
add_variant(test_blocks cuda 1)
add_variant(test_blocks cuda 3)
add_variant(test_dense cuda 1)
add_variant(test_driver portable 3)
add_variant(test_driver cuda 1)
add_variant(test_driver cuda 3)
# Under the sanitizers, CI takes the product of each back end on one rank, and of one on three.
set_tests_properties(test_mdc_portable_2 test_mdc_avx2_2 test_mdc_avx512_1 test_mdc_avx512_2
  test_mdc_portable_3 test_mdc_avx512_3 test_svd_portable_1 test_svd_avx2_1 test_blocks_portable_3
  test_operators_portable_1 test_operators_avx2_1 test_operators_avx512_1
  PROPERTIES LABELS heavy)
