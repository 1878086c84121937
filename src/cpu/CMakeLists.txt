ingot_layer(cpu DEPENDS ingot_plan Threads::Threads)

# Only Highway's headers are used, so nothing of it is needed at run time.
ingot_require(FILE hwy/highway.h libhwy-dev)
# Kernels switch the compiler's target as they go, which a precompiled header must not affect.
file(GLOB kernels simd/*.cpp)
set_source_files_properties(${kernels} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
