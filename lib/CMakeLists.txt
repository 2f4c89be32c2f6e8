find_package(OpenMP REQUIRED COMPONENTS C)
find_package(MPI REQUIRED COMPONENTS C)
find_package(HDF5 1.10.5 REQUIRED COMPONENTS C HL)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Iconv REQUIRED)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(FFTW REQUIRED IMPORTED_TARGET fftw3f fftw3)
pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)
# Debian keeps LAPACKE in a library of its own; most other builds of OpenBLAS contain it.
find_library(LAPACKE_LIBRARY NAMES lapacke openblas HINTS ${OPENBLAS_LIBRARY_DIRS} REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tlrseis_internal STATIC ${sources})
target_include_directories(tlrseis_internal PUBLIC . include)
target_compile_definitions(tlrseis_internal PUBLIC TLRS_VERSION="${PROJECT_VERSION}")
target_link_libraries(tlrseis_internal
  PUBLIC OpenMP::OpenMP_C PkgConfig::OPENBLAS m
  PRIVATE Threads::Threads MPI::MPI_C HDF5::HDF5 hdf5::hdf5_hl ZLIB::ZLIB Iconv::Iconv
          PkgConfig::LIBZIP PkgConfig::FFTW ${LAPACKE_LIBRARY} ${CMAKE_DL_LIBS})
if(TLRS_WERROR)
  target_compile_options(tlrseis_internal PRIVATE $<$<COMPILE_LANGUAGE:C>:-Werror>)
endif()

# Without these, MAT 5 input and PNG output are refused with a message.
foreach(optional matio libpng)
  string(TOUPPER ${optional} name)
  option(TLRS_${name} "Use ${optional} when it is found" ON)
  if(TLRS_${name})
    pkg_check_modules(${name} IMPORTED_TARGET ${optional})
  endif()
  if(TLRS_${name} AND ${name}_FOUND)
    target_compile_definitions(tlrseis_internal PUBLIC TLRS_HAVE_${name}="${${name}_VERSION}")
    target_link_libraries(tlrseis_internal PRIVATE PkgConfig::${name})
  endif()
endforeach()

# Only these files use wider instructions, and they are chosen at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(backend/cpu/kernels_avx2.c compress/cpu/thin_avx2.c
    PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  set_source_files_properties(backend/cpu/kernels_avx512.c compress/cpu/thin_avx512.c
    PROPERTIES COMPILE_OPTIONS "-mavx512f;-mfma")
endif()

# Checks on every pointer keep the kernels' sums out of the registers, and slow them 50 times.
# Their addresses, indices and integers are still checked.
if(TLRS_SANITIZE)
  file(GLOB kernels backend/cpu/kernels_*.c backend/cpu/folded_dft.c compress/cpu/thin_*.c)
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -O2
    -fno-sanitize=pointer-overflow,null,alignment,object-size -fno-sanitize-address-use-after-scope)
endif()

# The runtime is static and cuBLAS and cuFFT are opened on demand, so no CUDA library is needed
# to start a program.
if(TLRS_HAVE_CUDA)
  find_package(CUDAToolkit 11.8 REQUIRED)
  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS *.cu)
  list(FILTER cuda_sources EXCLUDE REGEX "/cuda/hopper/[^/]*$")
  target_sources(tlrseis_internal PRIVATE ${cuda_sources})
  target_compile_definitions(tlrseis_internal PUBLIC TLRS_HAVE_CUDA)
  set_source_files_properties(backend/cuda/device.cu PROPERTIES COMPILE_DEFINITIONS
    "TLRS_CUDA_VERSION=\"${CUDAToolkit_VERSION}\";TLRS_CUDA_LIBRARY_DIR=\"${CUDAToolkit_LIBRARY_DIR}\"")
  set(cuda_options
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra;-Xfatbin=-compress-all>"
    "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${TLRS_WERROR}>>:-Werror=all-warnings>")
  target_compile_options(tlrseis_internal PRIVATE "${cuda_options}")
  # These files use instructions that only Hopper has, whatever the other files are built for.
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.3)
    file(GLOB hopper_sources CONFIGURE_DEPENDS backend/cuda/hopper/*.cu)
    add_library(tlrseis_hopper OBJECT ${hopper_sources})
    set_target_properties(tlrseis_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
    target_include_directories(tlrseis_hopper PRIVATE . include)
    target_compile_options(tlrseis_hopper PRIVATE "${cuda_options}" -gencode=arch=compute_90a,code=sm_90a)
    target_sources(tlrseis_internal PRIVATE $<TARGET_OBJECTS:tlrseis_hopper>)
    target_compile_definitions(tlrseis_internal PRIVATE TLRS_HAVE_HOPPER)
  endif()
endif()
