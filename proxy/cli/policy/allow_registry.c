/* Read-only installs with a package manager: from its registry, and from wherever that says its files are. */
#include "allow.h"
#include "cli/server_start.h"
#include "user_tool.h"

#include "keygate/admin/learn.h"
#include "keygate/base/encoding.h"
#include "keygate/jail/key_shapes.h"
#include "keygate/os/clock.h"
#include "keygate/policy/registry.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { FETCH_POLL_MS = 20, MIRROR_BITS_V4 = 96 + 24, MIRROR_BITS_V6 = 64, REDIRECTS_MAX = 3 };
#define FETCH_PATIENCE (40 * SECOND)

struct url {
    struct origin origin;
    char path[1024]; /* with no query. It has only characters that mean nothing in a policy. */
    bool has_login;
};

static bool is_plain_in_path(char c)
{
    return percent_is_unreserved(c) || ascii_is_one_of(c, "/@%+:");
}

static bool ends_url(char c)
{
    return (unsigned char)c <= ' ' || ascii_is_one_of(c, "\"'`,|)<>\\");
}

static bool is_in_url(char c)
{
    return !ends_url(c);
}

/* Keeps the path as far as it is plain, without its dot segments. */
static bool set_path(struct url *url, struct slice base, struct slice path)
{
    struct buffer joined = { 0 }, kept = { 0 };
    buffer_add(&joined, base);
    buffer_add(&joined, slice_take_while(&path, is_plain_in_path));
    for (struct slice rest = buffer_slice(&joined); rest.len > 0;) {
        struct slice segment = slice_next(&rest, '/');
        const char *last = kept.len > 0 ? memrchr(kept.data, '/', kept.len) : NULL;
        if (slice_equal(segment, SLICE("..")))
            buffer_truncate(&kept, last ? (size_t)(last - kept.data) : 0);
        else if (segment.len > 0 && !slice_equal(segment, SLICE(".")))
            buffer_printf(&kept, "/%.*s", SLICE_ARG(segment));
    }
    buffer_add_text(&kept, slice_ends_with(buffer_slice(&joined), SLICE("/")) ? "/" : "");
    bool ok = slice_to_string(buffer_slice(&kept), url->path, sizeof url->path);
    buffer_free(&joined);
    buffer_free(&kept);
    return ok;
}

/* `base` is what a relative one starts from, or NULL. */
static bool read_url(struct slice text, const struct url *base, struct url *url)
{
    bool tls = base && base->origin.tls;
    *url = (struct url){ 0 };
    if (scheme_take(&text, &tls) || (base && slice_skip(&text, SLICE("//")))) {
        struct slice authority = slice_next_of(&text, "/?#");
        for (struct slice login; slice_take_until(&authority, '@', &login);)
            url->has_login = true;
        return origin_parse(authority, tls, &url->origin) && set_path(url, SLICE(""), text);
    }
    if (!base || text.len == 0)
        return false;
    url->origin = base->origin;
    size_t folder_len = (size_t)(path_name(base->path) - base->path);
    return set_path(url, (struct slice){ base->path, text.ptr[0] == '/' ? 0 : folder_len }, text);
}

static void write_url(const struct url *url, struct buffer *out)
{
    origin_write(&url->origin, out);
    buffer_add_text(out, url->path);
}

static bool read_answer(const struct registry *registry, struct slice text, struct url *url)
{
    if (registry->url_after) {
        text = slice_from(text, slice_find(text, slice_of(registry->url_after)));
        text = slice_first_line(text);
    }
    struct slice found =
        slice_from(text, size_min(slice_find(text, SLICE("https://")), slice_find(text, SLICE("http://"))));
    if (found.len == 0 && registry->is_bare_host) {
        *url = (struct url){ 0 };
        return origin_parse(slice_next_of(&text, "+ \n"), true, &url->origin) &&
               strchr(url->origin.host.name, '.');
    }
    found = slice_take_while(&found, is_in_url);
    for (size_t i = 0; i < registry->endings.count; i++) {
        if (slice_ends_with(found, slice_of(registry->endings.items[i])))
            found.len -= strlen(registry->endings.items[i]);
    }
    while (slice_ends_with(found, SLICE("/")))
        found.len--;
    return read_url(found, NULL, url);
}

