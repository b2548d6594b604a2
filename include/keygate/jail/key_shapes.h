/* Guessing what is a key, from its name or its form. Keys that keygate stores are searched for exactly,
 * elsewhere. */
#pragma once

#include "keygate/jail/variables.h"

/* Whether the character can be part of an environment variable's name, as people write them. */
bool key_is_variable_character(char c);
/* Whether a variable or setting of this name usually holds a key. */
bool key_name_is_usual(struct slice name);
/* Whether the value has the form of a well-known provider's keys. */
bool key_has_known_shape(struct slice value);
/* Whether the text holds a private key, in PEM or PGP. */
bool key_is_private(struct slice text);

/* Stands where a key was. It needs no escaping in any format. */
#define KEY_LEFT_OUT "left-out-by-keygate"

/*
 * Copies a text, with KEY_LEFT_OUT for each word that seems to be a key. In `settings`, any long random word
 * counts. Where the word is the value of one of the sandbox's variables, it gets the sandbox's value instead.
 * Returns how many it replaced.
 */
size_t keys_leave_out(struct slice text, bool is_settings, const struct variables *sandbox,
                      struct buffer *out);
