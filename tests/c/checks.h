/* What the parts of the C interface's test share. */
#ifndef CHECKS_H
#define CHECKS_H

#include "ingot/ingot.h"

#define CHECK(holds) check(holds, #holds, __FILE__, __LINE__)
#define OK(call) CHECK((call) == INGOT_OK)
/* The result of a call that gives a handle. `release_kept` releases it. */
#define GET(function, ...) (OK(function(__VA_ARGS__, next_handle())), keep_handle())
#define CREATE(function) (OK(function(next_handle())), keep_handle())
/* The result of a call that gives text, until the next. */
#define TEXT(function, ...) (OK(function(__VA_ARGS__, text, sizeof text, NULL)), text)
#define SIZES(...) ((const int64_t[]){__VA_ARGS__})
#define FLOATS(...) ((const float[]){__VA_ARGS__})
#define HANDLES(...) ((const ingot_handle[]){__VA_ARGS__})
#define NAMES(...) ((const char* const[]){__VA_ARGS__})

extern char text[4096];

void check(int holds, const char* claim, const char* file, int line);
ingot_handle* next_handle(void);
ingot_handle keep_handle(void);
/* In the order that they were made, so owners go first. */
void release_kept(void);

int equals(const char* a, const char* b);
int contains(const char* whole, const char* part);
int last_error_has(const char* part);
size_t size_of_list(ingot_handle list);

ingot_handle cpu_options(void);
ingot_handle floats(const int64_t* shape, size_t rank, const float* values, size_t count);
int holds_floats(ingot_handle tensor, const float* values, size_t count);
ingot_handle op(ingot_handle network, const char* type, const ingot_handle* operands, size_t count);
/* y = x * gain + bias, for x of [n, 2]. */
ingot_handle affine_network(const float* gain, const float* bias);
/* The output "y" for the input "x". */
ingot_handle run_on(ingot_handle runner, ingot_handle x);

void test_engines(void);
void test_networks(void);
void test_misuse(void);

#endif
