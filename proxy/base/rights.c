#include "keygate/base/rights.h"

const char *const role_names[] = { "admin", "approver", "viewer", "issuer", "developer", NULL };

bool role_parse(struct slice text, enum role *role)
{
    for (*role = 0; *role < ROLES; ++*role) {
        if (slice_equal_nocase(text, slice_of(role_names[*role])))
            return true;
    }
    return false;
}

bool rights_list_profile(const struct rights *rights, const char *profile)
{
    for (struct slice rest = slice_of(rights->profiles); rest.len > 0;) {
        if (slice_equal(slice_next(&rest, ','), slice_of(profile)))
            return true;
    }
    return false;
}
