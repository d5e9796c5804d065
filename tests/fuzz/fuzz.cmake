file(GLOB fuzz_targets CONFIGURE_DEPENDS tests/fuzz/*.cc)
# Every build knows these, for the linter.
add_library(fuzz-targets OBJECT EXCLUDE_FROM_ALL ${fuzz_targets})

if(CORDON_SANITIZE)
  add_executable(fuzzer EXCLUDE_FROM_ALL $<TARGET_OBJECTS:fuzz-targets>)
  target_link_libraries(fuzzer serve guest gitproxy unpack screen)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
