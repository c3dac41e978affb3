#pragma once

#include <vector>

#include "common/layers.h"

namespace examples {

/// A ResNet of bottleneck blocks, such as microsoft/resnet-50.
class ResNet {
 public:
  explicit ResNet(const CheckpointOptions& options)
      : ResNet(Checkpoint(options, {{"depths/0", 2},
                                    {"depths/1", 1},
                                    {"embedding_size", 8},
                                    {"hidden_sizes/0", 16},
                                    {"hidden_sizes/1", 32},
                                    {"id2label/0", "zero"},
                                    {"id2label/1", "one"},
                                    {"id2label/2", "two"}})) {}

  /// From `[images, 3, height, width]` to logits, `[images, classes]`.
  Tensor operator()(const Tensor& pixels) const {
    Tensor x = nn::max_pool2d(nn::relu(stem_(pixels)), 3, {.stride = 2, .padding = 1});
    for (const Block& block : blocks_) {
      const Tensor shortcut = block.shortcut ? (*block.shortcut)(x) : x;
      x = nn::relu(block.widen(nn::relu(block.spatial(nn::relu(block.narrow(x))))) + shortcut);
    }
    return (*classifier_)(mean(x, {2, 3}));
  }

 private:
  /// A convolution, with the batch norm after it folded into its weights.
  struct Convolution {
    Convolution(const Checkpoint& file, const std::string& name, std::int64_t in, std::int64_t out,
                std::int64_t size, std::int64_t stride = 1)
        : options{.stride = stride, .padding = size / 2} {
      const auto norm = [&](const char* part) { return file.floats(name + ".normalization." + part, {out}); };
      const Tensor variance = norm("running_var");
      const Tensor gain = norm("weight") * rsqrt(variance + 1e-5);
      const Tensor shift = norm("running_mean") * gain;
      bias = norm("bias") - shift;
      weight =
          file.floats(name + ".convolution.weight", {out, in, size, size}) * reshape(gain, {out, 1, 1, 1});
      eval(weight, bias);
    }
    Tensor operator()(const Tensor& x) const { return nn::conv2d(x, weight, bias, options); }

    Tensor weight;
    Tensor bias;
    nn::ConvOptions options;
  };

  struct Block {
    Convolution narrow, spatial, widen;
    std::optional<Convolution> shortcut;
  };

  explicit ResNet(const Checkpoint& file)
      : stem_(file, "resnet.embedder.embedder", 3, file.size("embedding_size"), /*size=*/7, /*stride=*/2) {
    file.require("layer_type", "bottleneck");
    file.require("hidden_act", "relu");
    file.require("downsample_in_first_stage", false);
    file.require("downsample_in_bottleneck", false);
    std::int64_t in = file.size("embedding_size");
    for (int stage = 0; file.has_setting(fmt::format("depths/{}", stage)); ++stage) {
      const std::int64_t out = file.size(fmt::format("hidden_sizes/{}", stage));
      for (int layer = 0; layer < file.size(fmt::format("depths/{}", stage)); ++layer) {
        const std::string at = fmt::format("resnet.encoder.stages.{}.layers.{}.", stage, layer);
        const int stride = stage > 0 && layer == 0 ? 2 : 1;
        blocks_.push_back({.narrow{file, at + "layer.0", in, out / 4, 1},
                           .spatial{file, at + "layer.1", out / 4, out / 4, 3, stride},
                           .widen{file, at + "layer.2", out / 4, out, 1}});
        if (in != out || stride > 1)
          blocks_.back().shortcut.emplace(file, at + "shortcut", in, out, 1, stride);
        in = out;
      }
    }
    std::int64_t classes = 0;
    while (file.has_setting(fmt::format("id2label/{}", classes))) ++classes;
    classifier_.emplace(file, "classifier.1", in, classes);
  }

  Convolution stem_;
  std::vector<Block> blocks_;
  std::optional<Linear> classifier_;
};

}  // namespace examples
