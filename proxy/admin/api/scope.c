/* How far an approver's or an issuer's token reaches. */
#include "handlers.h"

enum role role_of(const struct call *call)
{
    return call->requester->token ? call->requester->token->record.role : ROLE_ADMIN;
}

const char *scope_owner(const struct call *call)
{
    const struct token *token = call->requester->token;
    return role_of(call) == ROLE_APPROVER && token->record.scope[0] ? token->record.scope : NULL;
}

bool scope_has_profile(const struct call *call, const char *profile)
{
    return role_of(call) != ROLE_ISSUER || token_lists_profile(call->requester->token, profile);
}

bool scope_has_sandbox(const struct call *call, const struct sandbox *sandbox)
{
    if (role_of(call) == ROLE_ISSUER)
        return sandbox && !sandbox->record.is_run && scope_has_profile(call, sandbox->record.profile);
    return !scope_owner(call) || (sandbox && strcmp(sandbox->record.owner, scope_owner(call)) == 0);
}

bool scope_has_secrets_of(const struct call *call, const char *owner)
{
    return role_of(call) == ROLE_ISSUER ? owner[0] != '\0' : role_of(call) != ROLE_APPROVER;
}
