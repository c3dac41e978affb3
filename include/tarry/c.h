#pragma once

// Tarry for C, and for any language that can call it. Each function is the C++ one of the same name.
//
// - A function that can fail returns a status, and then leaves its outputs as they were.
// - Outputs come first. One for a handle points at NULL, or at a handle that is then released and replaced,
//   so `tarry_add(&x, x, y)` leaks nothing. Inputs are never taken over.
// - Freeing NULL does nothing, and NULL leaves out a weight, bias, mask or generator.
// - New tensors go to the device of the stream that the thread has entered, or else to the CPU.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tarry/export.h"
#include "tarry/op_tables.h"

#ifdef __cplusplus
extern "C" {
#endif

// Errors

typedef enum tarry_status {
  TARRY_OK,
  TARRY_ERROR_VALUE,
  TARRY_ERROR_TYPE,
  TARRY_ERROR_INDEX,
  TARRY_ERROR_MEMORY,
  TARRY_ERROR_FILE,
  TARRY_ERROR_DEVICE,
  TARRY_ERROR_COMPILE,
  TARRY_ERROR_INTERNAL,
} tarry_status;

#define TARRY_CALL TARRY_API tarry_status

/// What this thread's last failure was. It is valid until the next one.
TARRY_API const char* tarry_last_error(void);

// Plain values

typedef int32_t tarry_dtype;
enum {
  TARRY_BOOL,
  TARRY_INT8,
  TARRY_INT16,
  TARRY_INT32,
  TARRY_INT64,
  TARRY_UINT8,
  TARRY_UINT16,
  TARRY_UINT32,
  TARRY_UINT64,
  TARRY_FLOAT16,
  TARRY_BFLOAT16,
  TARRY_FLOAT32,
  TARRY_FLOAT64,
  // Storage-only: each element is one byte, and there is no arithmetic.
  TARRY_FLOAT8_E4M3FN,
  TARRY_FLOAT8_E4M3FNUZ,
  TARRY_FLOAT8_E5M2,
  TARRY_FLOAT8_E5M2FNUZ,
  TARRY_FLOAT8_E8M0FNU,
  TARRY_FLOAT6_E2M3FN,
  TARRY_FLOAT6_E3M2FN,
  TARRY_FLOAT4_E2M1FN,
  TARRY_INT4,
  TARRY_UINT4,
  TARRY_INT2,
  TARRY_UINT2,
};

/// -1 for the CPU, or the index of a CUDA device.
typedef int32_t tarry_device;
enum { TARRY_CPU = -1 };

/// A shape, strides or a list of axes.
typedef struct tarry_shape {
  int32_t rank;
  int64_t sizes[8];
} tarry_shape;
#define TARRY_SHAPE(...) ((tarry_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define TARRY_ALL_AXES ((tarry_shape){-1, {0}})

typedef struct tarry_memory {
  void* data;
  tarry_dtype dtype;
  tarry_device device;
  tarry_shape shape;
  tarry_shape strides;  ///< In elements. Rank 0 for row-major order.
  bool constant;
} tarry_memory;

// Tensors

typedef struct tarry_tensor tarry_tensor;
/// An input, and an output.
typedef const tarry_tensor* tarry_in;
typedef tarry_tensor** tarry_out;

TARRY_API void tarry_free(tarry_tensor* x);
/// Another handle to the same value.
TARRY_CALL tarry_share(tarry_out out, tarry_in x);
/// A plain number, for a binary op, `where` or `slice_assign`. It takes the dtype of the tensor beside it.
TARRY_CALL tarry_float(tarry_out out, double value);
TARRY_CALL tarry_integer(tarry_out out, int64_t value);

/// Copies `bytes` bytes of host data, in row-major order.
TARRY_CALL tarry_from_bytes(tarry_out out, const void* data, size_t bytes, tarry_shape shape,
                            tarry_dtype dtype);
/// `release`, which may be NULL, is called once, even if this fails.
TARRY_CALL tarry_borrow(tarry_out out, const tarry_memory* memory, void (*release)(void* user), void* user);
TARRY_CALL tarry_full(tarry_out out, tarry_shape shape, double value, tarry_dtype dtype);
TARRY_CALL tarry_arange(tarry_out out, int64_t start, int64_t stop, int64_t step, tarry_dtype dtype);

/// Computes nothing. Any of the outputs may be NULL.
TARRY_CALL tarry_describe(tarry_shape* shape, tarry_dtype* dtype, tarry_device* device, tarry_in x);
/// Computes `x` and copies it out. `bytes` and `dtype` must be its own.
TARRY_CALL tarry_read(void* data, size_t bytes, tarry_dtype dtype, tarry_in x);
/// The memory is valid for as long as the handle `x` has this value. A write to it changes no other tensor:
/// it is a copy if anything shares it, and each later op on `x` takes a snapshot.
TARRY_CALL tarry_export_memory(tarry_memory* memory, tarry_in x);
/// The same for a caller that only reads. Nothing is copied.
TARRY_CALL tarry_export_read_only(tarry_memory* memory, tarry_in x);
TARRY_CALL tarry_eval(const tarry_in* tensors, size_t count);

struct DLManagedTensorVersioned;
/// Each takes `managed` over, even if it fails. The first copies the data, and the second borrows it.
TARRY_CALL tarry_from_dlpack(tarry_out out, struct DLManagedTensorVersioned* managed);
TARRY_CALL tarry_borrow_dlpack(tarry_out out, struct DLManagedTensorVersioned* managed);
TARRY_CALL tarry_to_dlpack(struct DLManagedTensorVersioned** out, tarry_in x);

// Ops

#define TARRY_DECLARE(name) TARRY_CALL tarry_##name(tarry_out out, tarry_in x);
TARRY_UNARY_OPS(TARRY_DECLARE)
TARRY_ACTIVATIONS(TARRY_DECLARE)
#undef TARRY_DECLARE

#define TARRY_DECLARE(name) TARRY_CALL tarry_##name(tarry_out out, tarry_in a, tarry_in b);
TARRY_BINARY_OPS(TARRY_DECLARE)
#undef TARRY_DECLARE

#define TARRY_DECLARE(name) \
  TARRY_CALL tarry_##name(tarry_out out, tarry_in x, tarry_shape axes, bool keepdims);
TARRY_REDUCTIONS(TARRY_DECLARE)
#undef TARRY_DECLARE

// A window, stride, padding or dilation has one size for each spatial axis, or one for them all.
#define TARRY_DECLARE(name)                                                                  \
  TARRY_CALL tarry_##name(tarry_out out, tarry_in x, tarry_shape window, tarry_shape stride, \
                          tarry_shape padding);
