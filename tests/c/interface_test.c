#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tarry/c.h>

#include "expect.h"

/// The call succeeds, and leaves these values in `y`.
#define GIVES(call, ...)       \
  EXPECT((call) == TARRY_OK && \
         has_values(y, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double)))

// x is {{1, 2}, {3, 4}}, picks is {1, 0}, and two is the number 2.
static tarry_tensor *x, *picks, *two, *y, *z;

static void test_generated_ops(void) {
  GIVES(tarry_square(&y, x), 1, 4, 9, 16);
  GIVES(tarry_subtract(&y, two, y), 1, -2, -7, -14);
  GIVES(tarry_relu(&y, y), 1, 0, 0, 0);
  GIVES(tarry_sum(&y, x, TARRY_SHAPE(-1), false), 3, 7);
  GIVES(tarry_argmax(&y, x, TARRY_ALL_AXES, false), 3);
  GIVES(tarry_max_pool1d(&y, x, TARRY_SHAPE(2), TARRY_SHAPE(1), TARRY_SHAPE(1)), 1, 2, 2, 3, 4, 4);
  GIVES(tarry_max_pool(&y, x, TARRY_SHAPE(2), TARRY_SHAPE(1), TARRY_SHAPE(1, 0), TARRY_SHAPE(1), false), 1, 2,
        3, 4);
  GIVES(
      tarry_avg_pool(&y, x, TARRY_SHAPE(2), TARRY_SHAPE(1), TARRY_SAME_PADDING, TARRY_SHAPE(1), false, false),
      1.5, 2, 3.5, 4);
  OK(tarry_reshape(&z, x, TARRY_SHAPE(1, 1, 4)));
  GIVES(tarry_conv1d(&y, z, z, NULL, TARRY_SHAPE(1), TARRY_SHAPE(0, 1), TARRY_SHAPE(1), 1), 30, 20);
  GIVES(tarry_conv_transpose1d(&y, z, z, NULL, TARRY_SHAPE(2), TARRY_SHAPE(3), TARRY_SHAPE(0), TARRY_SHAPE(1),
                               1),
        8, 9, 14, 13);
  OK(tarry_reshape(&z, x, TARRY_SHAPE(1, 2, 2)));
  GIVES(tarry_instance_norm(&y, z, NULL, NULL, 0), -1, 1, -1, 1);
  GIVES(tarry_adaptive_avg_pool1d(&y, x, TARRY_SHAPE(1)), 1.5, 3.5);
}

