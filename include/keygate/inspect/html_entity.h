/* HTML's and XML's character references: "&#43;", "&#x2b;" and "&plus;". */
#pragma once

#include "keygate/base/slice.h"

/*
 * Takes one from the front, writes what it stands for in UTF-8, and returns the length of that. If there is
 * none, it takes nothing and returns 0. It knows every name that stands for ASCII, and a few of the others.
 */
size_t html_take_entity(struct slice *rest, char out[4]);
