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

get_target_property(api_sources tlrseis_internal SOURCES)
list(FILTER api_sources INCLUDE REGEX "/api/[^/]+\\.c$")
add_library(tlrseis SHARED ${api_sources})
target_link_libraries(tlrseis PRIVATE tlrseis_internal)
target_include_directories(tlrseis INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib/include>)
list(TRANSFORM exports PREPEND "LINKER:--undefined=" OUTPUT_VARIABLE keep_exports)
target_link_options(tlrseis PRIVATE ${keep_exports} "LINKER:--gc-sections,--as-needed"
                    "LINKER:--version-script=${exports_file}")
set_target_properties(tlrseis PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports_file}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tlrseis)
install(TARGETS tlrseis EXPORT tlrseis INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${header} TYPE INCLUDE)
install(EXPORT tlrseis NAMESPACE tlrseis:: FILE tlrseisConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(tlrseisConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tlrseisConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tlrseis.pc.in tlrseis.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tlrseis.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(PROGRAMS ${PROJECT_SOURCE_DIR}/scripts/slurm/tlrseis-submit TYPE BIN)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/scripts/slurm DESTINATION share/tlrseis
        USE_SOURCE_PERMISSIONS FILES_MATCHING PATTERN *.sh)
set(submit ${PROJECT_SOURCE_DIR}/scripts/slurm/tlrseis-submit)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${submit})
execute_process(COMMAND ${submit} --help OUTPUT_VARIABLE submit_help)
string(REPLACE "-" "\\-" submit_help "${submit_help}")
configure_file(${submit}.1.in tlrseis-submit.1 @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tlrseis-submit.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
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
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS openmpi-bin)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