static void test_other_ops(void) {
  OK(tarry_greater(&z, x, two));
  GIVES(tarry_where(&y, z, x, two), 2, 2, 3, 4);
  GIVES(tarry_permute_dims(&y, x, TARRY_SHAPE(1, 0)), 1, 3, 2, 4);
  GIVES(tarry_flip(&y, x, TARRY_SHAPE(0)), 3, 4, 1, 2);
  GIVES(tarry_broadcast_to(&y, picks, TARRY_SHAPE(2, 2)), 1, 0, 1, 0);
  GIVES(tarry_concat(&y, (tarry_in[]){x, x}, 2, 1), 1, 2, 1, 2, 3, 4, 3, 4);
  GIVES(tarry_slice(&y, y, 1, 1, 4, 2), 2, 2, 4, 4);
  GIVES(tarry_arange(&y, 1, 8, 2, TARRY_INT32), 1, 3, 5, 7);
  GIVES(tarry_unfold(&y, y, 0, 2, 1), 1, 3, 3, 5, 5, 7);
  GIVES(tarry_take(&y, x, picks, 1), 2, 1, 4, 3);
  GIVES(tarry_index_add(&y, x, picks, x, 0), 4, 6, 4, 6);
  GIVES(tarry_cumulative_sum(&y, x, 0), 1, 2, 4, 6);
  GIVES(tarry_logcumsumexp(&y, x, 1), 1, 2.313262, 3, 4.313262);
  GIVES(tarry_topk(&y, &z, x, 1, -1), 2, 4);
  GIVES(tarry_scatter(&y, x, z, two, 1), 1, 2, 3, 2);
  GIVES(tarry_argsort(&y, x, 1, true), 1, 0, 1, 0);
  GIVES(tarry_take_along_axis(&y, x, y, 1), 2, 1, 4, 3);
  GIVES(tarry_matmul(&y, x, x), 7, 10, 15, 22);
  GIVES(tarry_einsum(&y, "ij,ij->i", (tarry_in[]){x, x}, 2), 5, 25);
  GIVES(tarry_linear(&y, x, x, NULL), 5, 11, 11, 25);
  GIVES(tarry_embedding(&y, picks, x), 3, 4, 1, 2);
  GIVES(tarry_layer_norm(&y, x, NULL, NULL, 0), -1, 1, -1, 1);
  GIVES(tarry_softmax(&y, x, 1), 0.268941, 0.731059, 0.268941, 0.731059);
  GIVES(tarry_rope(&y, x, 0, 10000, false), 1, 2, -1.744977, 4.685622);

  OK(tarry_reshape(&z, x, TARRY_SHAPE(1, 1, 2, 2)));
  GIVES(tarry_conv2d(&y, z, z, NULL, TARRY_SHAPE(1), TARRY_SHAPE(0), TARRY_SHAPE(1), 1), 30);
  GIVES(tarry_interpolate(&y, z, TARRY_SHAPE(1, 3), TARRY_LINEAR, true, false), 1, 1.5, 2);
  OK(tarry_full(&y, TARRY_SHAPE(1, 2, 3), 0, TARRY_FLOAT32));
  GIVES(tarry_affine_grid(&y, y, TARRY_SHAPE(1, 1, 1, 1), false), 0, 0);
  GIVES(tarry_grid_sample(&y, z, y, TARRY_LINEAR, TARRY_GRID_BORDER, false), 2.5);
  OK(tarry_full(&y, TARRY_SHAPE(1, 1, 2, 2), 0, TARRY_FLOAT32));
  GIVES(tarry_attention(&y, y, z, z, NULL, true), 1, 2, 2, 3);

  OK(tarry_share(&y, x));
  GIVES(tarry_slice_assign(y, -1, 0, 1, two), 2, 2, 2, 4);
  GIVES(tarry_share(&y, x), 1, 2, 3, 4);

  OK(tarry_full(&y, TARRY_SHAPE(1, 32), -8, TARRY_FLOAT32));
  OK(tarry_quantize(&z, y, TARRY_Q4_0));
  GIVES(tarry_linear(&y, y, z, NULL), 2048);
  FAILS(tarry_exp(&y, z), TARRY_ERROR_TYPE, "tarry_exp: it takes no quantised");
}

static void test_recurrent_layers(void) {
  tarry_tensor *steps = NULL, *weight = NULL, *cell = NULL;
  OK(tarry_reshape(&steps, x, TARRY_SHAPE(4, 1, 1)));
  OK(tarry_full(&weight, TARRY_SHAPE(1, 1), 1, TARRY_FLOAT32));
  const tarry_recurrent layer = {.input_weight = weight, .hidden_weight = weight, .reverse = true};
  GIVES(tarry_rnn(&y, &z, steps, layer, true), 10, 9, 7, 4);
  GIVES(tarry_share(&y, z), 10);
  FAILS(tarry_gru(&y, &z, steps, layer), TARRY_ERROR_VALUE, "the hidden weight");
  FAILS(tarry_lstm(&y, &z, NULL, steps, layer), TARRY_ERROR_VALUE, "tarry_lstm: an argument is NULL");

  // With weights of 0 each gate is a half, so each step halves the state.
  OK(tarry_full(&z, TARRY_SHAPE(1, 1), 16, TARRY_FLOAT32));
  OK(tarry_full(&weight, TARRY_SHAPE(4, 1), 0, TARRY_FLOAT32));
  GIVES(tarry_lstm(&steps, &cell, &y, steps, (tarry_recurrent){weight, weight, .cell = z}), 1);
  OK(tarry_full(&weight, TARRY_SHAPE(3, 1), 0, TARRY_FLOAT32));
  GIVES(tarry_gru(&y, &z, steps, (tarry_recurrent){weight, weight, .hidden = z}), 8, 4, 2, 1);
  tarry_free(steps);
  tarry_free(weight);
  tarry_free(cell);
}

