ingot_layer(cpu DEPENDS ingot_plan Threads::Threads)

# Only Highway's headers are used, so nothing of it is needed at run time.
ingot_require(FILE hwy/highway.h libhwy-dev)
# A Map rounds after each operation, like the reference. Kernels ask for their fused multiply-adds.
target_compile_options(ingot_cpu PRIVATE -ffp-contract=off -fno-math-errno)
