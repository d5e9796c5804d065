# The interpreter runs inside a sandbox, so the text of its files is built in.
set(interpreter_directory ${CMAKE_CURRENT_LIST_DIR}/interpreter)
file(GLOB interpreter_files CONFIGURE_DEPENDS ${interpreter_directory}/*.py
     ${interpreter_directory}/*.js ${interpreter_directory}/*.sh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${interpreter_files})
set(interpreter "")
foreach(path IN LISTS interpreter_files)
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND interpreter "{\"${name}\", R\"source(${text})source\"},\n")
endforeach()
file(CONFIGURE OUTPUT interpreter.cc @ONLY CONTENT [[
#include <string>
#include <vector>
namespace cordon::serve {
std::vector<std::pair<std::string, std::string>> interpreter_sources() { return {@interpreter@}; }
}
]])

add_layer(serve mcp gateway)
target_sources(serve PRIVATE ${CMAKE_BINARY_DIR}/interpreter.cc)
if(NOT CORDON_SANITIZE)
  add_program(cordon-serve libexec/cordon serve serve ${dynamic_flags})
  add_dependencies(cordon cordon-serve)
endif()
