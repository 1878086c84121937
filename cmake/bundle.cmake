# Debian has fmt and Highway only as shared libraries. Copies of them go into the Python package,
# where the module and the command find them by a relative path, so that a build or a wheel runs on
# a machine without them.
set(INGOT_PACKAGE_DIR ${PROJECT_BINARY_DIR}/python/ingot)

function(ingot_bundle name package)
  ingot_require(LIBRARY lib${name}.so ${package} link)
  file(REAL_PATH ${link} library)
  string(REGEX MATCH "lib${name}\\.so\\.[0-9]+" soname ${library})
  configure_file(${library} ${INGOT_PACKAGE_DIR}/lib/${soname} COPYONLY)
  install(FILES ${library} DESTINATION ingot/lib RENAME ${soname})
endfunction()

ingot_bundle(fmt libfmt-dev)
ingot_bundle(hwy libhwy-dev)