struct answers {
    struct url users;
    bool has_url;
    bool differs_in_jail; /* where the tool has none of the user's configuration */
};

static bool ask_for_url(struct user_tool *tool, const char *program, const struct registry *registry,
                        struct url *url)
{
    struct buffer output = { .sensitive = true };
    user_tool_ask(tool, program, registry->arguments, registry->url_after != NULL, &output);
    bool found = read_answer(registry, buffer_slice(&output), url);
    buffer_free(&output);
    return found;
}

static bool pass_configuration(struct user_tool *tool, const struct registry *registry, struct error *error)
{
    for (size_t i = 0; i < registry->files.count; i++) {
        if (!user_tool_check_path(tool, registry->files.items[i], error))
            return false;
    }
    for (size_t i = 0; i < registry->path_variables.count; i++) {
        const char *path = getenv(registry->path_variables.items[i]);
        if (path && path[0] && !user_tool_check_path(tool, path, error))
            return false;
        user_tool_pass(tool, registry->path_variables.items[i]);
    }
    for (size_t i = 0; i < registry->variables.count; i++)
        user_tool_pass(tool, registry->variables.items[i]);
    return true;
}

static bool ask_tool(const struct policy *policy, const struct registry *registry, struct answers *answers,
                     struct error *error)
{
    struct user_tool tool, bare;
    struct file_path program;
    struct url in_jail;
    bool is_found = false;
    user_tool_begin(&tool, policy);
    user_tool_begin(&bare, policy);
    variables_set(&bare.variables, SLICE("HOME"), SLICE("/dev/null"));
    for (size_t i = 0; i < registry->programs.count && !is_found; i++)
        is_found = user_tool_find(&tool, registry->programs.items[i], &program);
    bool ok = (is_found ||
               FAIL(error, "%s is not on PATH, outside the folders that a jail can write", registry->tool)) &&
              pass_configuration(&tool, registry, error);
    answers->has_url = ok && ask_for_url(&tool, program.text, registry, &answers->users);
    answers->differs_in_jail = answers->has_url && registry->set &&
                               !(ask_for_url(&bare, program.text, registry, &in_jail) &&
                                 origin_equal(&in_jail.origin, &answers->users.origin) &&
                                 strcmp(in_jail.path, answers->users.path) == 0);
    user_tool_free(&tool);
    user_tool_free(&bare);
    return ok && (answers->has_url || registry->is_optional ||
                  FAIL(error, "%s names no registry with an http or https URL", registry->tool));
}

static json_t *fetch(const struct home *home, struct slice method, const struct url *url, struct error *error)
{
    struct buffer text = { 0 };
    write_url(url, &text);
    json_t *input = json_pack("{so so}", "method", view_text(method), "url", view_text(buffer_slice(&text)));
    struct admin_reply reply = { 0 };
    bool ok = true;
    for (millis deadline = clock_steady() + FETCH_PATIENCE; ok && !flag_at(reply.body, "done");
         poll(NULL, 0, FETCH_POLL_MS)) {
        json_decref(reply.body);
        reply.body = NULL;
        ok = admin_send(home, &(struct admin_call){ "POST", "/v1/fetch", input, NULL }, &reply, error) &&
             (reply.status == 200 ||
              FAIL(error, "cannot reach %s: %s", buffer_string(&text), text_at(reply.body, "error"))) &&
             (clock_steady() < deadline || FAIL(error, "%s does not answer", buffer_string(&text)));
        json_object_clear(input);
    }
    json_decref(input);
    buffer_free(&text);
    if (ok)
        return reply.body;
    json_decref(reply.body);
    return NULL;
}

/* `marker` is a JSON member's name, or the start of an HTML attribute. */
static struct slice link_in(struct slice body, const char *marker)
{
    struct buffer member = { 0 };
    buffer_printf(&member, strchr(marker, '=') ? "%s" : "\"%s\"", marker);
    body = slice_from(body, slice_find(body, buffer_slice(&member)) + member.len);
    buffer_free(&member);
    slice_next_of(&body, "\"'");
    body = slice_from(body, 1);
    return slice_take_while(&body, is_in_url);
}

