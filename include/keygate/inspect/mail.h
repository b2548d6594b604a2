/* Whom a mail is addressed to (RFC 5322). Whatever two mail parsers could read differently is unreadable. */
#pragma once

#include "keygate/inspect/inspection.h"

enum recipient_kind { RECIPIENT_TO, RECIPIENT_CC, RECIPIENT_BCC, RECIPIENT_KINDS };

/* "To", "Cc" or "Bcc". */
const char *recipient_kind_name(enum recipient_kind kind);
/* RECIPIENT_KINDS if the header names no recipients. Resent-To counts as To, and so on. */
enum recipient_kind recipient_kind_of(struct slice header_name);

/* For inspection_operations(): a message/rfc822 body or part, or JSON with the message in base64 under `raw`.
 */
MUST_USE struct obstacle mail_read_request(struct inspection *inspection, struct operations *operations);
/* Adds the addresses of one header's value. */
MUST_USE struct obstacle mail_read_addresses(struct slice list, struct operations *operations);
