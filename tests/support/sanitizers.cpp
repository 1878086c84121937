// The sanitisers' defaults, linked into every test program.

// NVIDIA's driver maps memory in the range that AddressSanitizer would otherwise reserve.
extern "C" const char* __asan_default_options() { return "protect_shadow_gap=0"; }

extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1"; }
