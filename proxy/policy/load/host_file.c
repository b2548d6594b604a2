/* `host = file:PATH`: a list of domains, as it is kept for squid, a firewall or a hosts file. */
#include "loader.h"

#include "keygate/base/charset.h"

enum { HOST_FILE_MAX = 4 * 1024 * 1024 };

#define SEPARATORS " \t,"

static bool is_separator(char c)
{
    return ascii_is_one_of(c, SEPARATORS);
}

/* squid's .name is the name and all below it. */
static void read_word(struct loader *loader, struct slice word, struct host_patterns *hosts)
{
    size_t errors = loader->diagnostics->errors;
    word = ini_unquote(word);
    bool has_below = slice_skip(&word, SLICE("."));
    read_host(loader, word, hosts);
    if (has_below && loader->diagnostics->errors == errors)
        read_host(loader, loader_printf(loader, "*.%.*s", SLICE_ARG(word)), hosts);
}

/* In a hosts file that blocks names, each line starts with an address that leads nowhere. */
static bool is_dead_end(struct slice word)
{
    struct ip ip;
    return ip_parse(word, &ip) && (ip_is_unspecified(&ip) || ip_is_loopback(&ip));
}

static void read_line(struct loader *loader, struct slice line, struct host_patterns *hosts)
{
    line = slice_trim(slice_next_of(&line, "#;"));
    for (bool is_first = true; line.len > 0; is_first = false) {
        struct slice word = slice_next_of(&line, SEPARATORS);
        slice_take_while(&line, is_separator);
        if (word.len > 0 && !(is_first && line.len > 0 && is_dead_end(word)))
            read_word(loader, word, hosts);
    }
}

static void read_lines(struct loader *loader, const char *path, struct slice text,
                       struct host_patterns *hosts)
{
    struct location named_at = loader->at;
    size_t before = hosts->count, errors = loader->diagnostics->errors;
    for (loader->at = (struct location){ path, 1 }; text.len > 0; loader->at.line++)
        read_line(loader, slice_next(&text, '\n'), hosts);
    loader->at = named_at;
    if (hosts->count == before && loader->diagnostics->errors == errors)
        LOADER_ERROR(loader, "%s lists no host", path);
}

void read_rule_host_or_file(struct loader *loader, struct slice value, void *field)
{
    struct rule *rule = field;
    if (!slice_skip_nocase(&value, SLICE("file:"))) {
        read_rule_host(loader, value, rule);
        return;
    }
    struct buffer bytes = { .cap = HOST_FILE_MAX }, text = { .cap = 2 * HOST_FILE_MAX };
    struct error error;
    const char *path = loader_refuse_variable(loader, value, "a file's name")
                           ? NULL
                           : loader_read_named_file(loader, value, &bytes);
    if (path)
        loader_note_file(loader, path, buffer_slice(&bytes));
    if (path && text_file_decode(buffer_slice(&bytes), &text, &error))
        read_lines(loader, path, buffer_slice(&text), &rule->hosts);
    else if (path)
        diagnostics_error(loader->diagnostics,
                          (struct location){ path, text_file_fault_line(buffer_slice(&text)) }, "%s",
                          error.text);
    policy_loader(loader)->digest = hmac(&policy_loader(loader)->digest, "hosts", buffer_slice(&text));
    buffer_free(&bytes);
    buffer_free(&text);
}
