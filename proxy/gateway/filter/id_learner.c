#include "id_learner.h"

#include "keygate/http/coding.h"
#include "keygate/inspect/json_pick.h"
#include "keygate/inspect/media.h"
#include "keygate/policy/known_ids.h"

#include <stdlib.h>

struct id_learner {
    struct json_picker picker;
    struct sandbox *sandbox; /* its ids may be freed between two turns, so no pointer to them is kept */
    const struct inspection *inspection;
};

static void learn(struct json_picker *picker, struct slice id)
{
    struct id_learner *learner = CONTAINER_OF(picker, struct id_learner, picker);
    const struct inspection *inspection = learner->inspection;
    struct known_ids *known = sandbox_ids_obtain(learner->sandbox);
    if (known && id.len > 0 && !slice_has(id, '\\'))
        known_ids_add(known, inspection->graphql.scope, &inspection->request->origin, id);
}

struct refusal id_learner_head(struct sandbox *sandbox, const struct inspection *inspection,
                               const struct response *response, struct id_learner **learner)
{
    if (response->status != 200 || !response->has_body || media_of(response->fields) != MEDIA_JSON ||
        coding_of(response->fields, SLICE("content-encoding")) != CODING_IDENTITY)
        return NO_REFUSAL;
    if (!(*learner = calloc(1, sizeof **learner)))
        return OUT_OF_MEMORY;
    (*learner)->picker.paths = buffer_slice(&inspection->graphql.id_paths);
    (*learner)->picker.pick = learn;
    (*learner)->sandbox = sandbox;
    (*learner)->inspection = inspection;
    return NO_REFUSAL;
}

void id_learner_body(struct id_learner *learner, struct slice bytes)
{
    json_picker_pass(&learner->picker, bytes);
}

size_t id_learner_memory(const struct id_learner *learner)
{
    return learner ? sizeof *learner : 0;
}

void id_learner_free(struct id_learner *learner)
{
    free(learner);
}
