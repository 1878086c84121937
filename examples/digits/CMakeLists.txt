# A project of its own, which uses an installed Ingot.
cmake_minimum_required(VERSION 4.4)
project(predict_digit LANGUAGES CXX)

find_package(ingot 0.1 REQUIRED)
add_executable(predict_digit predict.cpp)
target_link_libraries(predict_digit PRIVATE ingot::ingot)
