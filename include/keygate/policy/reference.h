/* The policy's sections and keys as the reference describes them. The text comes from the tables that parse
 * the policy. In it, backticks surround code, and an empty line parts paragraphs. */
#pragma once

#include "keygate/ini/loader.h"

/* Prints the reference in one format. */
struct reference_writer {
    /* Starts a section. `heading` is plain text, such as "[rule NAME]". */
    void (*section)(const char *heading, const char *description, bool has_keys);
    /* Adds a key to that section. `form` is such as "required list", or NULL for one optional value. */
    void (*key)(const struct key *key, const char *form);
};

/* Gives the writer every section and key, in the order in which they are read best. */
void reference_write(const struct reference_writer *writer);
