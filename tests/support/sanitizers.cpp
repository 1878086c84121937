// The sanitisers' defaults, linked into every test program.

// NVIDIA's driver maps memory in the gap that AddressSanitizer would otherwise reserve. Ingot turns
// a null from malloc into an error, which the tests check.
extern "C" const char* __asan_default_options() {
  return "protect_shadow_gap=0:allocator_may_return_null=1";
}

extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1"; }
