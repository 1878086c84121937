find_package(Python 3.11 COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_FOUND)
  message(FATAL_ERROR "Python 3.11, its headers or NumPy is missing. On Debian: "
                      "apt-get install python3-dev, and pip install numpy")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB native CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${native})
target_link_libraries(_native PRIVATE ingot_engine Python::NumPy)
# Other extension modules have their own copies of the libraries linked in here.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL ${INGOT_PORTABLE_LINK_OPTIONS})
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${INGOT_PACKAGE_DIR}
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/lib")

# The build folder holds an importable copy of the package.
file(GLOB sources CONFIGURE_DEPENDS ingot/*.py ingot/*.pyi ingot/py.typed)
add_custom_target(ingot_python ALL DEPENDS _native
                  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${sources} ${INGOT_PACKAGE_DIR})

if(SKBUILD)
  install(TARGETS _native DESTINATION ingot)
  install(FILES ${sources} DESTINATION ingot)
  install(FILES _ingot_command.py DESTINATION .)
  # The terms of the libraries whose code the wheel holds. GCC's run-time exception asks for no
  # notice, and stb is in the public domain.
  foreach(name libcli11 libfmt libhwy libminizip libprotozero libxxhash nlohmann-json3 zlib1g)
    install(FILES /usr/share/doc/${name}-dev/copyright DESTINATION ingot/licenses RENAME ${name}
            OPTIONAL)
  endforeach()
  file(GLOB terms ${NB_DIR}/../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${terms} DESTINATION ingot/licenses RENAME nanobind)
  # Its terms are only in its headers.
  install(FILES ${NB_DIR}/ext/robin_map/include/tsl/robin_growth_policy.h
          DESTINATION ingot/licenses RENAME robin-map)
endif()
