# Run by `cmake --install`: the units name the programs' path, which is known only once the prefix is.
# They are written straight to their place, so that installing changes nothing in the build tree.
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
cmake_path(APPEND prefix "${relative_bindir}" OUTPUT_VARIABLE bindir)
string(REPLACE "%" "%%" bindir "${bindir}")

file(GLOB_RECURSE templates RELATIVE "${CMAKE_CURRENT_LIST_DIR}" "${CMAKE_CURRENT_LIST_DIR}/*.in")
foreach(template IN LISTS templates)
  string(REGEX REPLACE "\\.in$" "" unit "${prefix}/lib/systemd/${template}")
  message(STATUS "Installing: $ENV{DESTDIR}${unit}")
  configure_file("${CMAKE_CURRENT_LIST_DIR}/${template}" "$ENV{DESTDIR}${unit}" @ONLY NO_SOURCE_PERMISSIONS)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${unit}")
endforeach()
