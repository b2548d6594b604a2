#include "postgres_hosts.h"

#include "keygate/base/buffer.h"

enum { SETTINGS_MAX = 128, TIMEOUT_SECONDS_MAX = 3600 };
#define DEFAULT_PATIENCE (5 * SECOND)

/* The settings that have an item for each host. */
enum { LIST_HOST, LIST_ADDRESS, LIST_PORT, LISTS };
static const char *const list_names[LISTS] = { "host", "hostaddr", "port" };

static struct slice setting(const struct postgres_hosts *hosts, const char *name)
{
    for (const PQconninfoOption *option = hosts->options; option->keyword; option++) {
        if (option->val && strcmp(option->keyword, name) == 0)
            return slice_of(option->val);
    }
    return SLICE("");
}

static size_t count_items(struct slice list)
{
    size_t count = list.len > 0;
    for (size_t i = 0; i < list.len; i++)
        count += list.ptr[i] == ',';
    return count;
}

/* Lists that disagree count as one host, so that libpq gets them whole and says what is wrong. */
static size_t count_hosts(const struct postgres_hosts *hosts)
{
    size_t names = count_items(setting(hosts, list_names[LIST_HOST])),
           addresses = count_items(setting(hosts, list_names[LIST_ADDRESS])),
           ports = count_items(setting(hosts, list_names[LIST_PORT]));
    size_t count = addresses > 0 ? addresses : names;
    bool agree = (names == 0 || names == count) && (ports <= 1 || ports == count);
    return agree && count > 0 ? count : 1;
}

bool postgres_hosts_parse(const char *url, struct postgres_hosts *hosts)
{
    *hosts = (struct postgres_hosts){ pq.conninfoParse(url, NULL), 1, DEFAULT_PATIENCE };
    if (!hosts->options)
        return false;
    hosts->count = count_hosts(hosts);
    uint64_t seconds;
    if (slice_to_number(setting(hosts, "connect_timeout"), TIMEOUT_SECONDS_MAX, &seconds) && seconds > 0)
        hosts->patience = (millis)seconds * SECOND;
    return true;
}

void postgres_hosts_free(struct postgres_hosts *hosts)
{
    if (hosts->options)
        pq.conninfoFree(hosts->options);
}

/* A setting's value for one host. An item of a list is copied into its buffer among `items`. */
static const char *value_for(const PQconninfoOption *option, size_t index, struct buffer items[LISTS])
{
    struct slice rest = slice_of(option->val);
    for (size_t list = 0; list < LISTS; list++) {
        if (strcmp(option->keyword, list_names[list]) != 0 || count_items(rest) < 2)
            continue;
        for (size_t i = 0; i < index; i++)
            slice_next(&rest, ',');
        buffer_add(&items[list], slice_next(&rest, ','));
        return buffer_string(&items[list]);
    }
    return option->val;
}

PGconn *postgres_hosts_dial(const struct postgres_hosts *hosts, size_t index)
{
    /* The URL's settings come after these, and so replace them. libpq ignores one that is empty. */
    bool is_one_of_many = hosts->count > 1;
    const char *keys[SETTINGS_MAX] = { "fallback_application_name", "client_encoding",
                                       "target_session_attrs" };
    const char *values[SETTINGS_MAX] = { "keygate", "UTF8", is_one_of_many ? "read-write" : "" };
    size_t count = 3;
    struct buffer items[LISTS] = { 0 };
    for (const PQconninfoOption *option = hosts->options; option->keyword && count < SETTINGS_MAX - 1;
         option++) {
        if (!option->val)
            continue;
        keys[count] = option->keyword;
        values[count++] = is_one_of_many ? value_for(option, index, items) : option->val;
    }
    bool failed = items[LIST_HOST].failed || items[LIST_ADDRESS].failed || items[LIST_PORT].failed;
    PGconn *link = failed ? NULL : pq.connectStartParams(keys, values, 0);
    for (size_t list = 0; list < LISTS; list++)
        buffer_free(&items[list]);
    return link;
}