TARRY_POOLS(TARRY_DECLARE)
#undef TARRY_DECLARE

#define TARRY_DECLARE(name) TARRY_CALL tarry_##name(tarry_out out, tarry_in x, tarry_shape size);
TARRY_ADAPTIVE_POOLS(TARRY_DECLARE)
#undef TARRY_DECLARE

TARRY_CALL tarry_where(tarry_out out, tarry_in condition, tarry_in a, tarry_in b);
TARRY_CALL tarry_astype(tarry_out out, tarry_in x, tarry_dtype dtype);
TARRY_CALL tarry_bitcast(tarry_out out, tarry_in x, tarry_dtype dtype);
TARRY_CALL tarry_contiguous(tarry_out out, tarry_in x);
TARRY_CALL tarry_to_device(tarry_out out, tarry_in x, tarry_device device);

TARRY_CALL tarry_reshape(tarry_out out, tarry_in x, tarry_shape shape);
TARRY_CALL tarry_broadcast_to(tarry_out out, tarry_in x, tarry_shape shape);
TARRY_CALL tarry_permute_dims(tarry_out out, tarry_in x, tarry_shape order);
TARRY_CALL tarry_flip(tarry_out out, tarry_in x, tarry_shape axes);
TARRY_CALL tarry_unfold(tarry_out out, tarry_in x, int axis, int64_t size, int64_t step);
TARRY_CALL tarry_concat(tarry_out out, const tarry_in* tensors, size_t count, int axis);
TARRY_CALL tarry_slice(tarry_out out, tarry_in x, int axis, int64_t start, int64_t stop, int64_t step);
/// Rebinds `x` to a version that has `value` from `start` to `stop` along `axis`.
TARRY_CALL tarry_slice_assign(tarry_tensor* x, int axis, int64_t start, int64_t stop, tarry_in value);
TARRY_CALL tarry_take(tarry_out out, tarry_in x, tarry_in indices, int axis);
TARRY_CALL tarry_take_along_axis(tarry_out out, tarry_in x, tarry_in indices, int axis);
TARRY_CALL tarry_scatter(tarry_out out, tarry_in x, tarry_in indices, tarry_in values, int axis);
TARRY_CALL tarry_index_add(tarry_out out, tarry_in x, tarry_in indices, tarry_in values, int axis);