static void test_errors(void) {
  float wrong[3];
  OK(tarry_share(&y, picks));
  FAILS(tarry_reshape(&y, x, TARRY_SHAPE(3)), TARRY_ERROR_VALUE, "reshape");
  FAILS(tarry_add(&y, x, NULL), TARRY_ERROR_VALUE, "tarry_add: an argument is NULL");
  FAILS(tarry_add(NULL, x, x), TARRY_ERROR_VALUE, "NULL");
  FAILS(tarry_astype(&y, x, 99), TARRY_ERROR_TYPE, "99 is no dtype");
  FAILS(tarry_reshape(&y, x, (tarry_shape){.rank = 9}), TARRY_ERROR_VALUE, "rank 9");
  FAILS(tarry_exp(&y, two), TARRY_ERROR_TYPE, "plain number");
  FAILS(tarry_slice_assign(y, 4, 0, 1, two), TARRY_ERROR_INDEX, "axis 4");
  FAILS(tarry_read(wrong, sizeof(wrong), TARRY_FLOAT32, x), TARRY_ERROR_VALUE, "3 of the 4");
  FAILS(tarry_stream_leave(), TARRY_ERROR_VALUE, "no stream");
  FAILS(tarry_set_threads(0), TARRY_ERROR_VALUE, "set_threads");
  GIVES(TARRY_OK, 1, 0);

  OK(tarry_add(&z, picks, two));
  OK(tarry_take(&y, x, z, 0));
  FAILS(tarry_eval((tarry_in[]){y}, 1), TARRY_ERROR_INDEX, "take: index");

  OK(tarry_set_memory_limit(1 << 20));
  OK(tarry_full(&y, TARRY_SHAPE(1 << 20), 1, TARRY_FLOAT32));
  FAILS(tarry_eval((tarry_in[]){y}, 1), TARRY_ERROR_MEMORY, "memory limit");
  OK(tarry_set_memory_limit(-1));
}

static void count_call(void* user) { ++*(int*)user; }

static void test_exports(void) {
  tarry_tensor* exported = NULL;
  tarry_tensor* earlier = NULL;
  tarry_memory memory;
  OK(tarry_full(&exported, TARRY_SHAPE(1), 2, TARRY_FLOAT32));
  OK(tarry_negative(&earlier, exported));
  OK(tarry_export_memory(&memory, exported));
  *(float*)memory.data = 9;
  GIVES(tarry_share(&y, earlier), -2);

  OK(tarry_full(&exported, TARRY_SHAPE(1), 3, TARRY_FLOAT32));
  OK(tarry_export_memory(&memory, exported));
  struct DLManagedTensorVersioned* managed = NULL;
  OK(tarry_to_dlpack(&managed, exported));
  OK(tarry_from_dlpack(&earlier, managed));
  *(float*)memory.data = 9;
  GIVES(tarry_add(&y, earlier, exported), 12);
  tarry_free(exported);
  tarry_free(earlier);
}

static void test_memory_and_files(void) {
  float host[] = {5, 6, 7};
  int releases = 0;
  tarry_memory memory = {host, TARRY_FLOAT32, TARRY_CPU, TARRY_SHAPE(2), TARRY_SHAPE(2), false};
  GIVES(tarry_borrow(&y, &memory, count_call, &releases), 5, 7);
  struct DLManagedTensorVersioned* managed = NULL;
  OK(tarry_to_dlpack(&managed, y));
  OK(tarry_borrow_dlpack(&y, managed));
  OK(tarry_export_read_only(&memory, y));
  EXPECT(memory.data == host && memory.strides.sizes[0] == 2 && releases == 0);
  FAILS(tarry_borrow(&y, NULL, count_call, &releases), TARRY_ERROR_VALUE, "NULL");

  tarry_archive* archive = NULL;
  OK(tarry_save("from_c.safetensors", (const char*[]){"x", "y"}, (tarry_in[]){x, y}, 2));
  OK(tarry_load(&archive, "from_c.safetensors"));
  EXPECT(strcmp(tarry_archive_name(archive, 1), "y") == 0 && tarry_archive_name(archive, 2) == NULL);
  GIVES(tarry_archive_tensor(&y, archive, "y"), 5, 7);
  EXPECT(releases == 2);
  FAILS(tarry_archive_tensor(&y, archive, "z"), TARRY_ERROR_FILE, "no tensor \"z\"");
  tarry_archive_free(archive);
  remove("from_c.safetensors");
}

static void test_quantised_files(void) {
  tarry_archive* archive = NULL;
  OK(tarry_full(&y, TARRY_SHAPE(1, 32), -8, TARRY_FLOAT32));
  OK(tarry_quantize(&z, y, TARRY_Q4_0));
  OK(tarry_save("from_c.gguf", (const char*[]){"plain", "blocks"}, (tarry_in[]){y, z}, 2));
  OK(tarry_load_mapped(&archive, "from_c.gguf"));
  FAILS(tarry_archive_save("from_c.safetensors", archive), TARRY_ERROR_TYPE, "\"blocks\" is quantised");
  OK(tarry_archive_save("from_c.gguf", archive));
  OK(tarry_load(&archive, "from_c.gguf"));
  OK(tarry_archive_tensor(&y, archive, "plain"));
  OK(tarry_archive_tensor(&z, archive, "blocks"));
  GIVES(tarry_linear(&y, y, z, NULL), 2048);
  tarry_archive_free(archive);
  remove("from_c.gguf");
}

