#include "keygate/policy/secrets.h"

#include "keygate/http/query.h"
#include "keygate/inspect/body_forms.h"
#include "keygate/policy/preset.h"

#include <stdio.h>

static const struct {
    const char *word, *cause;
} places[] = {
#define X(name, word, cause) [SECRET_IN_##name] = { word, cause },
    SECRET_PLACES(X)
#undef X
};

struct found_secret found_secret_of(const struct shape *shape, enum secret_place place)
{
    struct found_secret found = { .place = place };
    snprintf(found.kind, sizeof found.kind, "%s", shape->name);
    return found;
}

const char *secret_place_name(enum secret_place place)
{
    return places[place].word;
}

struct refusal secret_refusal(enum secret_place place)
{
    return REFUSE(SECRET_IN_REQUEST, places[place].cause);
}

void found_secret_write(const struct found_secret *found, struct buffer *out)
{
    buffer_printf(out, "A secret of the kind '%s' is in the %s.", found->kind, places[found->place].word);
}

/* A model is sent its whole conversation on every turn, so a refusal would end that for good. */
enum secret_action secret_action_for(const struct profile *profile, const struct verdict *verdict)
{
    if (verdict->secrets != SECRETS_UNSTATED)
        return verdict->secrets;
    if (verdict->is_model_call || (profile && profile->fallback == DECISION_LOG))
        return SECRETS_LOG;
    return verdict->exposes & EXPOSES_OUTBOUND ? SECRETS_DENY : SECRETS_LOG;
}

struct field_search {
    const struct policy *policy;
    const struct request *request; /* NULL if nothing is a login */
    struct secret_listener listener;
    enum secret_place place;
    const struct service *service; /* whose rule decided, or NULL */
    struct slice name;             /* of the header whose value is searched */
    bool failed;
};

static bool goes_to_provider(const struct field_search *search, const struct shape *shape)
{
    const struct preset_file *preset = search->service ? search->service->preset : NULL;
    for (size_t i = 0; preset && i < shape->presets.count; i++) {
        if (strcmp(preset->name, shape->presets.items[i]) == 0)
            return true;
    }
    return host_patterns_match(&shape->hosts, &search->request->origin);
}

static bool names_login(const struct field_search *search, const struct shape *shape)
{
    if (!goes_to_provider(search, shape))
        return false;
    for (size_t i = 0; i < shape->logins.count; i++) {
        if (slice_equal_nocase(search->name, slice_of(shape->logins.items[i])))
            return true;
    }
    return false;
}

/* What stands in a credential's place is for its `foreign` to judge. */
static bool is_login(const struct field_search *search, const struct shape_find *find)
{
    const struct request *request = search->request;
    struct credentials near = policy_credentials_near(search->policy, &request->origin);
    if (search->place == SECRET_IN_HEADER)
        return names_login(search, find->shape) ||
               credentials_use_field(near, &request->origin, search->name);
    if (search->name.len == 0)
        return false;
    return names_login(search, find->shape) ||
           credentials_use_parameter(near, &request->origin, &(struct parameter){ .name = search->name });
}

static void note_in_field(void *context, const struct shape_find *find)
{
    const struct field_search *search = context;
    if (!search->request || !is_login(search, find))
        search->listener.found(search->listener.context, find, search->place);
}

static void search_text(struct field_search *search, struct slice name, struct slice text)
{
    search->name = name;
    search->failed |=
        !shapes_find(&search->policy->shapes, text, (struct shape_listener){ note_in_field, search });
}

static void search_fields(struct field_search *search, struct fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        search_text(search, SLICE(""), fields.items[i].name);
        search_text(search, fields.items[i].name, fields.items[i].value);
    }
}