TARRY_CALL tarry_cumulative_sum(tarry_out out, tarry_in x, int axis);
TARRY_CALL tarry_logcumsumexp(tarry_out out, tarry_in x, int axis);
TARRY_CALL tarry_argsort(tarry_out out, tarry_in x, int axis, bool descending);
TARRY_CALL tarry_topk(tarry_out values, tarry_out indices, tarry_in x, int64_t k, int axis);
TARRY_CALL tarry_matmul(tarry_out out, tarry_in a, tarry_in b);
TARRY_CALL tarry_einsum(tarry_out out, const char* equation, const tarry_in* operands, size_t count);

TARRY_CALL tarry_softmax(tarry_out out, tarry_in x, int axis);
TARRY_CALL tarry_log_softmax(tarry_out out, tarry_in x, int axis);
TARRY_CALL tarry_layer_norm(tarry_out out, tarry_in x, tarry_in weight, tarry_in bias, double eps);
TARRY_CALL tarry_rms_norm(tarry_out out, tarry_in x, tarry_in weight, double eps);
TARRY_CALL tarry_rope(tarry_out out, tarry_in x, int64_t first_position, double base, bool neighbours);
TARRY_CALL tarry_attention(tarry_out out, tarry_in query, tarry_in key, tarry_in value, tarry_in mask,
                           bool causal);
TARRY_CALL tarry_instance_norm(tarry_out out, tarry_in x, tarry_in weight, tarry_in bias, double eps);

// In these, `padding` may also be `TARRY_SAME_PADDING`, or have two sizes for each spatial axis: all the
// widths before, and then all those after.
#define TARRY_SAME_PADDING ((tarry_shape){-1, {0}})
#define TARRY_DECLARE(name)                                                                              \
  TARRY_CALL tarry_##name(tarry_out out, tarry_in x, tarry_in weight, tarry_in bias, tarry_shape stride, \
                          tarry_shape padding, tarry_shape dilation, int64_t groups);
TARRY_CONVOLUTIONS(TARRY_DECLARE)
#undef TARRY_DECLARE
#define TARRY_DECLARE(name)                                                                              \
  TARRY_CALL tarry_##name(tarry_out out, tarry_in x, tarry_in weight, tarry_in bias, tarry_shape stride, \
                          tarry_shape padding, tarry_shape output_padding, tarry_shape dilation,         \
                          int64_t groups);
TARRY_TRANSPOSED_CONVOLUTIONS(TARRY_DECLARE)
#undef TARRY_DECLARE
/// The pools with all their options, over as many axes as `window` has sizes.
TARRY_CALL tarry_max_pool(tarry_out out, tarry_in x, tarry_shape window, tarry_shape stride,
                          tarry_shape padding, tarry_shape dilation, bool ceil_mode);
TARRY_CALL tarry_avg_pool(tarry_out out, tarry_in x, tarry_shape window, tarry_shape stride,
                          tarry_shape padding, tarry_shape dilation, bool ceil_mode, bool count_include_pad);

// Resampling

typedef int32_t tarry_interpolation;
enum { TARRY_NEAREST, TARRY_NEAREST_EXACT, TARRY_LINEAR, TARRY_CUBIC };
typedef int32_t tarry_grid_padding;
enum { TARRY_GRID_ZEROS, TARRY_GRID_BORDER, TARRY_GRID_REFLECTION };
TARRY_CALL tarry_interpolate(tarry_out out, tarry_in x, tarry_shape size, tarry_interpolation mode,
                             bool align_corners, bool antialias);
