#include <stdio.h>

#include "expect.h"

// Just enough of protobuf to write a model. The fields' numbers are those of onnx.proto, and below 16.

typedef struct Message {
  size_t size;
  unsigned char bytes[512];
} Message;

static Message join(Message first, Message second) {
  memcpy(first.bytes + first.size, second.bytes, second.size);
  first.size += second.size;
  return first;
}

/// For values below 128.
static Message number(int field, int value) {
  return (Message){2, {(unsigned char)(field << 3), (unsigned char)value}};
}

static Message nested(int field, Message contents) {
  const unsigned char low = contents.size % 128, high = (unsigned char)(contents.size / 128);
  return join((Message){3, {(unsigned char)(field << 3 | 2), low | 128, high}}, contents);
}

static Message text(int field, const char* characters) {
  Message contents = {strlen(characters), {0}};
  memcpy(contents.bytes, characters, contents.size);
  return nested(field, contents);
}

static Message node(const char* op, Message inputs, const char* output) {
  return nested(1, join(join(inputs, text(2, output)), text(4, op)));
}

static Message input(const char* name, Message type) {
  return nested(11, join(text(1, name), nested(2, type)));
}
static Message output(const char* name) { return nested(12, text(1, name)); }

/// next = total + x, of shape [rows, 2]. A sequence and an optional pass through.
static Message running_total(void) {
  const Message shape = join(nested(1, text(2, "rows")), nested(1, number(1, 2)));
  const Message floats = nested(1, join(number(1, 1), nested(2, shape)));
  const Message parts[] = {
      node("Add", join(text(1, "total"), text(1, "x")), "next"),
      node("Identity", text(1, "list"), "same_list"),
      node("Identity", text(1, "maybe"), "same_maybe"),
      input("total", floats),
      input("x", floats),
      input("list", nested(4, nested(1, floats))),
      input("maybe", nested(9, nested(1, floats))),
      output("next"),
      output("same_list"),
      output("same_maybe"),
  };
  Message graph = text(2, "running_total");
  for (size_t i = 0; i < sizeof(parts) / sizeof(parts[0]); ++i) graph = join(graph, parts[i]);
  const Message versions = join(number(1, 10), nested(8, number(2, 21)));
  return join(join(versions, nested(7, graph)), nested(14, join(text(1, "author"), text(2, "me"))));
}

static const char* const input_names[] = {"total", "x", "list", "maybe"};
static const char* const output_names[] = {"next", "same_list", "same_maybe"};

static tarry_onnx_model* model;
// x is {{1, 2}}, and list is {x, x}.
static tarry_tensor *x, *list, *y;

static void test_loading(void) {
  const Message file = running_total();
  const char* const path = "c_test_model.onnx";
  FILE* const stream = fopen(path, "wb");
  EXPECT(stream != NULL && fwrite(file.bytes, 1, file.size, stream) == file.size && fclose(stream) == 0);
  OK(tarry_onnx_load(&model, path));
  OK(tarry_onnx_load_mapped(&model, path));
  EXPECT(remove(path) == 0);
  FAILS(tarry_onnx_load(&model, path), TARRY_ERROR_FILE, path);
  EXPECT(tarry_onnx_load_bytes(&model, file.bytes, file.size / 2) == TARRY_ERROR_FILE);
  FAILS(tarry_onnx_load_bytes(&model, NULL, 1), TARRY_ERROR_VALUE, "NULL");
  OK(tarry_onnx_load_bytes(&model, file.bytes, file.size));
}

/// y = x @ w, where w is {{1 + 2^-10}, {0}}, which bfloat16 rounds to {{1}, {0}}.
static void test_precision(void) {
  const Message elements = {8, {0, 0x20, 0x80, 0x3f}};
  const Message header = join(join(number(1, 2), number(1, 1)), join(number(2, 1), text(8, "w")));
  const Message ports = join(input("x", nested(1, number(1, 1))), output("y"));
  const Message graph = join(join(node("MatMul", join(text(1, "x"), text(1, "w")), "y"), ports),
                             nested(5, join(header, nested(9, elements))));
  const Message file = join(join(number(1, 10), nested(8, number(2, 21))), nested(7, graph));
  const char* const path = "c_test_precision.onnx";
  FILE* const stream = fopen(path, "wb");
  EXPECT(stream != NULL && fwrite(file.bytes, 1, file.size, stream) == file.size && fclose(stream) == 0);
  tarry_onnx_model *quick = NULL, *exact = NULL;
  FAILS(tarry_onnx_load_with_precision(&quick, path, 257), TARRY_ERROR_VALUE, "no precision");
  OK(tarry_onnx_load_with_precision(&quick, path, TARRY_PRECISION_BFLOAT16));
  OK(tarry_onnx_load(&exact, path));
  EXPECT(remove(path) == 0);

  const tarry_in inputs[] = {x};
  const char* const names[] = {"x"};
  tarry_onnx_error error = {0, 0};
  double times[2] = {0, 0};
  FAILS(tarry_onnx_compare(&error, 0, times, quick, exact, inputs, names, 1, 0), TARRY_ERROR_VALUE,
        "outputs");
  OK(tarry_onnx_compare(&error, 1, times, quick, exact, inputs, names, 1, 0));
  EXPECT(error.largest == 0x1p-10 && times[0] > 0 && times[1] > 0);
  tarry_onnx_free(quick);
  tarry_onnx_free(exact);
}

