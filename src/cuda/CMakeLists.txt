include(${PROJECT_SOURCE_DIR}/cmake/cuda_headers.cmake)
ingot_layer(cuda DEPENDS ingot_plan ingot_cuda_headers ${CMAKE_DL_LIBS})

# The kernels are embedded as text, for NVRTC to specialise.
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels})
set(entries "")
foreach(kernel ${kernels})
  get_filename_component(name ${kernel} NAME)
  file(READ ${kernel} text)
  string(APPEND entries "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(CONFIGURE OUTPUT kernel_files.inc CONTENT "@entries@" @ONLY)
target_include_directories(ingot_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
