/* Notes the ids that a GraphQL response gives for objects within a scope. It changes nothing. */
#include "gateway/exchange/exchange_internal.h"

#include "keygate/http/coding.h"
#include "keygate/inspect/json_pick.h"
#include "keygate/inspect/media.h"
#include "keygate/policy/known_ids.h"

struct id_learner {
    struct filter filter;
    struct json_picker picker;
};

static void learn(struct json_picker *picker, struct slice id)
{
    const struct exchange *exchange = CONTAINER_OF(picker, struct id_learner, picker)->filter.exchange;
    const struct inspection *inspection = &exchange->body.inspection;
    /* The ids may be freed between two turns, so no pointer to them is kept. */
    struct known_ids *known = sandbox_ids_obtain(exchange->sandbox);
    if (known && id.len > 0 && !slice_has(id, '\\'))
        known_ids_add(known, inspection->graphql.scope, &inspection->request->origin, id);
}

static struct id_learner *of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct id_learner, filter);
}

static bool applies(const struct exchange *exchange)
{
    return exchange->body.inspection.graphql.id_paths.len > 0;
}

static enum step response_head(struct filter *filter, struct response *response)
{
    bool is_plain = coding_of_response(response) == CODING_IDENTITY;
    bool is_result =
        response->status == 200 && response->has_body && media_of(response->fields) == MEDIA_JSON;
    filter->is_idle = !is_plain || !is_result;
    of(filter)->picker.paths = buffer_slice(&filter->exchange->body.inspection.graphql.id_paths);
    of(filter)->picker.pick = learn;
    return filter_pass_response_head(filter, response);
}

/* An id is noted before the client gets it, since the client may use it at once. */
static enum step response_body(struct filter *filter, struct slice bytes)
{
    json_picker_pass(&of(filter)->picker, bytes);
    return filter_pass_response_body(filter, bytes);
}

DEFINE_FILTER(ID_LEARNER) = {
    .size = sizeof(struct id_learner),
    .applies = applies,
    .needs_plain_response = true,
    .response_head = response_head,
    .response_body = response_body,
};
