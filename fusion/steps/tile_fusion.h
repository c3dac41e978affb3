#pragma once

#include "fusion/forms/forms.h"

namespace tarry::fusion {

/// Where a product's result is larger than its operands and is read only row by row, makes one step of the
/// product and of the steps that read it in turn. What passes between them is then never stored.
void fuse_tiles(Plan& plan, const Dataflow& flow, const std::vector<OpForm>& forms, const Target& target);

}  // namespace tarry::fusion