static const char* first_element(const tarry_memory* result, const tarry_memory* operands, size_t count,
                                 void* cuda_stream, void* user) {
  if (count != 1 || cuda_stream != NULL) return "it takes one operand";
  *(float*)result->data = *(const float*)operands[0].data + *(const float*)user;
  return NULL;
}

static void note_message(tarry_log_level level, const char* message, void* user) {
  if (level == TARRY_LOG_DEBUG && strstr(message, "planned") != NULL) count_call(user);
}

static const tarry_custom_op* op = NULL;

static void test_control(void) {
  static float extra = 10;
  int plans = 0;
  int64_t before = 0;
  int64_t after = 0;
  tarry_stream* stream = NULL;
  tarry_evaluation* evaluation = NULL;
  OK(tarry_custom_op_new(&op, "first", first_element, NULL, &extra));
  OK(tarry_set_log_callback(note_message, TARRY_LOG_DEBUG, &plans));
  OK(tarry_stream_new(&stream, TARRY_CPU));
  OK(tarry_stream_enter(stream));
  OK(tarry_counter(&before, "kernels_launched"));
  OK(tarry_custom(&y, op, (tarry_in[]){x}, 1, TARRY_SHAPE(1), TARRY_FLOAT32));
  OK(tarry_eval_async(&evaluation, (tarry_in[]){y}, 1));
  OK(tarry_evaluation_wait(evaluation));
  OK(tarry_counter(&after, "kernels_launched"));
  EXPECT(after == before + 1 && plans == 1);
  OK(tarry_set_log_callback(NULL, TARRY_LOG_INFO, NULL));
  GIVES(tarry_stream_leave(), 11);

  OK(tarry_custom(&y, op, (tarry_in[]){x, x}, 2, TARRY_SHAPE(1), TARRY_FLOAT32));
  FAILS(tarry_eval((tarry_in[]){y}, 1), TARRY_ERROR_VALUE, "first: it takes one operand");
  FAILS(tarry_counter(&after, "nothing"), TARRY_ERROR_VALUE, "no counter");
  tarry_evaluation_free(evaluation);
  tarry_stream_free(stream);
}

/// Gives its operand's first element plus each attribute, and counts its runs.
static const char* add_attributes(const tarry_call* call, void* runs) {
  const tarry_attribute* given = call->attributes;
  const float first = *(const float*)call->operands[0].data;
  count_call(runs);
  if (call->result_count != 2) return "it has two results";
  if (call->attribute_count != 5 || strcmp(given[3].name, "mode") != 0) return "its attributes are wrong";
  *(float*)call->results[0].data =
      first + (float)(given[0].integer + given[1].integer) + (float)given[2].number;
  *(float*)call->results[1].data =
      first + (float)strlen(given[3].text) + (float)given[4].integers[given[4].count - 1];
  return NULL;
}

static const tarry_custom_op* adder = NULL;

static void test_custom_calls(void) {
  static int runs = 0;
  const tarry_attribute attributes[] = {
      {.name = "flag", .type = TARRY_ATTRIBUTE_BOOL, .integer = 7},
      {.name = "count", .type = TARRY_ATTRIBUTE_INT, .integer = 20},
      {.name = "rate", .type = TARRY_ATTRIBUTE_FLOAT, .number = 0.5},
      {.name = "mode", .type = TARRY_ATTRIBUTE_TEXT, .text = "abc"},
      {.name = "axes", .type = TARRY_ATTRIBUTE_INTS, .integers = (int64_t[]){0, 40}, .count = 2}};
  const tarry_type types[] = {{{1, {1}}, TARRY_FLOAT32}, {{1, {1}}, TARRY_FLOAT32}};
  tarry_tensor* results[2] = {NULL, NULL};
  tarry_effect* effect = NULL;
  OK(tarry_custom_op_define(&adder, "adder", add_attributes, NULL, &runs));
  OK(tarry_effect_new(&effect));
  const tarry_call_options options = {attributes, 5, effect};
  OK(tarry_custom_call(results, types, 2, adder, (tarry_in[]){x}, 1, &options));
  OK(tarry_custom_call(results, types, 2, adder, (tarry_in[]){x}, 1, &options));
  GIVES(tarry_share(&y, results[1]), 44);
  GIVES(tarry_share(&y, results[0]), 22.5);
  EXPECT(runs == 2);

  OK(tarry_custom_call(NULL, NULL, 0, adder, (tarry_in[]){x}, 1, &options));
  FAILS(tarry_effect_wait(effect), TARRY_ERROR_VALUE, "adder: it has two results");
  OK(tarry_effect_wait(effect));
  FAILS(tarry_custom_call(results, types, 2, op, NULL, 0, NULL), TARRY_ERROR_VALUE, "one result");
  FAILS(tarry_custom_call(results, NULL, 2, adder, NULL, 0, NULL), TARRY_ERROR_VALUE, "NULL");
  tarry_free(results[0]);
  tarry_free(results[1]);
  tarry_effect_free(effect);
}

