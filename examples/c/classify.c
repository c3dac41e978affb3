// A small network with 8-bit weights, in plain C.
//
//   cc classify.c $(pkg-config --cflags --libs tarry) -o classify

#include <stdio.h>
#include <stdlib.h>
#include <tarry/c.h>

enum { kInputs = 64, kHidden = 128, kClasses = 4, kLargestBatch = 8 };

static void check(tarry_status status) {
  if (status == TARRY_OK) return;
  fprintf(stderr, "error: %s\n", tarry_last_error());
  exit(EXIT_FAILURE);
}

static int64_t counter(const char* name) {
  int64_t value = 0;
  check(tarry_counter(&value, name));
  return value;
}

static tarry_tensor* random_weight(int rows, int columns, const tarry_generator* generator) {
  tarry_tensor* weight = NULL;
  check(tarry_normal(&weight, 0, 0.2, TARRY_SHAPE(rows, columns), generator));
  check(tarry_quantize(&weight, weight, TARRY_Q8_0));
  check(tarry_eval((tarry_in[]){weight}, 1));
  return weight;
}

static void classify(float* inputs, int rows, tarry_in hidden, tarry_in output, float* chances) {
  const tarry_memory memory = {
      .data = inputs, .dtype = TARRY_FLOAT32, .device = TARRY_CPU, .shape = TARRY_SHAPE(rows, kInputs)};
  tarry_tensor* x = NULL;
  check(tarry_borrow(&x, &memory, NULL, NULL));
  check(tarry_rms_norm(&x, x, NULL, 1e-6));
  check(tarry_linear(&x, x, hidden, NULL));
  check(tarry_gelu(&x, x));
  check(tarry_linear(&x, x, output, NULL));
  check(tarry_softmax(&x, x, -1));
  // Nothing has run so far.
  check(tarry_read(chances, sizeof(float) * rows * kClasses, TARRY_FLOAT32, x));
  tarry_free(x);
}

int main(void) {
  tarry_generator* generator = NULL;
  check(tarry_generator_new(&generator, 7));
  tarry_tensor* hidden = random_weight(kHidden, kInputs, generator);
  tarry_tensor* output = random_weight(kClasses, kHidden, generator);

  float inputs[kLargestBatch * kInputs];
  float chances[kLargestBatch * kClasses];
  for (int i = 0; i < kLargestBatch * kInputs; ++i) inputs[i] = (float)(i * i % 17 - 8);

  // Warm up, and then serve with the promise that no request waits for a compiler.
  for (int rows = 1; rows <= kLargestBatch; ++rows) classify(inputs, rows, hidden, output, chances);
  check(tarry_set_compile_allowed(false));
  const int64_t launched = counter("kernels_launched");
  classify(inputs, 3, hidden, output, chances);

  for (const float* row = chances; row < chances + 3 * kClasses; row += kClasses) {
    printf("%.3f %.3f %.3f %.3f, in all %.3f\n", row[0], row[1], row[2], row[3],
           row[0] + row[1] + row[2] + row[3]);
  }
  printf("%d kernels ran; %d were compiled in this process\n", (int)(counter("kernels_launched") - launched),
         (int)counter("kernels_compiled"));

  tarry_free(hidden);
  tarry_free(output);
  tarry_generator_free(generator);
  return EXIT_SUCCESS;
}
