# The interface target ingot_cuda_headers: cuda.h, nvrtc.h, cublasLt.h and cudnn.h. Ingot links none
# of NVIDIA's libraries and needs no nvcc. Headers that no toolkit provides come from NVIDIA's
# packages on PyPI, downloaded once into the user's cache.
include_guard(GLOBAL)

option(INGOT_CUDA_FROM_PYPI "Take CUDA's headers from PyPI even if a toolkit is installed" OFF)

set(ingot_cuda_packages nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88
    nvidia-cuda-cccl==13.0.85 nvidia-cuda-nvrtc==13.0.88 nvidia-cublas==13.1.0.3)
set(ingot_cudnn_packages nvidia-cudnn-cu13==9.19.0.56)

function(ingot_download_headers result packages include_folder)
  if(DEFINED ENV{XDG_CACHE_HOME})
    set(cache $ENV{XDG_CACHE_HOME}/ingot)
  elseif(DEFINED ENV{HOME})
    set(cache $ENV{HOME}/.cache/ingot)
  else()
    set(cache ${PROJECT_BINARY_DIR})
  endif()
  string(SHA1 key "${packages}")
  set(headers ${cache}/headers/${key})
  set(${result} ${headers} PARENT_SCOPE)
  if(EXISTS ${headers})
    return()
  endif()

  message(STATUS "Downloading headers from PyPI, once: ${packages}")
  find_package(Python REQUIRED COMPONENTS Interpreter)
  string(RANDOM unique)
  set(scratch ${headers}.${unique})
  # A fresh environment, because `pip install .` hides pip from the build.
  set(python ${CMAKE_COMMAND} -E env --unset=PYTHONPATH)
  execute_process(COMMAND ${python} ${Python_EXECUTABLE} -m venv ${scratch} RESULT_VARIABLE failed)
  if(NOT failed)
    execute_process(COMMAND ${python} ${scratch}/bin/python -m pip install --quiet --no-deps
                            --no-cache-dir --disable-pip-version-check --target ${scratch} ${packages}
                    RESULT_VARIABLE failed)
  endif()
  if(NOT failed)
    # Losing a race against another build leaves the same headers in place.
    file(RENAME ${scratch}/${include_folder} ${headers} RESULT ignored)
  endif()
  file(REMOVE_RECURSE ${scratch})
  if(NOT EXISTS ${headers})
    message(FATAL_ERROR "Could not download ${packages}. Install python3-venv and check the "
                        "network, or set CUDA_HOME to a CUDA 13 toolkit that has cuDNN 9.")
  endif()
endfunction()

# The first folder that has every header of ARGN, and in which `version_header` matches `version`.
function(ingot_find_headers result version_header version)
  set(${result} "" PARENT_SCOPE)
  if(INGOT_CUDA_FROM_PYPI)
    return()
  endif()
  set(roots ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda /usr)
  list(TRANSFORM roots APPEND /include)
  foreach(folder ${roots} /usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
    set(usable TRUE)
    foreach(header ${version_header} ${ARGN})
      if(NOT EXISTS ${folder}/${header})
        set(usable FALSE)
      endif()
    endforeach()
    if(usable)
      file(STRINGS ${folder}/${version_header} matches REGEX "${version}")
      if(matches)
        set(${result} ${folder} PARENT_SCOPE)
        return()
      endif()
    endif()
  endforeach()
endfunction()

ingot_find_headers(INGOT_CUDA_INCLUDE cuda.h "define CUDA_VERSION 13" nvrtc.h cublasLt.h)
if(NOT INGOT_CUDA_INCLUDE)
  ingot_download_headers(INGOT_CUDA_INCLUDE "${ingot_cuda_packages}" nvidia/cu13/include)
endif()
ingot_find_headers(INGOT_CUDNN_INCLUDE cudnn_version.h "define CUDNN_MAJOR 9" cudnn.h)
if(NOT INGOT_CUDNN_INCLUDE)
  ingot_download_headers(INGOT_CUDNN_INCLUDE "${ingot_cudnn_packages}" nvidia/cudnn/include)
endif()

add_library(ingot_cuda_headers INTERFACE)
target_include_directories(ingot_cuda_headers SYSTEM INTERFACE ${INGOT_CUDA_INCLUDE}
                                                               ${INGOT_CUDNN_INCLUDE})
