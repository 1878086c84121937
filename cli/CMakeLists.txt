ingot_require(FILE CLI/CLI.hpp libcli11-dev)
ingot_require(FILE nlohmann/json.hpp nlohmann-json3-dev)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ingot ${sources})
target_link_libraries(ingot PRIVATE ingot_engine)
# Its C++ library must not stand in for parts of the system's, which NVIDIA's libraries use.
target_link_options(ingot PRIVATE ${INGOT_PORTABLE_LINK_OPTIONS} LINKER:--exclude-libs,libstdc++.a)
# Nothing here is hot, and its header-only libraries compile several times faster unoptimised.
target_compile_options(ingot PRIVATE -O0)
set_target_properties(ingot PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      BUILD_WITH_INSTALL_RPATH ON
                      INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/python/ingot/lib")
if(SKBUILD)
  # Beside the Python module, so that it finds NVIDIA's packages in the same place.
  install(TARGETS ingot DESTINATION ingot)
endif()

# The page of `inspect --html` is embedded, with its style and its script.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.html page/page.css
                                                               page/page.js)
file(READ page/page.html page)
file(READ page/page.css style)
file(READ page/page.js script)
string(CONFIGURE "${page}" page @ONLY)
file(CONFIGURE OUTPUT page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
set_property(SOURCE exports.cpp PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
