# The shared library, and all that `cmake --install` and CPack deliver.
include(CMakePackageConfigHelpers)

# The library exports the functions that its header declares, and holds only the code they need.
set(header ${PROJECT_SOURCE_DIR}/lib/include/tlrseis.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} declarations REGEX "^[a-z].*tlrs_[a-z0-9_]+\\(")
string(REGEX MATCHALL "tlrs_[a-z0-9_]+\\(" exports "${declarations}")
string(REPLACE "(" "" exports "${exports}")
set(exports_file ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${exports_file} CONTENT "{ global: ${exports}; local: *; };\n")

# CMake wants one source. The linker takes the rest from the static library, by the exports' names.
add_library(tlrseis SHARED ${PROJECT_SOURCE_DIR}/lib/api/guards.c)
target_link_libraries(tlrseis PRIVATE tlrseis_internal)
target_include_directories(tlrseis INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib/include>)
list(TRANSFORM exports PREPEND "LINKER:--undefined=" OUTPUT_VARIABLE keep_exports)
target_link_options(tlrseis PRIVATE ${keep_exports} "LINKER:--gc-sections,--as-needed"
                    "LINKER:--version-script=${exports_file}")
set_target_properties(tlrseis PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports_file}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(SKBUILD)
  # A wheel holds no links, so the library's one file takes the soname.
  set_target_properties(tlrseis PROPERTIES VERSION 0)
  install(TARGETS tlrseis LIBRARY DESTINATION tlrseis NAMELINK_SKIP)
else()
  set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tlrseis)
  install(TARGETS tlrseis EXPORT tlrseis INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(FILES ${header} TYPE INCLUDE)
  install(EXPORT tlrseis NAMESPACE tlrseis:: FILE tlrseisConfig.cmake DESTINATION ${package_folder})
  write_basic_package_version_file(tlrseisConfigVersion.cmake COMPATIBILITY SameMajorVersion)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tlrseisConfigVersion.cmake DESTINATION ${package_folder})

  file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(tlrseis.pc.in tlrseis.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tlrseis.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

install(DIRECTORY ${PROJECT_SOURCE_DIR}/scripts/slurm DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/tlrseis
        USE_SOURCE_PERMISSIONS FILES_MATCHING PATTERN *.sh)

# Installs a script as a program, with its --help as its manual page.
function(install_script path name purpose)
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/${name})
  configure_file(${PROJECT_SOURCE_DIR}/scripts/${path} ${copy} COPYONLY)
  execute_process(COMMAND ${copy} --help OUTPUT_VARIABLE help)
  string(REPLACE "-" "\\-" help "${help}")
  configure_file(script.1.in ${name}.1 @ONLY)
  install(PROGRAMS ${copy} TYPE BIN)
  install(FILES ${copy}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endfunction()
install_script(slurm/tlrseis-submit tlrseis-submit
               "Submit import, compression, solution and export as one chain of Slurm jobs.")
install_script(plot.py seis-plot "Draw gathers, an image, slices or a kernel.")
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)

set(TLRS_PACKAGER "tlrseis" CACHE STRING "The Maintainer field of the .deb")
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT ${TLRS_PACKAGER})
set(CPACK_PACKAGE_DESCRIPTION
    "Programs and a C library for Marchenko redatuming and multi-dimensional deconvolution.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "openmpi-bin, python3-h5py, python3-matplotlib")
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
