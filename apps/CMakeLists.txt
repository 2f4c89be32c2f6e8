if(TLRS_WERROR)
  add_compile_options($<IF:$<COMPILE_LANGUAGE:C>,-Werror,-Werror=all-warnings>)
endif()

file(GLOB shared_sources CONFIGURE_DEPENDS cli/*.c)
add_library(tlrseis_cli STATIC ${shared_sources})
target_link_libraries(tlrseis_cli PUBLIC tlrseis_internal)
target_include_directories(tlrseis_cli PUBLIC .)

# Each file here is one program: tlr_info.c becomes tlr-info. So is each of these of lib/commands.
set(commands marchenko_demultiple marchenko_image marchenko_invert mdc_apply mdd_invert seis_srme
             tlr_compress)
file(GLOB mains CONFIGURE_DEPENDS *.c)
foreach(main ${mains} ${commands})
  get_filename_component(stem ${main} NAME_WE)
  string(REPLACE _ - program ${stem})
  if(main IN_LIST commands)
    add_executable(${program} command/main.c)
    target_compile_definitions(${program} PRIVATE COMMAND=cli_${stem})
  else()
    add_executable(${program} ${main})
  endif()
  target_link_libraries(${program} PRIVATE tlrseis_cli)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  install(TARGETS ${program})
  # Written when installing, so that a build never has to run what it has built.
  install(CODE "
    execute_process(COMMAND \"$<TARGET_FILE:${program}>\" --man-page COMMAND_ERROR_IS_FATAL ANY
                    OUTPUT_FILE \"${CMAKE_CURRENT_BINARY_DIR}/${program}.1\")")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${program}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endforeach()

file(GLOB synth_sources CONFIGURE_DEPENDS synth/*.c)
target_sources(seis-synth PRIVATE ${synth_sources})
file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.c)
target_sources(tlr-bench PRIVATE ${bench_sources} $<$<BOOL:${TLRS_HAVE_CUDA}>:bench/blas_batch_cuda.cu>)
