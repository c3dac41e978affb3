#pragma once

#include <memory>
#include <string>

#include "kernels/backend.h"

// Attention by rows (fusion/steps/attention.h). A task takes a block of queries through all three stages,
// with one block of scores in its thread's cache.
//
//     keys = those that the mask does not hide from all these rows            visible_keys.h
//     s = q[rows] @ k[keys].mT
//     s = exp(epilogue(s) - max), in place                                    softmax_emitter.h
//     y[rows] = (s @ v[keys]) / sum
//
// If a result is not finite, or a hidden key would have counted, the block is computed again as it was
// written: with every key, and with the weights divided first. So NaN and infinity go where they would
// unfused.

namespace tarry::cpu {

std::unique_ptr<Kernel> make_attention_kernel(const Step& step);
/// The text that it compiles.
std::string attention_source(const Step& step);

}  // namespace tarry::cpu
