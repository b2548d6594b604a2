/* A digit that chooses a role, then requests to the admin port, with a line of `--` between them. $P is that
 * role's token. */
#include "rig.h"
#include "witness.h"

#include "../../proxy/admin/http/internal.h"

#include "keygate/base/view.h"
#include "keygate/http/h1.h"

enum { REQUESTS_MAX = 6 };

static struct rig *rig;
static struct web web;
static struct token_text tokens[ROLES];

/* The approver and the issuer have a scope that leaves the rig's sandbox out. */
static void start_over(void)
{
    static const struct rights rights[ROLES] = {
        { .role = ROLE_ADMIN },
        { .role = ROLE_APPROVER, .owner = "bob" },
        { .role = ROLE_VIEWER },
        { .role = ROLE_ISSUER, .profiles = "other" },
        { .role = ROLE_DEVELOPER, .owner = "eve", .profiles = "other" },
    };
    tokens_free(&web.tokens);
    rig = rig_renew();
    web = (struct web){ .control = &rig->control };
    HOLDS(origin_parse(SLICE("admin.test"), false, &web.url));
    for (enum role role = 0; role < ROLES; role++) {
        struct change change = { .actor = "fuzz" };
        struct token_record wanted = { .rights = rights[role] };
        HOLDS(slice_to_string(slice_of(role_names[role]), wanted.name, sizeof wanted.name));
        SUCCEEDS(change_token_create(&rig->control, &change, &web.tokens, &wanted, DAY, &tokens[role]),
                 change.error);
    }
    rig_take_log(rig);
}

/* As a connection does. False if there is no whole head, or the parser refuses it. */
static bool serve(struct slice wire, struct web_request *request, struct buffer *out)
{
    struct h1_request head;
    size_t len = 0;
    if (h1_scan_request(&(struct h1_scanner){ 0 }, wire, &len).code || len == 0)
        return false;
    h1_parse_request(slice_head(wire, len), &head);
    if (head.parts.refusal.code)
        return false;
    struct http_error http_error = web_screen(&web, &head.parts, request);
    if (http_error.status)
        web_send_error(request, http_error, out);
    else if (request->is_api)
        web_write_reply(request, web_handle(&web, request, NULL, slice_from(wire, len)), false, out);
    else
        web_write_page(&web, request, false, out);
    return true;
}

static int check_form(const struct web_request *request, struct slice wire)
{
    bool is_head = strcmp(request->method, "HEAD") == 0;
    struct witnessed response =
        witness_take(is_head ? WITNESS_RESPONSE_TO_HEAD : WITNESS_RESPONSE, &wire, false);
    HOLDS(response.is_whole && !response.is_malformed && wire.len == 0);
    HOLDS(response.status != 500);
    if (request->is_api && !is_head) {
        json_t *body = view_parse(buffer_slice(response.body), JSON_ALLOW_NUL, NULL);
        HOLDS(json_is_object(body) && (response.status == 200) == !json_object_get(body, "error"));
        json_decref(body);
    }
    return response.status;
}

/* Says whether anything was changed. */
static bool check_request(enum role role, struct slice wire)
{
    struct web_request request = { .method = "" };
    struct buffer *out = scratch();
    if (!serve(wire, &request, out))
        return false;
    struct slice reply = buffer_slice(out), logged = rig_take_log(rig);
    int status = check_form(&request, reply);
    bool shows_token = contains(wire, slice_from(slice_of(tokens[role].text), strlen(TOKEN_PREFIX)));

    HOLDS(!contains(logged, SLICE(KEY)));
    HOLDS(!contains(reply, SLICE(KEY)) || contains(wire, SLICE(KEY)));
    HOLDS(role == ROLE_ADMIN || !contains(reply, slice_of(rig->placeholder)));
    HOLDS(shows_token || !request.is_api || status != 200);
    HOLDS((shows_token && role != ROLE_VIEWER) || logged.len == 0);
    for (enum role other = 0; other < ROLES; other++)
        HOLDS(other == role || !contains(reply, slice_of(tokens[other].text)));
    return logged.len > 0;
}

void fuzz_admin(struct slice input)
{
    enum role role = (take_byte(&input) - '0') % ROLES;
    bool is_changed = false;
    if (!rig)
        start_over();
    for (size_t i = 0; i < REQUESTS_MAX && input.len > 0; i++)
        is_changed |= check_request(role, expand(take_part(&input, SLICE("\n--\n")), tokens[role].text));
    if (is_changed)
        start_over();
}