static void test_ports(void) {
  const tarry_onnx_port* const total = tarry_onnx_input(model, 0);
  EXPECT(strcmp(total->name, "total") == 0 && total->dtype == TARRY_FLOAT32);
  EXPECT(total->shape.rank == 2 && total->shape.sizes[0] == -1 && total->shape.sizes[1] == 2);
  EXPECT(strcmp(total->size_names[0], "rows") == 0 && total->size_names[1] == NULL);
  EXPECT(!total->is_sequence && tarry_onnx_input(model, 2)->is_sequence);
  EXPECT(!total->is_optional && tarry_onnx_input(model, 3)->is_optional);
  const tarry_onnx_port* const next = tarry_onnx_output(model, 0);
  EXPECT(strcmp(next->name, "next") == 0 && next->dtype == -1 && next->shape.rank == -1);
  EXPECT(tarry_onnx_input(model, 4) == NULL && tarry_onnx_output(model, 3) == NULL);
  EXPECT(strcmp(tarry_onnx_metadata(model, "author"), "me") == 0 &&
         tarry_onnx_metadata(model, "date") == NULL);
}

static void test_sequences_and_optionals(void) {
  tarry_tensor* found[3] = {NULL, NULL, NULL};
  OK(tarry_onnx_run(found, output_names, 3, model, (tarry_in[]){x, x, list, x}, input_names, 4));
  HOLDS(found[0], 2, 4);
  HOLDS(found[2], 1, 2);
  size_t length = 0;
  EXPECT(tarry_sequence_length(&length, found[1]) == TARRY_OK && length == 2);
  OK(tarry_sequence_at(&y, found[1], 1));
  HOLDS(y, 1, 2);
  FAILS(tarry_sequence_at(&y, list, 2), TARRY_ERROR_INDEX, "past a sequence of 2");
  FAILS(tarry_sequence_length(&length, x), TARRY_ERROR_TYPE, "takes a sequence");
  FAILS(tarry_exp(&y, list), TARRY_ERROR_TYPE, "no sequence");

  OK(tarry_onnx_run(found, output_names, 3, model, (tarry_in[]){x, x, list, NULL}, input_names, 4));
  EXPECT(found[2] == NULL);
  tarry_free(found[0]);
  tarry_free(found[1]);
}

static void test_state(void) {
  OK(tarry_from_bytes(&y, (float[]){0, 0, 5, 5}, 4 * sizeof(float), TARRY_SHAPE(2, 2), TARRY_FLOAT32));
  int64_t before = 0, after = 0;
  for (int step = 0; step < 3; ++step) {
    OK(tarry_counter(&before, "allocations"));
    OK(tarry_onnx_run(&y, output_names, 1, model, (tarry_in[]){y, x, list}, input_names, 3));
    OK(tarry_eval((tarry_in[]){y}, 1));
    OK(tarry_counter(&after, "allocations"));
  }
  EXPECT(after == before);
  HOLDS(y, 3, 6, 8, 11);

  tarry_tensor* three_rows = NULL;
  OK(tarry_full(&three_rows, TARRY_SHAPE(3, 2), 1, TARRY_FLOAT32));
  FAILS(tarry_onnx_run(&y, output_names, 1, model, (tarry_in[]){y, three_rows, list}, input_names, 3),
        TARRY_ERROR_VALUE, "Add");
  HOLDS(y, 3, 6, 8, 11);
  tarry_free(three_rows);
}

static void test_bad_calls(void) {
  const tarry_in inputs[] = {x, x, list};
  FAILS(tarry_onnx_run(&y, input_names, 1, model, inputs, input_names, 3), TARRY_ERROR_VALUE,
        "no output \"total\"");
  FAILS(tarry_onnx_run(&y, output_names, 1, model, inputs, input_names, 2), TARRY_ERROR_VALUE, "\"list\"");
  FAILS(tarry_onnx_run(&y, output_names, 1, model, inputs, (const char*[]){"x", "x"}, 2), TARRY_ERROR_VALUE,
        "twice");
  FAILS(tarry_onnx_run((tarry_tensor*[]){y, y}, output_names, 2, model, inputs, input_names, 3),
        TARRY_ERROR_VALUE, "another output's");
  FAILS(tarry_onnx_run(&y, output_names, 1, NULL, inputs, input_names, 3), TARRY_ERROR_VALUE, "NULL");
}

void test_onnx(void) {
  OK(tarry_from_bytes(&x, (float[]){1, 2}, 2 * sizeof(float), TARRY_SHAPE(1, 2), TARRY_FLOAT32));
  OK(tarry_sequence(&list, (tarry_in[]){x, x}, 2));
  test_loading();
  test_precision();
  if (model != NULL) {
    test_ports();
    test_sequences_and_optionals();
    test_state();
    test_bad_calls();
  }
  tarry_onnx_free(model);
  tarry_free(x);
  tarry_free(list);
  tarry_free(y);
}
