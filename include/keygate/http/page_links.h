/* The links to a list's other pages, in a Link header (RFC 8288). */
#pragma once

#include "keygate/base/buffer.h"
#include "keygate/http/request.h"

/*
 * Appends the header's value, with the request's own path in each link to the next, previous, first or last
 * page. A link is left as it is if it has no query, or does not start with the request's https://HOST/.
 */
void page_links_rewrite(struct slice value, const struct request *request, struct buffer *out);
