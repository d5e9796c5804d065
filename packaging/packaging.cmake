# All that is installed beside the programs, and the two packages.

add_executable(write-manual src/manual/main.cc)
target_link_libraries(write-manual cli)
tune(write-manual)
target_compile_definitions(write-manual PRIVATE CORDON_VERSION="${PROJECT_VERSION}")
add_custom_command(OUTPUT man/cordon.1 DEPENDS write-manual
                   COMMAND ${CMAKE_COMMAND} -E rm -rf man COMMAND write-manual ${CMAKE_BINARY_DIR}/man)
add_custom_target(manual ALL DEPENDS man/cordon.1)
set(readable OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
install(DIRECTORY ${CMAKE_BINARY_DIR}/man/ DESTINATION share/man/man1 FILE_PERMISSIONS ${readable})

install(FILES packaging/completions/cordon.bash DESTINATION share/bash-completion/completions RENAME cordon)
install(FILES packaging/completions/cordon.fish DESTINATION share/fish/vendor_completions.d)
install(FILES docs/cordon.schema.json packaging/kubernetes.yaml DESTINATION share/cordon)
install(DIRECTORY profiles packaging/interpreter DESTINATION share/cordon)
install(FILES packaging/server/Dockerfile packaging/server/kubernetes.yaml DESTINATION share/cordon/server)
install(DIRECTORY docs examples DESTINATION share/doc/cordon)
install(FILES README.md LICENSE NOTICE SECURITY.md DESTINATION share/doc/cordon)

# These three depend on the prefix, which `cmake --install` and the packages choose late.
install(CODE "set(source \"${PROJECT_SOURCE_DIR}/packaging\")")
install(CODE [[
  # Debian's zsh looks in a directory of its own for what packages bring.
  set(directory site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES "(^|/DEB/[^/]+)/usr$" AND EXISTS /etc/debian_version)
    set(directory vendor-completions)
  endif()
  file(INSTALL ${source}/completions/cordon.zsh DESTINATION ${CMAKE_INSTALL_PREFIX}/share/zsh/${directory} RENAME _cordon)

  # A package is put together in a staging directory. The tarball has no prefix, so it gets the usual one.
  set(prefix ${CMAKE_INSTALL_PREFIX})
  if(prefix MATCHES "/_CPack_Packages/.*/DEB/")
    set(prefix /usr)
  elseif(prefix MATCHES "/_CPack_Packages/")
    set(prefix /usr/local)
  endif()
  get_filename_component(prefix "${prefix}" ABSOLUTE)
  macro(install_configured from to)
    get_filename_component(target "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/${to}" ABSOLUTE)
    configure_file("${source}/${from}" "${target}" @ONLY NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/${to}")
  endmacro()
  install_configured(apparmor.in share/cordon/apparmor)
  install_configured(server/cordon-serve.service.in share/systemd/user/cordon-serve.service)
]])

# The texts that go with NOTICE. Each line there ends with the Debian package that has it, without
# the version in its name.
file(STRINGS NOTICE lines REGEX "  [a-z0-9.+-]+-dev$")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS NOTICE)
string(REGEX MATCH "^[0-9]+" compiler_major ${CMAKE_CXX_COMPILER_VERSION})
set(package_libstdc++-dev libstdc++-${compiler_major}-dev)
set(package_libboost-dev libboost${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR}-dev)
foreach(line ${lines})
  string(REGEX MATCH "[^ ]+$" name ${line})
  set(package ${name})
  if(DEFINED package_${name})
    set(package ${package_${name}})
  endif()
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/cordon/licences
          RENAME ${name} OPTIONAL)
endforeach()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${CMAKE_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME cordon-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The Cordon project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sandbox for AI agents and the commands they write")
set(CPACK_PACKAGE_DESCRIPTION "Cordon stages a command's changes for review, hides secrets, and closes the
network but for an allowlist. One policy runs in namespaces, containers, virtual
machines or on other machines.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, git")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "skopeo, uidmap, qemu-system-x86, openssh-client")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/postinst
                                       ${PROJECT_SOURCE_DIR}/packaging/debian/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
