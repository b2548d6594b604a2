/* HTML as text that a person can read. */
#pragma once

#include "keygate/base/buffer.h"

/* From UTF-8. Links and images show where they lead, and text that a style would hide is shown too. */
void html_write_text(struct slice html, struct buffer *out);
