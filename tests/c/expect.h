#pragma once

#include <string.h>
#include <tarry/c.h>

void expect(bool holds, const char* file, int line);
int failure_count(void);

/// To within 1e-5, whatever the dtype.
bool has_values(tarry_in x, const double* expected, size_t count);

#define EXPECT(condition) expect(condition, __FILE__, __LINE__)
#define OK(call) EXPECT((call) == TARRY_OK)
#define FAILS(call, status, text) EXPECT((call) == (status) && strstr(tarry_last_error(), text) != NULL)
#define HOLDS(x, ...) \
  EXPECT(has_values(x, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double)))
