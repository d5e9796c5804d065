# The page of `cordon ui`, as static files beside the program that serves them.
set(web ${CMAKE_CURRENT_LIST_DIR})
set(page ${CMAKE_BINARY_DIR}/libexec/cordon/ui)
set(page_licences ${CMAKE_BINARY_DIR}/web-licences)
file(GLOB_RECURSE web_sources CONFIGURE_DEPENDS ${web}/src/*)
add_custom_command(OUTPUT ${page}/index.html COMMENT "Building the page"
                   DEPENDS ${web_sources} ${web}/build.js ${web}/package-lock.json ${web}/tsconfig.json
                   COMMAND ${PROJECT_SOURCE_DIR}/scripts/need-web.sh
                   COMMAND node ${web}/build.js ${page} ${page_licences} VERBATIM)
add_custom_target(page ALL DEPENDS ${page}/index.html)
install(DIRECTORY ${page} DESTINATION libexec/cordon FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
install(DIRECTORY ${page_licences}/ DESTINATION share/doc/cordon/licences
        FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