TARRY_CALL tarry_grid_sample(tarry_out out, tarry_in x, tarry_in grid, tarry_interpolation mode,
                             tarry_grid_padding padding, bool align_corners);
TARRY_CALL tarry_affine_grid(tarry_out out, tarry_in theta, tarry_shape size, bool align_corners);

// Recurrent layers: see recurrent.h. Only the input and the two weights must not be NULL.

typedef struct {
  tarry_in input_weight, hidden_weight, input_bias, hidden_bias;
  tarry_in hidden, cell, lengths;
  bool reverse;
} tarry_recurrent;

TARRY_CALL tarry_lstm(tarry_out output, tarry_out hidden, tarry_out cell, tarry_in x, tarry_recurrent layer);
TARRY_CALL tarry_gru(tarry_out output, tarry_out hidden, tarry_in x, tarry_recurrent layer);
TARRY_CALL tarry_rnn(tarry_out output, tarry_out hidden, tarry_in x, tarry_recurrent layer, bool relu);

// Quantised tensors. Of the ops, only these take them.

typedef int32_t tarry_block_format;
enum { TARRY_Q8_0, TARRY_Q4_0 };
TARRY_CALL tarry_from_blocks(tarry_out out, tarry_in bytes, tarry_block_format format);
TARRY_CALL tarry_quantize(tarry_out out, tarry_in x, tarry_block_format format);
TARRY_CALL tarry_dequantize(tarry_out out, tarry_in x);
/// `weight` may be quantised, and then `x` too.
TARRY_CALL tarry_linear(tarry_out out, tarry_in x, tarry_in weight, tarry_in bias);
TARRY_CALL tarry_embedding(tarry_out out, tarry_in indices, tarry_in table);

// Random values

typedef struct tarry_generator tarry_generator;
TARRY_CALL tarry_generator_new(tarry_generator** out, uint64_t seed);
TARRY_API void tarry_generator_free(tarry_generator* generator);
TARRY_CALL tarry_uniform(tarry_out out, double low, double high, tarry_shape shape,
                         const tarry_generator* generator);
TARRY_CALL tarry_normal(tarry_out out, double mean, double stddev, tarry_shape shape,
                        const tarry_generator* generator);
TARRY_CALL tarry_categorical(tarry_out out, tarry_in logits, int axis, const tarry_generator* generator);

// Files

typedef struct tarry_archive tarry_archive;
TARRY_CALL tarry_load(tarry_archive** out, const char* path);
/// Borrows the file's own pages, as `LoadOptions::copy = false` does.
TARRY_CALL tarry_load_mapped(tarry_archive** out, const char* path);
/// Its tensors outlive it, and its strings do not.
TARRY_API void tarry_archive_free(tarry_archive* archive);
/// NULL past the last tensor.
TARRY_API const char* tarry_archive_name(const tarry_archive* archive, size_t index);
TARRY_CALL tarry_archive_tensor(tarry_out out, const tarry_archive* archive, const char* name);
TARRY_CALL tarry_archive_number(double* out, const tarry_archive* archive, const char* key);
TARRY_CALL tarry_archive_text(const char** out, const tarry_archive* archive, const char* key);
/// Every tensor, and the metadata.
TARRY_CALL tarry_archive_save(const char* path, const tarry_archive* archive);
TARRY_CALL tarry_save(const char* path, const char* const* names, const tarry_in* tensors, size_t count);

// ONNX models

typedef struct tarry_onnx_model tarry_onnx_model;
TARRY_CALL tarry_onnx_load(tarry_onnx_model** out, const char* path);
/// Borrows the files' own pages, as `LoadOptions::copy = false` does.
TARRY_CALL tarry_onnx_load_mapped(tarry_onnx_model** out, const char* path);
/// From a file's contents, which are copied.
TARRY_CALL tarry_onnx_load_bytes(tarry_onnx_model** out, const void* data, size_t bytes);
/// As `onnx::Precision`.
typedef int32_t tarry_onnx_precision;
enum { TARRY_PRECISION_FLOAT32, TARRY_PRECISION_BFLOAT16, TARRY_PRECISION_INT8 };
/// Its float32 products with constant weights are computed in `precision`.
TARRY_CALL tarry_onnx_load_with_precision(tarry_onnx_model** out, const char* path,
                                          tarry_onnx_precision precision);
