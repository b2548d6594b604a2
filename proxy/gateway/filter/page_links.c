/* Under `rewrite_page_links`, points the links to a list's other pages at the path that the client asked for.
 */
#include "gateway/exchange/exchange_internal.h"

#include "keygate/http/page_links.h"

static bool applies(const struct exchange *exchange)
{
    return exchange->verdict.rule && exchange->verdict.rule->rewrites_page_links;
}

/* Only the first Link header is rewritten, and only if it then fits, so a long path cannot swell the head. */
static enum step response_head(struct filter *filter, struct response *response)
{
    filter->is_idle = true;
    const struct field *link = fields_find(response->fields, SLICE("link"));
    if (!link || !applies(filter->exchange))
        return filter_pass_response_head(filter, response);

    struct buffer value = { .cap = TARGET_MAX };
    page_links_rewrite(link->value, filter->exchange->request, &value);
    if (!value.failed)
        response->fields.items[link - response->fields.items].value = buffer_slice(&value);
    enum step next = filter_pass_response_head(filter, response);
    buffer_free(&value);
    return next;
}

DEFINE_FILTER(PAGE_LINKS) = {
    .size = sizeof(struct filter),
    .applies = applies,
    .response_head = response_head,
};
