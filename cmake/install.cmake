# libingot.so, which holds the C++ and the C interface, and what `cmake --install` puts beside it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(ingot_shared SHARED)
# Every layer is taken whole, since each may define a part of the public headers.
foreach(layer base shape ir eval onnx passes plan cpu cuda engine)
  target_sources(ingot_shared PRIVATE $<TARGET_OBJECTS:ingot_${layer}>)
endforeach()
target_link_libraries(ingot_shared PRIVATE ingot_engine)
target_link_options(ingot_shared PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exported_symbols.map)
target_include_directories(ingot_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(ingot_shared INTERFACE cxx_std_20)
set_target_properties(ingot_shared PROPERTIES OUTPUT_NAME ingot EXPORT_NAME ingot
                      VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

if(SKBUILD)
  # A wheel holds only the Python package and the command.
  set_target_properties(ingot_shared PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ingot)
install(TARGETS ingot)
install(TARGETS ingot_shared EXPORT ingot INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(EXPORT ingot NAMESPACE ingot:: FILE ingot-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ingot-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ingot-config-version.cmake DESTINATION ${package_folder})
