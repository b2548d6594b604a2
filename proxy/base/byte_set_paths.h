/* The searches of byte_set.h, for each kind of vectors. All give the same results. */
#pragma once

#include "keygate/base/byte_set.h"
#include "keygate/base/vectors.h"

typedef size_t byte_set_search(const struct byte_set *set, struct slice text, size_t number);

byte_set_search byte_set_end_plainly, byte_set_end_128, byte_set_end_256;
byte_set_search byte_set_find_row_plainly, byte_set_find_row_128, byte_set_find_row_256;
