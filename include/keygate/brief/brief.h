/*
 * What a person is shown about a request that waits for them, and how they edit it. All of this is pure.
 *
 * `request` is as the sandbox sent it, with placeholders and no keys. `body` is all of it, as received, so
 * perhaps compressed. `limit` is max_inspect.
 */
#pragma once

#include "keygate/base/error.h"
#include "keygate/policy/rule.h"

#include <jansson.h>

/*
 * An object with `audience`, `content`, `impact`, `cut`, `warnings` and, for a mail, `mail`. Its strings are
 * UTF-8 without NUL, and are the agent's text: whoever displays them must escape them. `rule` may be NULL.
 * Returns NULL only without memory.
 */
MUST_USE json_t *brief_new(const struct rule *rule, enum effect effect, const struct request *request,
                           struct slice body, size_t limit);

/*
 * The text that a person edits: the decompressed body if it is UTF-8 text, and for a mail
 * "To: ..\nCc: ..\nBcc: ..\nSubject: ..\n\nplain text". False if there is none: binary, a push, no body,
 * over 1 MiB.
 * `text` is empty at first, and is given the cap that it needs.
 */
MUST_USE bool brief_editable(const struct request *request, struct slice body, size_t limit,
                             struct buffer *text);

/*
 * Writes all of a mail's headers and its decoded text, to be read. False if the request holds no mail. `text`
 * is empty at first, and is given the cap that it needs.
 */
MUST_USE bool brief_mail_text(const struct request *request, struct slice body, size_t limit,
                              struct buffer *text);

/*
 * The new body, uncompressed and of the same Content-Type. The caller drops Content-Encoding and fixes the
 * length. `edited` is empty at first, and is given the cap that it needs.
 */
MUST_USE bool brief_apply_edit(const struct request *request, struct slice body, size_t limit,
                               struct slice edit, struct buffer *edited, struct error *error);
