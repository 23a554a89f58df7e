# What `cmake --install` installs, and the Debian package that deploy/build-deb.sh makes of it.
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/wheel/portable.cmake)

add_custom_command(
  OUTPUT ${PROJECT_BINARY_DIR}/lance-commitd.1.gz
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:lance-commitd> -DVERSION=${PROJECT_VERSION}
          -P ${CMAKE_CURRENT_LIST_DIR}/manual.cmake
  DEPENDS lance-commitd ${CMAKE_CURRENT_LIST_DIR}/manual.cmake ${CMAKE_CURRENT_LIST_DIR}/manual.1.in
  VERBATIM)
add_custom_target(manual ALL DEPENDS ${PROJECT_BINARY_DIR}/lance-commitd.1.gz)
configure_file(${CMAKE_CURRENT_LIST_DIR}/lance-commitd.service.in lance-commitd.service @ONLY)

install(TARGETS lance-commitd)
install(FILES ${PROJECT_BINARY_DIR}/lance-commitd.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${PROJECT_BINARY_DIR}/lance-commitd.service deploy/lance-commit-worker.service
        DESTINATION lib/systemd/system)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs/ TYPE DOC)
install(FILES deploy/serve.conf deploy/prometheus/alerts.yaml
        DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
# Only the package writes to /etc: dpkg keeps an operator's edits, and `cmake --install` would not.
install(FILES deploy/serve.conf DESTINATION /etc/lance-commitd COMPONENT etc EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};${PROJECT_NAME};Unspecified;/"
                                 "${PROJECT_BINARY_DIR};${PROJECT_NAME};etc;/")
set(CPACK_PACKAGE_CONTACT "The lance-commitd project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "commit service for Lance tables")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Checks, orders and publishes commits to Lance tables on disk or S3.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "passwd, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/*)
include(CPack)
