/* A command's own request to an identity provider. It uses no proxy, and follows no redirect. */
#include "round_trip.h"

#include "keygate/admin/saved_login.h"
#include "keygate/os/clock.h"

#define PROVIDER_PATIENCE (20 * SECOND)

enum { ANSWER_MAX = 256 * 1024 };

bool provider_ask(struct slice packed_request, const char *roots, int *status, json_t **answer,
                  struct error *error)
{
    struct remote provider = { .roots = roots };
    char url[sizeof provider.url];
    *answer = NULL;
    if (!slice_to_string(slice_next(&packed_request, '\n'), url, sizeof url) ||
        !slice_starts_with(slice_of(url), SLICE("https://")) || !remote_set_url(&provider, url, error))
        return FAIL(error, "the provider's address is not an https:// URL");

    struct admin_connection connection;
    struct buffer body = { .sensitive = true, .cap = ANSWER_MAX };
    bool ok = admin_connection_open(&connection, &provider, error);
    if (ok) {
        stream_set_sensitive(connection.stream);
        buffer_add(stream_output(connection.stream), packed_request);
        ok = admin_read_response(&connection, clock_steady() + PROVIDER_PATIENCE, status, &body) ||
             FAIL(error, "%s gave no whole answer", provider.url);
    }
    admin_connection_close(&connection);
    if (ok)
        *answer = view_parse(buffer_slice(&body), 0, NULL);
    buffer_free(&body);
    return ok;
}
