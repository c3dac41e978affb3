#pragma once

#include "io/file.h"

namespace tarry {

/// The path of the file or the shard index that holds a folder's model. Fails if that is in doubt.
std::string weights_in(const FileUse& folder);

}  // namespace tarry
