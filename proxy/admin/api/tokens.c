/* Admin tokens, and logging in to the console */
#include "admin/http/internal.h"
#include "handlers.h"

#define TOKEN_TTL (30 * DAY)

struct tokens *require_tokens(struct call *call)
{
    if (call->requester->web)
        return &call->requester->web->tokens;
    if (call->control->workers) {
        (void)CHANGE_FAIL(&call->change, CHANGE_INVALID, "this call does not belong to `keygate run`");
        return NULL;
    }
    tokens_free(&call->stored_tokens);
    if (tokens_load(&call->stored_tokens, call->control, &call->change.error))
        return &call->stored_tokens;
    call->change.result = CHANGE_FAILED;
    return NULL;
}

static json_t *view_rights(const struct rights *rights)
{
    return json_pack("{ss so so so sb}", "role", role_names[rights->role], "owner", view_owner(rights->owner),
                     "profiles", view_parts(slice_of(rights->profiles), ','), "set",
                     view_parts(slice_of(rights->values), '\n'), "self_approve", rights->self_approves);
}

static json_t *view_token(const struct token *token, millis now)
{
    const struct token_record *record = &token->record;
    json_t *view = json_pack("{ss ss so so so}", "name", record->name, "state", token_state_name(token, now),
                             "created", view_time(record->created), "expires", view_time(record->expires),
                             "last_use", view_time(record->last_use));
    json_object_update_new(view, view_rights(&record->rights));
    return view;
}

static bool output_token(struct call *call, const struct token *token)
{
    json_decref(call->output);
    call->output = view_token(token, call->now);
    return true;
}

static void output_once(struct call *call, const char *key, struct token_text *text)
{
    output(call, key, json_string(text->text));
    explicit_bzero(text, sizeof *text);
}

bool handle_token_list(struct call *call)
{
    const struct tokens *tokens = require_tokens(call);
    if (!tokens)
        return false;
    json_t *list = json_array();
    LIST_EACH(link, &tokens->named)
        json_array_append_new(list, view_token(CONTAINER_OF(link, struct token, link), call->now));
    output(call, "tokens", list);
    return true;
}

static bool input_profiles(struct call *call, const json_t *profiles, struct rights *rights)
{
    struct buffer text = { 0 };
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(profiles); i++) {
        struct slice name = slice_of_json(json_array_get(profiles, i));
        buffer_printf(&text, "%s%.*s", i > 0 ? "," : "", SLICE_ARG(name));
        ok = name_is_valid(name) ||
             CHANGE_FAIL(&call->change, CHANGE_INVALID, "each profile must be " NAME_RULES);
        if (ok && call->state->policy && !policy_profile(call->state->policy, name.ptr))
            error_format(&call->change.warning, "the policy has no profile '%s' yet", name.ptr);
    }
    ok = ok &&
         ((!text.failed && slice_to_string(buffer_slice(&text), rights->profiles, sizeof rights->profiles)) ||
          CHANGE_FAIL(&call->change, CHANGE_INVALID, "that is too many profiles for one token"));
    buffer_free(&text);
    return ok;
}

static bool input_rights(struct call *call, struct rights *rights)
{
    struct change *change = &call->change;
    const json_t *profiles = json_object_get(call->input, "profile");
    struct slice values;
    if (input_text(call, "role") && !role_parse(input_bytes(call, "role"), &rights->role))
        return CHANGE_FAIL(change, CHANGE_INVALID, "--role takes " ROLE_WORDS);
    if (!input_owner(call, rights->owner) || !input_values(call, &values))
        return false;
    rights->self_approves = flag_at(call->input, "self_approve");
    bool is_developer = rights->role == ROLE_DEVELOPER;
    if (rights->owner[0] && rights->role != ROLE_APPROVER && !is_developer)
        return CHANGE_FAIL(change, CHANGE_INVALID, "--owner goes with --role approver or developer");
    if (is_developer && !rights->owner[0])
        return CHANGE_FAIL(change, CHANGE_INVALID, "--role developer needs --owner");
    if ((json_array_size(profiles) > 0) != (rights->role == ROLE_ISSUER || is_developer))
        return CHANGE_FAIL(change, CHANGE_INVALID, "--profile and --role issuer or developer go together");
    if (!is_developer && (values.len > 0 || rights->self_approves))
        return CHANGE_FAIL(change, CHANGE_INVALID, "--set and --self-approve go with --role developer");
    if (!slice_to_string(values, rights->values, sizeof rights->values))
        return CHANGE_FAIL(change, CHANGE_INVALID, "those values are too long for one token");
    return input_profiles(call, profiles, rights);
}

