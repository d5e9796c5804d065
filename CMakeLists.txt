cmake_minimum_required(VERSION 3.22)
project(cordon VERSION 0.1.0 LANGUAGES CXX)

option(CORDON_TESTS "Build the unit tests" ON)
option(CORDON_SANITIZE "With clang: ASan, UBSan and libFuzzer, for the unit tests, the gateway and the fuzzer" OFF)
option(CORDON_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# Each layer is one translation unit, so the libraries' headers are parsed, and their templates
# expanded, once for the layer. Two definitions of one name in a layer are then a compile error too.
option(CMAKE_UNITY_BUILD "Compile each layer as one unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# Most code runs once through or waits for the kernel. A start measures the same with -Og as with
# -Os, and the build takes a third less. The code that loops over data gets more, below.
set(CMAKE_CXX_FLAGS_RELEASE "-Og -D_FORTIFY_SOURCE=2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tools)

# Leaving fields out of an initialiser is how this code says "the default".
add_compile_options(-pipe -Wall -Wextra -Wno-missing-field-initializers -fPIE -fstack-protector-strong
                    -fstack-clash-protection -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)
# Without the last one, fmt would link in all of the C++ library's locales.
add_compile_definitions(_GLIBCXX_ASSERTIONS XXH_INLINE_ALL "FMT_STATIC_THOUSANDS_SEPARATOR=','")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 raises these falsely inside std::string, whose own pragmas a precompiled header loses.
  add_compile_options(-Wno-restrict -Wno-stringop-overflow -Wno-stringop-overread -Wno-array-bounds)
  # g++ collects its garbage less often, which saves a tenth of its time.
  add_compile_options(--param=ggc-min-heapsize=700000)
endif()
if(CORDON_WERROR)
  add_compile_options(-Werror)
endif()
if(CORDON_SANITIZE)
  # The check of virtual tables makes system calls that the gateway's filter refuses.
  add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr -fno-sanitize-recover=all
                      -O0 -gline-tables-only -U_FORTIFY_SOURCE)
  # clang 19 raises this inside libstdc++ 12's stable_sort.
  add_compile_options(-Wno-deprecated-declarations)
  add_compile_definitions(CORDON_SANITIZE BOOST_ASIO_DISABLE_AWAITABLE_FRAME_RECYCLING)
  add_link_options(-fsanitize=address,undefined)
endif()
# g++ takes every file of a unit for a header.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# Only for quoted includes, or "sys/mount.h" would stand in for <sys/mount.h> too.
add_compile_options(-iquote${PROJECT_SOURCE_DIR}/src)

find_library(SECCOMP_LIBRARY seccomp REQUIRED)
find_library(ZLIB_LIBRARY libz.a REQUIRED)
# Fedora and Arch have these two only as shared libraries.
find_library(DIGEST_LIBRARY NAMES libmd.a md REQUIRED)
find_library(YAML_LIBRARY NAMES libyaml.a yaml REQUIRED)
find_library(HTTP2_LIBRARY nghttp2 REQUIRED)
find_library(BROTLI_LIBRARY brotlidec REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
find_package(LibArchive REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_package(Threads REQUIRED)

# The headers that nearly every unit includes are parsed once.
file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_library(common-headers OBJECT ${CMAKE_BINARY_DIR}/empty.cc)
target_precompile_headers(common-headers PRIVATE <algorithm> <array> <charconv> <chrono> <deque> <fmt/format.h>
                          <functional> <list> <map> <memory> <mutex> <optional> <set> <span> <string> <thread>
                          <variant> <vector>)

# These layers loop over files or messages.
set(busy_layers base sys masking protocol workspace)
# These files see every byte of a file, a reply or a transfer. With -O2, g++ 14 rejects the
# precompiled header.
set(hot_files src/workspace/tree_reader.cc src/gateway/scrubber.cc src/remote/record_stream.cc)
set(is_release $<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${CORDON_SANITIZE}>>>)
set_source_files_properties(${hot_files} PROPERTIES COMPILE_OPTIONS $<${is_release}:-O2>
                            SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
function(tune target)
  target_precompile_headers(${target} REUSE_FROM common-headers)
  if(target IN_LIST busy_layers)
    target_compile_options(${target} PRIVATE $<${is_release}:-O1>)
  endif()
endfunction()

# One library for a directory of src/. Programs and nested layers are not part of it.
function(add_layer directory)
  cmake_path(GET directory FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${directory}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/(main|compile_filters)\\.cc$|/src/${directory}/(engine|agent|unpack|vm/files)/")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  tune(${name})
endfunction()
add_layer(base "$<$<NOT:$<IN_LIST:-static-pie,$<TARGET_PROPERTY:PROGRAM_FLAGS>>>:${DIGEST_LIBRARY}>")
if(DIGEST_LIBRARY MATCHES "\\.a$")
  target_link_libraries(base PUBLIC ${DIGEST_LIBRARY})
endif()
add_layer(sys base)
add_layer(policy sys)
add_layer(masking base)
add_layer(protocol policy)
add_layer(plan protocol masking Boost::headers)
add_layer(audit sys)
add_layer(image policy)
add_layer(image/unpack image LibArchive::LibArchive)
add_layer(dockerfile policy)
add_layer(confine plan)
add_layer(workspace confine ${ZLIB_LIBRARY} Threads::Threads)
add_layer(backend/engine confine)
add_layer(remote engine workspace)
add_layer(backend remote)
add_layer(guest confine)
add_layer(gateway confine Boost::headers OpenSSL::SSL ${HTTP2_LIBRARY} ${BROTLI_LIBRARY}
          ${ZSTD_LIBRARY} ${ZLIB_LIBRARY})
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 raises it falsely for the frames of Asio's coroutines.
  target_compile_options(gateway PRIVATE -Wno-mismatched-new-delete)
endif()
add_layer(state audit backend image)
add_layer(limits state)
add_layer(supervisor limits)
add_layer(runtime supervisor)
add_layer(remote/agent runtime)
add_layer(client runtime)
add_layer(ops client dockerfile)
add_layer(mcp ops Threads::Threads)
target_compile_definitions(mcp PRIVATE CORDON_VERSION="${PROJECT_VERSION}")
add_layer(cli mcp)

add_executable(compile-filters src/confine/compile_filters.cc)
target_link_libraries(compile-filters sys ${SECCOMP_LIBRARY})
tune(compile-filters)
add_custom_command(OUTPUT filters.cc COMMAND compile-filters filters.cc DEPENDS compile-filters)
target_sources(confine PRIVATE ${CMAKE_BINARY_DIR}/filters.cc)

# The profiles are built in, so that they are found wherever the programs are put.
file(GLOB profile_files CONFIGURE_DEPENDS profiles/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profile_files})
foreach(path ${profile_files})
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND profiles "{\"${name}\", R\"profile(${text})profile\"},\n")
endforeach()
file(CONFIGURE OUTPUT profiles.cc @ONLY CONTENT [[
#include "policy/profiles.h"
std::span<const cordon::policy::Profile> cordon::policy::built_in_profiles() {
  static constexpr Profile kAll[] = {@profiles@};
  return kAll;
}
]])
target_sources(policy PRIVATE ${CMAKE_BINARY_DIR}/profiles.cc)

function(add_program name directory source layer)
  add_executable(${name} src/${source}/main.cc)
  target_link_libraries(${name} ${layer})
  tune(${name})
  target_compile_definitions(${name} PRIVATE CORDON_VERSION="${PROJECT_VERSION}")
  target_link_options(${name} PRIVATE ${ARGN} -Wl,-z,relro,-z,now)
  set_target_properties(${name} PROPERTIES PROGRAM_FLAGS "${ARGN}"
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${directory})
  install(TARGETS ${name} DESTINATION ${directory})
endfunction()
# Packed relocations make a program load faster. Only static programs get them, because a shared C
# library understands them only from version 2.36 on.
set(static_flags -static-pie -Wl,-z,pack-relative-relocs)
# A dynamic program gets the distribution's updates of OpenSSL, libarchive and the C library. The C++
# library is built in, as it is slow to load.
set(dynamic_flags -pie -static-libstdc++ -static-libgcc)
# Loading shared libraries would take a third of a sandbox's start.
set(cordon_flags ${static_flags})
if(NOT DIGEST_LIBRARY MATCHES "\\.a$")
  set(cordon_flags ${dynamic_flags})
endif()
if(CORDON_SANITIZE)
  add_program(cordon-gateway libexec/cordon gateway gateway)
else()
  add_program(cordon bin cli cli ${cordon_flags})
  add_program(cordon-guest libexec/cordon guest guest ${static_flags})
  # Without symbols, as it is uploaded to each new machine.
  add_program(cordon-remote libexec/cordon remote/agent agent ${static_flags} -s)
  add_program(cordon-gateway libexec/cordon gateway gateway ${dynamic_flags})
  add_program(cordon-resolver libexec/cordon gateway/resolver "policy;Threads::Threads" ${dynamic_flags})
  # libarchive loads the shared C++ library anyway.
  add_program(cordon-image libexec/cordon image/unpack unpack -pie)
  add_program(cordon-yaml libexec/cordon plan/yaml "sys;${YAML_LIBRARY}" ${dynamic_flags})
  add_dependencies(cordon cordon-image cordon-guest cordon-remote cordon-gateway cordon-resolver cordon-yaml)
endif()

include(src/backend/vm/vm.cmake)
include(src/gitproxy/gitproxy.cmake)
include(src/guest/agent.cmake)
include(src/screen/screen.cmake)
include(src/serve/serve.cmake)
include(src/ui/ui.cmake)
include(src/ssh/ssh.cmake)
include(src/verify/verify.cmake)
include(tests/weak/weak.cmake)
include(tests/fuzz/fuzz.cmake)
if(NOT CORDON_SANITIZE)
  include(web/web.cmake)
  include(packaging/packaging.cmake)
endif()

if(CORDON_TESTS)
  find_package(GTest REQUIRED)
  find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)
  function(add_tests name pattern)
    file(GLOB sources CONFIGURE_DEPENDS tests/unit/${pattern})
    add_executable(${name} EXCLUDE_FROM_ALL ${sources})
    target_compile_options(${name} PRIVATE -O0 -U_FORTIFY_SOURCE)
    target_include_directories(${name} PRIVATE tests/unit)
    target_link_libraries(${name} ${ARGN} GTest::gtest_main ${RAPIDCHECK_LIBRARY})
  endfunction()
  add_tests(unit-tests *.cc serve files ${SECCOMP_LIBRARY})
  # Two units, so that two cores share the longest compilation of `make test`.
  set_target_properties(unit-tests PROPERTIES UNITY_BUILD_BATCH_SIZE 13)
  add_tests(gateway-tests gateway/*.cc gateway guest)
endif()
