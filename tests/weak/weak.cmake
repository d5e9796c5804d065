# Programs from which a test can take a guard away, to see `cordon verify` notice. They link the same
# libraries as the real ones, and the linker sends the calls that a SEAM names to a substitute. They
# are never installed, and lie apart, in build/weak.
function(add_weak_program name directory source layer)
  set(seams ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${layer}_seams.cc)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${seams})
  file(READ ${seams} text)
  string(REGEX MATCHALL "SEAM\\([ \n]*\"[A-Za-z0-9_]+" symbols "${text}")
  list(TRANSFORM symbols REPLACE "^SEAM\\([ \n]*\"" "")
  # Without the second option, a seam whose symbol has changed would be dropped in silence.
  list(TRANSFORM symbols REPLACE "^_Z.+" "\\0,--require-defined=\\0")
  list(TRANSFORM symbols PREPEND "-Wl,--wrap=")

  add_executable(weak-${name} EXCLUDE_FROM_ALL src/${source}/main.cc ${seams})
  target_link_libraries(weak-${name} ${layer})
  tune(weak-${name})
  target_compile_definitions(weak-${name} PRIVATE CORDON_VERSION="${PROJECT_VERSION}")
  target_link_options(weak-${name} PRIVATE ${ARGN} ${symbols})
  set_target_properties(weak-${name} PROPERTIES PROGRAM_FLAGS "${ARGN}"
                        OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/weak/${directory})
  add_dependencies(weak-programs weak-${name})
endfunction()

if(NOT CORDON_SANITIZE)
  add_custom_target(weak-programs)
  add_weak_program(cordon bin cli cli ${cordon_flags})
  add_weak_program(cordon-guest libexec/cordon guest guest ${static_flags})
  add_weak_program(cordon-gateway libexec/cordon gateway gateway -pie)
endif()

# The linker cannot redirect a call within one unit, and these define a seam that their layer calls.
set_source_files_properties(src/confine/confirmation.cc src/gateway/scrubber.cc src/policy/network.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
