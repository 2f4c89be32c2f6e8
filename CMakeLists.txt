cmake_minimum_required(VERSION 3.20)
project(tlrseis VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Seismic inversion on tile low-rank frequency slices")

option(TLRS_CUDA "Build the GPU back end when the CUDA Toolkit is found" ON)
option(TLRS_TESTS "Build the tests when Check is found" ON)
option(TLRS_WERROR "Treat warnings in the source as errors" OFF)
option(TLRS_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Strict C11 forbids fused multiply-adds and makes every complex product a library call.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-ffp-contract=fast;-fno-math-errno;-fno-trapping-math>"
  "$<$<COMPILE_LANG_AND_ID:C,GNU>:-fcx-limited-range>")
add_compile_definitions(_GNU_SOURCE)
# No path of the source tree ends up in a binary, and the shared library drops what it never calls.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C>:-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=;-ffunction-sections;-fdata-sections>")
if(TLRS_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitizers}>")
  add_link_options(${sanitizers})
endif()

if(TLRS_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
      set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90-real 90-virtual)
    endif()
    enable_language(CUDA)
    set(CMAKE_CUDA_STANDARD 17)
    set(TLRS_HAVE_CUDA ON)
  endif()
endif()

# In a wheel, the programs and their files go to the environment's own bin and share.
if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
  set(CMAKE_INSTALL_DATAROOTDIR ${SKBUILD_DATA_DIR}/share)
endif()
include(GNUInstallDirs)
# Installed programs find libraries from modules or conda without LD_LIBRARY_PATH.
option(CMAKE_INSTALL_RPATH_USE_LINK_PATH "Record the folders of the libraries in what is installed" ON)

include(lib/package/dependencies.cmake)
add_subdirectory(lib)
add_subdirectory(apps)
add_subdirectory(lib/package)
if(TLRS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