bool handle_token_create(struct call *call)
{
    struct token_record wanted = { .rights.role = ROLE_ADMIN };
    millis ttl = TOKEN_TTL;
    struct token_text text;
    struct tokens *tokens;
    const struct token *token;
    if (!input_name(call, "name", NULL, wanted.name) || !input_rights(call, &wanted.rights) ||
        !input_duration(call, "ttl", &ttl) || !(tokens = require_tokens(call)) ||
        !(token = change_token_create(call->control, &call->change, tokens, &wanted, ttl, &text)))
        return false;
    output_token(call, token);
    output_once(call, "token", &text);
    return true;
}

bool handle_token_revoke(struct call *call)
{
    const struct tokens *tokens = require_tokens(call);
    if (!tokens)
        return false;
    struct token *token = tokens_named(tokens, call->name);
    /* The name is not quoted, in case it is the token itself. */
    if (!token)
        return CHANGE_FAIL(&call->change, CHANGE_NOT_FOUND,
                           "there is no admin token of that name; `keygate token list` shows them");
    return change_token_revoke(call->control, &call->change, token) && output_token(call, token);
}

static bool require_server(struct call *call)
{
    return call->requester->web ||
           CHANGE_FAIL(&call->change, CHANGE_REFUSED,
                       "keygate is not running, so there is no console; start it with `keygate serve`");
}

bool handle_console(struct call *call)
{
    struct web *web = call->requester->web;
    if (!require_server(call))
        return false;
    if (!web_ensure_open(web, &call->change.error)) {
        call->change.result = CHANGE_FAILED;
        return false;
    }
    struct slice user = slice_of(call->change.actor);
    slice_next(&user, ':');
    struct token_text code;
    const struct token *login = change_login_offer(call->control, &call->change, &web->tokens, user, &code);
    if (!login)
        return false;
    struct console_url url = console_url(call->state);
    output(call, "url", json_sprintf("%s/#login=%s", url.text, code.text + strlen(TOKEN_PREFIX)));
    output(call, "console", json_string(url.text));
    output(call, "expires", view_time(login->record.expires));
    explicit_bzero(&code, sizeof code);
    return true;
}

bool handle_login(struct call *call)
{
    if (!require_server(call))
        return false;
    struct tokens *tokens = &call->requester->web->tokens;
    struct token *login = tokens_find(tokens, call->control->store, input_bytes(call, "code"));
    if (!login || login->kind != TOKEN_LOGIN || !token_is_live(login, call->now))
        return CALL_FAIL(call, 401, "this login has been used or has expired; run `keygate console` again");
    struct token_text text;
    const struct token *session = change_session_begin(call->control, &call->change, tokens, login, &text);
    if (!session)
        return false;
    output_once(call, "token", &text);
    output(call, "name", view_text(slice_of(token_actor(session).text)));
    output(call, "expires", view_time(session->record.expires));
    return true;
}

bool handle_whoami(struct call *call)
{
    const struct token *token = call->requester->token;
    output(call, "actor", view_text(slice_of(call->change.actor)));
    output(call, "expires", view_time(token ? token->record.expires : NEVER));
    if (token && token->identity.owner[0])
        output(call, "identity",
               json_pack("{ss ss}", "name", token->identity.mapping, "owner", token->identity.owner));
    json_object_update_new(call->output, view_rights(rights_of(call)));
    return true;
}

bool handle_logout(struct call *call)
{
    struct token *token = call->requester->token;
    bool is_session = token && token->kind == TOKEN_SESSION;
    output(call, "ended", json_boolean(is_session));
    return !is_session || change_token_revoke(call->control, &call->change, token);
}