/// Its results outlive it, and its ports and strings do not.
TARRY_API void tarry_onnx_free(tarry_onnx_model* model);

/// An input or an output, as the file declares it.
typedef struct tarry_onnx_port {
  const char* name;
  tarry_dtype dtype;          ///< -1 if the file gives none.
  tarry_shape shape;          ///< A size that may vary is -1, and so is a rank that the file does not give.
  const char* size_names[8];  ///< NULL for a size that has no name.
  bool is_sequence;
  bool is_optional;
} tarry_onnx_port;
/// NULL past the last.
TARRY_API const tarry_onnx_port* tarry_onnx_input(const tarry_onnx_model* model, size_t index);
TARRY_API const tarry_onnx_port* tarry_onnx_output(const tarry_onnx_model* model, size_t index);
/// NULL if the file has no such key.
TARRY_API const char* tarry_onnx_metadata(const tarry_onnx_model* model, const char* key);

/// Gives the outputs that `output_names` lists. An optional that is absent is NULL, among the inputs and the
/// outputs alike.
///
/// A handle that is among both is state, such as a KV cache, and is written in place. If the call fails, it
/// keeps its value, unless the host's own heap has run out.
TARRY_CALL tarry_onnx_run(tarry_tensor** outputs, const char* const* output_names, size_t output_count,
                          const tarry_onnx_model* model, const tarry_in* inputs,
                          const char* const* input_names, size_t input_count);

/// As `onnx::OutputError`.
typedef struct tarry_onnx_error {
  double relative;
  double largest;
} tarry_onnx_error;
/// As `onnx::compare`. `errors` gets one for each output of `reference`, and `error_count` must be their
/// number. `times` gets the seconds of a warm call of `model`, and then those of `reference`.
TARRY_CALL tarry_onnx_compare(tarry_onnx_error* errors, size_t error_count, double times[2],
                              const tarry_onnx_model* model, const tarry_onnx_model* reference,
                              const tarry_in* inputs, const char* const* input_names, size_t input_count,
                              double seconds);

/// A sequence of tensors, as a model may take or give. No op takes one.
TARRY_CALL tarry_sequence(tarry_out out, const tarry_in* tensors, size_t count);
TARRY_CALL tarry_sequence_length(size_t* out, tarry_in sequence);
TARRY_CALL tarry_sequence_at(tarry_out out, tarry_in sequence, size_t index);

// Streams

typedef struct tarry_stream tarry_stream;
TARRY_CALL tarry_stream_new(tarry_stream** out, tarry_device device);
/// Over the caller's `CUstream`.
TARRY_CALL tarry_stream_from_cuda(tarry_stream** out, void* cuda_stream, tarry_device device);
TARRY_API void tarry_stream_free(tarry_stream* stream);
/// This thread records on `stream` until it leaves it. These nest.
TARRY_CALL tarry_stream_enter(const tarry_stream* stream);
TARRY_CALL tarry_stream_leave(void);
TARRY_CALL tarry_stream_synchronize(const tarry_stream* stream);

typedef struct tarry_evaluation tarry_evaluation;
TARRY_CALL tarry_eval_async(tarry_evaluation** out, const tarry_in* tensors, size_t count);
TARRY_CALL tarry_evaluation_ready(bool* ready, const tarry_evaluation* evaluation);
TARRY_CALL tarry_evaluation_wait(const tarry_evaluation* evaluation);
TARRY_API void tarry_evaluation_free(tarry_evaluation* evaluation);

// Captured functions

/// Records ops on `arguments`, and leaves new handles in `results`, which are NULL at first.
typedef tarry_status (*tarry_function)(tarry_tensor** results, const tarry_in* arguments, void* user);
typedef struct tarry_captured tarry_captured;
TARRY_CALL tarry_capture(tarry_captured** out, tarry_function function, size_t results, size_t arguments,
                         void* user);
/// A handle that is among both the results and the arguments is state, and is written in place. If the call
/// fails, it keeps its value. Tensors that the function reaches through `user` are read at each call.
TARRY_CALL tarry_captured_call(tarry_tensor** results, const tarry_captured* captured,
                               const tarry_in* arguments);
