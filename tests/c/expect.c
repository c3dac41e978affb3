#include "expect.h"

#include <stdio.h>

static int failures = 0;

void expect(bool holds, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d failed; the last error is: %s\n", file, line, tarry_last_error());
  ++failures;
}

int failure_count(void) { return failures; }

bool has_values(tarry_in x, const double* expected, size_t count) {
  double found[64];
  tarry_tensor* wide = NULL;
  bool same = tarry_astype(&wide, x, TARRY_FLOAT64) == TARRY_OK &&
              tarry_read(found, count * sizeof(double), TARRY_FLOAT64, wide) == TARRY_OK;
  for (size_t i = 0; same && i < count; ++i)
    same = found[i] - expected[i] < 1e-5 && expected[i] - found[i] < 1e-5;
  tarry_free(wide);
  return same;
}
