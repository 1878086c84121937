# Debian has fmt only as a shared library. A copy goes into the Python package, where the module and
# the command find it by a relative path, so that a build or a wheel runs on a machine without it.
set(INGOT_PACKAGE_DIR ${PROJECT_BINARY_DIR}/python/ingot)
# They hold the C++ library themselves, since that machine's, or the one that Python has already
# loaded, may be older than the compiler's.
set(INGOT_PORTABLE_LINK_OPTIONS -static-libstdc++)

block()
  ingot_require(LIBRARY libfmt.so libfmt-dev link)
  file(REAL_PATH "${link}" library)
  string(REGEX MATCH "libfmt\\.so\\.[0-9]+" soname "${library}")
  configure_file(${library} ${INGOT_PACKAGE_DIR}/lib/${soname} COPYONLY)
  if(SKBUILD)
    install(FILES ${library} DESTINATION ingot/lib RENAME ${soname})
  endif()
endblock()
