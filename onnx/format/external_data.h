#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "onnx/format/source.h"

namespace tarry::onnx {

/// The files beside a model that hold its tensors.
class ExternalData {
 public:
  /// A tensor's `external_data`.
  using Entries = std::map<std::string, std::string>;

  struct Place {
    Source* source;
    std::uint64_t offset;
  };

  /// `file` is null for a model in memory, which can have no external data.
  ExternalData(const FileUse& model, const InputFile* file) : model_(model), model_file_(file) {}

  /// Where the tensor's `size` bytes are. The source is valid until the next call.
  Place find(const std::string& tensor, const Entries& entries, std::uint64_t size);
  /// Finishes and closes the open files.
  void finish();

 private:
  struct OpenFile {
    OpenFile(const FileUse& use, const LoadOptions& options) : file(use, options), source(file) {}
    InputFile file;
    Source source;
  };

  std::string resolve(const std::string& tensor, const std::string& location) const;
  std::optional<std::uint64_t> number(const std::string& tensor, const Entries& entries,
                                      const char* key) const;

  FileUse model_;
  const InputFile* model_file_;
  std::map<std::string, OpenFile> open_;              ///< By location.
  std::map<std::string, std::uint64_t> bytes_taken_;  ///< By resolved path.
};

}  // namespace tarry::onnx
