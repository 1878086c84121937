# INGOT_SANITIZE: AddressSanitizer, UBSan and the standard library's assertions, all fatal.
if(NOT INGOT_SANITIZE)
  return()
endif()

# Instrumented code takes far longer to optimise than the tests take to run.
set(CMAKE_CXX_FLAGS_RELEASE -O0)
add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all
                    -fno-omit-frame-pointer)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=address,undefined)