static tarry_status add_at(tarry_tensor** results, const tarry_in* arguments, void* recordings) {
  ++*(int*)recordings;
  return tarry_index_add(&results[0], arguments[0], arguments[1], two, 0);
}

static void test_capture(void) {
  tarry_captured* step = NULL;
  int recordings = 0;
  int64_t copies = 0;
  int64_t copies_after = 0;
  OK(tarry_capture(&step, add_at, 1, 2, &recordings));
  OK(tarry_full(&y, TARRY_SHAPE(3), 1, TARRY_FLOAT32));
  OK(tarry_counter(&copies, "copies_forced"));
  GIVES(tarry_captured_call(&y, step, (tarry_in[]){y, picks}), 3, 3, 1);
  GIVES(tarry_captured_call(&y, step, (tarry_in[]){y, picks}), 5, 5, 1);
  OK(tarry_counter(&copies_after, "copies_forced"));
  EXPECT(recordings == 1 && copies_after == copies);

  FAILS(tarry_captured_call(&y, step, (tarry_in[]){y, x}), TARRY_ERROR_TYPE, "index_add");
  OK(tarry_from_bytes(&z, (int32_t[]){0, 3}, 2 * sizeof(int32_t), TARRY_SHAPE(2), TARRY_INT32));
  FAILS(tarry_captured_call(&y, step, (tarry_in[]){y, z}), TARRY_ERROR_INDEX, "index 3");
  GIVES(tarry_captured_call(&z, step, (tarry_in[]){y, picks}), 5, 5, 1);
  GIVES(tarry_share(&y, z), 7, 7, 1);
  tarry_captured_free(step);
}

static tarry_status scale(tarry_tensor** results, const tarry_in* arguments, void* weight) {
  return tarry_multiply(&results[0], arguments[0], *(tarry_tensor**)weight);
}

static void test_capture_reads_user_tensors(void) {
  tarry_captured* scaled = NULL;
  OK(tarry_capture(&scaled, scale, 1, 1, (void*)&z));
  OK(tarry_full(&z, TARRY_SHAPE(1), 2, TARRY_FLOAT32));
  GIVES(tarry_captured_call(&y, scaled, (tarry_in[]){x}), 2, 4, 6, 8);
  OK(tarry_add(&z, z, two));
  GIVES(tarry_captured_call(&y, scaled, (tarry_in[]){x}), 4, 8, 12, 16);
  tarry_captured_free(scaled);
}

void test_onnx(void);

int main(void) {
  OK(tarry_from_bytes(&x, (float[]){1, 2, 3, 4}, 4 * sizeof(float), TARRY_SHAPE(2, 2), TARRY_FLOAT32));
  OK(tarry_from_bytes(&picks, (int32_t[]){1, 0}, 2 * sizeof(int32_t), TARRY_SHAPE(2), TARRY_INT32));
  OK(tarry_integer(&two, 2));
  test_generated_ops();
  test_other_ops();
  test_recurrent_layers();
  test_errors();
  test_exports();
  test_memory_and_files();
  test_quantised_files();
  test_control();
  test_custom_calls();
  test_capture();
  test_capture_reads_user_tensors();
  test_onnx();

  tarry_tensor* const all[] = {x, picks, two, y, z};
  for (size_t i = 0; i < sizeof(all) / sizeof(all[0]); ++i) tarry_free(all[i]);
  int64_t live = -1;
  OK(tarry_counter(&live, "bytes_live"));
  EXPECT(live == 0);
  return failure_count() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
