// `std::format` would print LLVM's strings as lists of characters. The precompiled header includes
// this file, so that no source can miss it.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <format>

template <std::derived_from<llvm::StringRef> Text>
inline constexpr std::range_format std::format_kind<Text> = std::range_format::string;
