file(GLOB fuzz_targets CONFIGURE_DEPENDS tests/fuzz/*.cc)
# Every build knows these, for the linter.
add_library(fuzz-targets OBJECT EXCLUDE_FROM_ALL ${fuzz_targets})

if(CORDON_FUZZ)
  # Whole layers would take three times as long to compile.
  set(parsers
      gateway/http_message gateway/sniffing gateway/rejection gateway/request_check gateway/scrubber gateway/socks
      gateway/tls guest/dns image/unpack/manifest image/unpack/root_writer
      remote/record_stream remote/receiving remote/tree_index
      serve/connection serve/exchange serve/rpc serve/uploads plan/host/caller plan/host/git_settings
      workspace/copy workspace/git/ignore workspace/git/index workspace/git/objects workspace/git/refs
      workspace/tree_reader)
  list(TRANSFORM parsers REPLACE ".+" "src/\\0.cc")
  add_executable(fuzzer ${parsers})
  # Layers have private names in common, so each is a unit of its own.
  set_target_properties(fuzzer PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(parser ${parsers})
    string(REGEX REPLACE "^src/([^/]+)/.*" "\\1" layer ${parser})
    set_source_files_properties(${parser} PROPERTIES UNITY_GROUP ${layer})
  endforeach()
  target_link_libraries(fuzzer fuzz-targets protocol Boost::headers OpenSSL::SSL ${ZLIB_LIBRARY}
                        LibArchive::LibArchive)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
