#pragma once

#include "compiler/backends/native/product.h"

namespace smelt::native {

/// A tile of a Conv that is a patch of pixels. Its input is loaded once, with the halo that its windows reach, and
/// serves all taps along the last two axes. Those along a third take steps of their own.
///
/// A product of 64 rows takes a square of 8x8 pixels. A warpgroup's squares lie side by side, and those of the next
/// one below them. In a *flat* patch, for an image of hardly any height, all pixels are in one line.
struct Halo {
  /// Whether the product is a Conv whose neighbouring windows share their pixels.
  static bool suits(const Product& product);

  Halo(const Product& product, int64_t rows, int64_t warpgroups);

  /// The product with the rows of whole patches, in the order in which they are multiplied.
  Product applied_to(Product product) const;

  int64_t taps() const { return size[0] * size[1]; }
  int64_t input_pixels() const { return input[0] * input[1]; }
  /// Whether one copy can take the input.
  bool fits_a_box() const;
  /// Whether so much of the patches lies outside the image that they waste more than the halo saves.
  bool is_wasteful_for(const Product& product) const;

  // Distances within the input, in pixels.
  int64_t between_eights() const { return is_flat ? 8 : input[1]; }
  int64_t between_tiles() const { return is_flat ? 64 : 8; }
  int64_t between_warpgroups() const { return is_flat ? patch[1] / warpgroups : 8 * input[1]; }

  int64_t warpgroups;
  bool is_flat;
  // Each has a height and a width.
  Dims size;
  Dims dilations;
  Dims patch;
  Dims input;
  int64_t row_count;
};

}  // namespace smelt::native