struct downloads {
    struct url own,
        other; /* the last link on the registry's own host, and the first on another; port 0 if none */
    struct ip address; /* the registry's */
    bool has_address;
    long long status; /* of the first answer */
};

/* Only the registry's own host is asked, since keygate's calls can reach any address and its answers are
 * untrusted. */
static bool find_downloads(const struct home *home, const struct registry *registry, const struct url *base,
                           struct downloads *downloads, struct error *error)
{
    struct slice path = slice_of(registry->probe), method = slice_next(&path, ' ');
    const char *marker = registry->link_after;
    struct url url = *base, next;
    bool goes_on = registry->probe && set_path(&url, slice_of(base->path), path);
    for (int i = 0; goes_on && i <= REDIRECTS_MAX; i++) {
        json_t *answer = fetch(home, method, &url, error);
        if (!answer)
            return false;
        if (i == 0) {
            downloads->has_address = ip_parse(slice_at(answer, "address"), &downloads->address);
            downloads->status = number_at(answer, "status");
        }
        bool has_link = marker && number_at(answer, "status") == 200;
        goes_on = read_url(
            has_link ? link_in(slice_at(answer, "body"), marker) : slice_at(answer, "location"), &url, &next);
        json_decref(answer);
        if (has_link) {
            marker = NULL;
            method = SLICE("HEAD");
        }
        if (goes_on && !origin_equal(&next.origin, &base->origin)) {
            downloads->other = next;
            break;
        }
        url = goes_on ? next : url;
        downloads->own = url;
    }
    return true;
}

/* On a shared host, the first folder says whose files they are, however much it looks like an id. */
static bool is_bucket_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "-._");
}

/* Writes a pattern for all downloads: the folders that the link shares with `base`, and the next if that is a
 * fixed one. */
static void write_download_path(const struct registry *registry, struct slice link, struct slice base,
                                struct buffer *out)
{
    struct slice probe = slice_of(registry->probe), segment;
    struct buffer pattern = { 0 };
    slice_next(&probe, '/');
    slice_skip(&link, SLICE("/"));
    slice_skip(&base, SLICE("/"));
    for (bool is_shared = true, is_first = true; is_shared && link.len > 0; is_first = false) {
        bool is_folder = slice_has(link, '/');
        segment = slice_next(&link, '/');
        is_shared = base.len > 0 && slice_equal(segment, slice_next(&base, '/'));
        buffer_truncate(&pattern, 0);
        learn_path_pattern(segment, &pattern);
        bool varies = slice_equal(segment, slice_head(probe, slice_find(probe, SLICE("/")))) ||
                      (!slice_equal(segment, buffer_slice(&pattern)) &&
                       !(is_first && slice_all(segment, is_bucket_character))) ||
                      (!is_folder && slice_has(segment, '.'));
        if (is_shared || !varies)
            buffer_printf(out, "/%.*s", SLICE_ARG(segment));
    }
    buffer_add_text(out, "/**");
    buffer_free(&pattern);
}

static void open_service(struct proposal *proposal, const struct registry *registry, const char *ending,
                         const struct origin *origin)
{
    struct buffer *out = &proposal->addition.sections, hint = { 0 };
    buffer_printf(&hint, "%s%s", registry->name, ending);
    proposal_open_section(proposal, "service", buffer_slice(&hint));
    buffer_printf(out, "preset = package-registry\n%shost = %s", registry->fetches ? "fetches = yes\n" : "",
                  origin->tls ? "" : "http://");
    origin_write_authority(origin, out);
    buffer_add_text(out, "\npath = ");
    buffer_free(&hint);
}