TARRY_API void tarry_captured_free(tarry_captured* captured);

// The caller's own ops

/// Returns NULL, or what went wrong. `cuda_stream` is NULL on the CPU.
typedef const char* (*tarry_custom_function)(const tarry_memory* result, const tarry_memory* operands,
                                             size_t count, void* cuda_stream, void* user);
/// It lasts until the process ends.
typedef struct tarry_custom_op tarry_custom_op;
TARRY_CALL tarry_custom_op_new(const tarry_custom_op** out, const char* name, tarry_custom_function cpu,
                               tarry_custom_function cuda, void* user);
TARRY_CALL tarry_custom(tarry_out out, const tarry_custom_op* op, const tarry_in* operands, size_t count,
                        tarry_shape shape, tarry_dtype dtype);

// The same with any number of results, attributes and an effect

enum {
  TARRY_ATTRIBUTE_BOOL,   ///< In `integer`.
  TARRY_ATTRIBUTE_INT,    ///< In `integer`.
  TARRY_ATTRIBUTE_FLOAT,  ///< In `number`.
  TARRY_ATTRIBUTE_TEXT,   ///< In `text`.
  TARRY_ATTRIBUTE_INTS,   ///< In `integers` and `count`.
};
typedef struct tarry_attribute {
  const char* name;
  int32_t type;
  int64_t integer;
  double number;
  const char* text;
  const int64_t* integers;
  size_t count;
} tarry_attribute;

/// What one run works on. The attributes are in the order that the call gave them.
typedef struct tarry_call {
  const tarry_memory* results;
  size_t result_count;
  const tarry_memory* operands;
  size_t operand_count;
  const tarry_attribute* attributes;
  size_t attribute_count;
  void* cuda_stream;
} tarry_call;
/// Returns NULL, or what went wrong.
typedef const char* (*tarry_call_function)(const tarry_call* call, void* user);
TARRY_CALL tarry_custom_op_define(const tarry_custom_op** out, const char* name, tarry_call_function cpu,
                                  tarry_call_function cuda, void* user);

typedef struct tarry_effect tarry_effect;
TARRY_CALL tarry_effect_new(tarry_effect** out);
TARRY_CALL tarry_effect_wait(const tarry_effect* effect);
/// Its pending calls still run.
TARRY_API void tarry_effect_free(tarry_effect* effect);

typedef struct tarry_type {
  tarry_shape shape;
  tarry_dtype dtype;
} tarry_type;
typedef struct tarry_call_options {
  const tarry_attribute* attributes;  ///< They are copied.
  size_t attribute_count;
  const tarry_effect* effect;  ///< Or NULL.
} tarry_call_options;
/// `CustomOp::call`. `results` is an array of outputs, one for each of `types`. `options` may be NULL.
TARRY_CALL tarry_custom_call(tarry_tensor** results, const tarry_type* types, size_t result_count,
                             const tarry_custom_op* op, const tarry_in* operands, size_t operand_count,
                             const tarry_call_options* options);

// Control

/// A member of `tarry::Stats`, such as "kernels_compiled".
TARRY_CALL tarry_counter(int64_t* out, const char* name);
TARRY_CALL tarry_set_fusion(bool enabled);
TARRY_CALL tarry_set_threads(int count);
TARRY_CALL tarry_set_cache_dir(const char* path);
TARRY_CALL tarry_set_cache_read_only(bool read_only);
TARRY_CALL tarry_set_compile_allowed(bool allowed);
/// Negative for none.
TARRY_CALL tarry_set_memory_limit(int64_t bytes);
TARRY_CALL tarry_trim_memory(void);
/// Two NULLs for the system's.
TARRY_CALL tarry_set_allocator(void* (*allocate)(size_t bytes, size_t alignment, void* user),
                               void (*release)(void* data, size_t bytes, void* user), void* user);

typedef int32_t tarry_log_level;
enum { TARRY_LOG_DEBUG, TARRY_LOG_INFO, TARRY_LOG_WARNING };
TARRY_CALL tarry_set_log_callback(void (*callback)(tarry_log_level level, const char* message, void* user),
                                  tarry_log_level least, void* user);

#undef TARRY_CALL

#ifdef __cplusplus
}
#endif
