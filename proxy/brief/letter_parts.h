/* What the files that read and edit a letter share. */
#pragma once

#include "letter.h"

/* Fills in the text and the attachments. */
void letter_read_body(struct letter *letter, size_t text_max);

/* Writes a To, Cc or Bcc header from a list that a person typed, or nothing if that is empty. */
MUST_USE bool letter_write_recipients(const char *name, struct slice list, struct slice line_end,
                                      struct buffer *out, struct error *error);