bool secrets_find_in_head(const struct policy *policy, const struct request *request,
                          const struct verdict *verdict, struct secret_listener listener)
{
    struct field_search search = { policy, request, listener, .place = SECRET_IN_URL };
    if (verdict->rule && verdict->rule->service)
        search.service = policy_service(policy, verdict->rule->service);
    search_text(&search, SLICE(""), request->authority);
    search_text(&search, SLICE(""), request->path);
    for (struct slice rest = request->query; rest.len > 0;) {
        struct slice parameter = slice_next(&rest, '&'), value = parameter;
        search_text(&search, slice_next(&value, '='), parameter);
    }
    search.place = SECRET_IN_HEADER;
    search_fields(&search, request->fields);
    return !search.failed;
}

bool secrets_find_in_trailers(const struct policy *policy, struct fields trailers,
                              struct secret_listener listener)
{
    struct field_search search = { policy, NULL, listener, .place = SECRET_IN_TRAILER };
    search_fields(&search, trailers);
    return !search.failed;
}

struct whole_search {
    struct found_secret found;
    bool can_mask_body;
    enum body_form form; /* that is being searched */
};

static void keep_first(void *context, const struct shape_find *find, enum secret_place place)
{
    struct whole_search *search = context;
    if (!search->found.kind[0])
        search->found = found_secret_of(find->shape, place);
}

static void keep_first_in_body(void *context, const struct shape_find *find)
{
    struct whole_search *search = context;
    if (!search->can_mask_body)
        keep_first(context, find, search->form == BODY_PUSHED ? SECRET_IN_PUSH : SECRET_IN_BODY);
}

/* It gives up on a body that unpacks to more than `most` bytes. False without memory. */
static bool search_body(const struct shapes *shapes, struct body_forms *forms, struct slice body,
                        uint64_t most, struct whole_search *search)
{
    struct shape_stream streams[BODY_FORMS] = { 0 };
    struct shape_listener listener = { keep_first_in_body, search };
    struct body_step step;
    bool ok = !forms->failed;
    for (bool is_last = false; ok && !is_last && !search->found.kind[0];) {
        body_forms_step(forms, body, &step);
        body = slice_from(body, step.texts[BODY_SENT].len);
        most -= size_min(most, step.texts[BODY_DECODED].len + step.texts[BODY_PUSHED].len);
        is_last = most == 0 || (body.len == 0 && !body_forms_have_more(forms));
        ok = !forms->failed;
        for (size_t i = BODY_FORMS; i-- > 0;) {
            search->form = (enum body_form)i;
            ok &= shape_stream_pass(&streams[i], shapes, step.texts[i], is_last, listener);
        }
        body_step_wipe(&step);
    }
    for (size_t i = 0; i < BODY_FORMS; i++)
        shape_stream_free(&streams[i]);
    return ok;
}

struct found_secret secrets_judge(const struct policy *policy, const struct profile *profile,
                                  const struct request *request, struct slice body, struct verdict *verdict)
{
    enum secret_action action = secret_action_for(profile, verdict);
    struct whole_search search = { .can_mask_body = false };
    bool may_send = decision_forwards(verdict->decision) || decision_needs_person(verdict->decision);
    if (action < SECRETS_MASK || !may_send || verdict->is_internal || request->is_tunnel)
        return search.found;

    struct body_forms forms = body_forms_start(request);
    bool can_be_held = body.len <= policy->settings.max_inspect && !fields_say_grpc(request->fields);
    search.can_mask_body = action == SECRETS_MASK && can_be_held && body_forms_is_plain(request);
    bool ok =
        secrets_find_in_head(policy, request, verdict, (struct secret_listener){ keep_first, &search }) &&
        search_body(&policy->shapes, &forms, body, policy->settings.max_inspect, &search);
    body_forms_free(&forms);
    if (!ok)
        verdict_refuse(verdict, OUT_OF_MEMORY);
    else if (search.found.kind[0] && action == SECRETS_ASK && can_be_held)
        verdict->decision = decision_stricter(verdict->decision, DECISION_ASK);
    else if (search.found.kind[0])
        verdict_refuse(verdict, secret_refusal(search.found.place));
    return search.found;
}
