# What `cmake --install` installs, all of it under the prefix, and the Debian package that CPack makes of it.
include(GNUInstallDirs)
set(conf ${PROJECT_SOURCE_DIR}/conf)
set(share ${CMAKE_INSTALL_DATADIR})
set(readable_folder OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${readable_folder})

# Installs what `keygate generate KIND` prints. A build may have no HOME, so it is given a folder.
function(install_generated kind file destination)
    add_custom_command(OUTPUT ${file} DEPENDS keygate VERBATIM
        COMMAND keygate generate ${kind} --home . > ${file}.new
        COMMAND ${CMAKE_COMMAND} -E rename ${file}.new ${file})
    add_custom_target(generate-${kind} ALL DEPENDS ${file})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${file} DESTINATION ${destination} ${ARGN})
endfunction()

# Installs a file with @bindir@ filled in. That is known only then, since --prefix can still change it.
function(install_filled type source destination)
    get_filename_component(name ${source} NAME)
    install(${type} ${source} DESTINATION ${destination})
    install(CODE "
        get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
        get_filename_component(bindir \"${CMAKE_INSTALL_BINDIR}\" ABSOLUTE BASE_DIR \"\${prefix}\")
        get_filename_component(target \"${destination}/${name}\" ABSOLUTE BASE_DIR \"\${prefix}\")
        file(READ \"${source}\" text)
        string(CONFIGURE \"\${text}\" text @ONLY)
        file(WRITE \"\$ENV{DESTDIR}\${target}\" \"\${text}\")")
endfunction()

install(TARGETS keygate)
install_generated(man keygate.1 ${CMAKE_INSTALL_MANDIR}/man1)
install_generated(keygate.ini.5 keygate.ini.5 ${CMAKE_INSTALL_MANDIR}/man5)
install_generated(bash keygate.bash ${share}/bash-completion/completions RENAME keygate)
install_generated(zsh _keygate ${share}/zsh/site-functions)
# bash loads a completion by the command's name.
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/keygate.bash
    DESTINATION ${share}/bash-completion/completions RENAME keygatectl)
install(FILES keygatectl.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/certs DESTINATION ${CMAKE_INSTALL_DOCDIR}
    FILES_MATCHING PATTERN *.md PATTERN *.png PATTERN *.cnf)
# By pattern, so that a key that was left beside the manifests does not get into a package or an image.
install(DIRECTORY ${conf}/deploy DESTINATION ${CMAKE_INSTALL_DOCDIR}/conf
    FILES_MATCHING PATTERN Containerfile PATTERN *.conf PATTERN *.ini PATTERN *.yaml)

install_filled(FILES ${conf}/keygate.service lib/systemd/system)
install_filled(PROGRAMS ${CMAKE_CURRENT_SOURCE_DIR}/keygatectl ${CMAKE_INSTALL_SBINDIR})
# These two belong in /etc, where installing again would overwrite an administrator's edits.
install(FILES ${conf}/keygate.ini ${conf}/keygate.logrotate DESTINATION ${share}/keygate)

set(debian ${CMAKE_CURRENT_SOURCE_DIR}/debian)
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "keygate <keygate@keygate.invalid>")
set(CPACK_PACKAGE_DESCRIPTION_FILE ${debian}/description)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
# With DESTDIR, install_filled() sees /usr as the prefix, and not the staging folder.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${readable_folder})
set(CPACK_PRE_BUILD_SCRIPTS ${debian}/arrange.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "bubblewrap, ca-certificates, passwd")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libpq5) # It is loaded only when a policy names PostgreSQL.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, logrotate")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${debian}/conffiles ${debian}/postinst ${debian}/prerm ${debian}/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
