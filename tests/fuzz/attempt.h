#pragma once

#include "tarry/error.h"

/// The action may refuse what it is given, but must not find a fault in Tarry.
void attempt(const auto& action) {
  try {
    action();
  } catch (const tarry::Error& error) {
    if (error.kind() == tarry::ErrorKind::Internal) throw;
  }
}