static void write_services(struct proposal *proposal, const struct registry *registry, const struct url *base,
                           const struct downloads *downloads)
{
    struct buffer *out = &proposal->addition.sections;
    open_service(proposal, registry, "", &base->origin);
    buffer_printf(out, "%s/**", base->path);
    if (downloads->own.origin.port != 0 && !path_is_within(downloads->own.path, base->path)) {
        buffer_add_text(out, ", ");
        write_download_path(registry, slice_of(downloads->own.path), slice_of(base->path), out);
    }
    buffer_add_byte(out, '\n');
    if (downloads->has_address && !ip_is_public(&downloads->address) &&
        !policy_pin(proposal->state->policy, &base->origin)) {
        uint8_t bits = ip_is_v4(&downloads->address) ? MIRROR_BITS_V4 : MIRROR_BITS_V6;
        buffer_printf(out, "network = %s\n",
                      cidr_format(&(struct cidr){ ip_prefix(downloads->address, bits), bits }).text);
    }
    if (downloads->other.origin.port == 0)
        return;
    open_service(proposal, registry, "-files", &downloads->other.origin);
    write_download_path(registry, slice_of(downloads->other.path), SLICE(""), out);
    if (slice_ends_with(buffer_slice(out), SLICE("= /**")))
        buffer_printf(
            &proposal->notes,
            "Every path of %s is open. If strangers keep files there, a request's URL can carry data to them.\n",
            downloads->other.origin.host.name);
    buffer_add_byte(out, '\n');
}

/* It is shown only if it names this registry, and seems to hold no key. */
static void show_configuration(struct proposal *proposal, const struct registry *registry,
                               const struct url *base)
{
    struct layout layout = { 0 };
    struct buffer text = { .sensitive = true }, clean = text;
    struct error ignored;
    jail_find_folders(&layout);
    if (file_read(layout_locate(&layout, "/", registry->shown_file).text, &text, &ignored) &&
        slice_has_nocase(buffer_slice(&text), slice_of(base->origin.host.name))) {
        if (keys_leave_out(buffer_slice(&text), true, &(struct variables){ 0 }, &clean) == 0)
            buffer_printf(&proposal->addition.profile_lines, "ro = %s\n", registry->shown_file);
        else
            buffer_printf(
                &proposal->notes,
                "%s seems to hold a key, so jails do not see it; name the registry in the project.\n",
                registry->shown_file);
    }
    buffer_free(&text);
    buffer_free(&clean);
}

static bool propose_registry(struct proposal *proposal, const struct home *home,
                             const struct registry *registry, struct error *error)
{
    struct answers answers;
    struct downloads downloads = { 0 };
    if (!ask_tool(proposal->state->policy, registry, &answers, error))
        return false;
    if (!answers.has_url)
        return true;
    const struct url *base = &answers.users;
    if (!proposal_check_host(proposal, &base->origin, error) ||
        !find_downloads(home, registry, base, &downloads, error))
        return false;
    write_services(proposal, registry, base, &downloads);
    if (answers.differs_in_jail) {
        buffer_printf(&proposal->addition.profile_lines, "set = %s=", registry->set);
        write_url(base, &proposal->addition.profile_lines);
        buffer_add_text(&proposal->addition.profile_lines, "/\n");
        buffer_printf(&proposal->notes,
                      "A command that is running already lacks %s, and so does not know of this registry.\n",
                      registry->set);
    }
    if (registry->shown_file)
        show_configuration(proposal, registry, base);
    if (proposal->until != NEVER && (answers.differs_in_jail || registry->shown_file))
        buffer_add_text(&proposal->notes,
                        "Only the rules lapse. A 'set' or 'ro' line stays until you delete it.\n");
    if (base->has_login || downloads.status == 401 || downloads.status == 403)
        buffer_printf(&proposal->notes,
                      "%s asks for a login, and none was copied; give it a [credential] and a rule.\n",
                      base->origin.host.name);
    else if (downloads.status >= 400)
        buffer_printf(&proposal->notes,
                      "%s answered %lld, so any other host that it keeps files on is not known.\n",
                      base->origin.host.name, downloads.status);
    return true;
}

bool is_package_manager(const char *text)
{
    struct arena arena = { 0 };
    bool is_known = registries_of(text, &arena).count > 0;
    arena_free(&arena);
    return is_known;
}

bool propose_registries(struct proposal *proposal, const struct invocation *invocation, const char *tool,
                        struct error *error)
{
    struct arena arena = { 0 };
    struct registries registries = registries_of(tool, &arena);
    int channel = -1;
    bool ok = server_connect(&invocation->home, &channel) == STATUS_DONE ||
              FAIL(error, "without a server, the registry cannot be asked where its files are");
    for (size_t i = 0; ok && i < registries.count; i++)
        ok = propose_registry(proposal, &invocation->home, registries.items[i], error);
    if (channel >= 0)
        close(channel);
    arena_free(&arena);
    return ok;
}
