add_executable(predict_digit digits/predict.cpp)
target_link_libraries(predict_digit PRIVATE ingot::ingot)
add_dependencies(ingot_tests predict_digit)

add_test(NAME example COMMAND predict_digit digits.onnx sample.npy
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/digits)
set_tests_properties(example PROPERTIES PASS_REGULAR_EXPRESSION "^reads 7\n$")

enable_language(C)
add_executable(predict_digit_c digits/predict.c)
target_link_libraries(predict_digit_c PRIVATE ingot::ingot)
add_dependencies(ingot_tests predict_digit_c)
add_test(NAME c_example COMMAND predict_digit_c ${CMAKE_CURRENT_SOURCE_DIR}/digits/digits.onnx)
set_tests_properties(c_example PROPERTIES PASS_REGULAR_EXPRESSION "^reads 1\n$")

add_library(repeat_rows MODULE plugin/repeat_rows.cpp)
target_link_libraries(repeat_rows PRIVATE ingot::ingot)
target_link_options(repeat_rows PRIVATE LINKER:--exclude-libs,ALL)
