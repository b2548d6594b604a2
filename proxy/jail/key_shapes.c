#include "keygate/jail/key_shapes.h"

#include "keygate/base/glob.h"
#include "keygate/keys/identity.h"

enum { PLAIN_WORD_MAX = 7, SHAPED_MIN = 16, RANDOM_RUN_MIN = 20 };

static const char *const key_names[] = { "*KEY",       "*KEY_ID",  "*KEYS",  "*TOKEN*",       "*SECRET*",
                                         "*PASSWORD*", "*PASSWD*", "*_PASS", "*CREDENTIAL*",  "*_PAT",
                                         "*_AUTH",     "*_DSN",    "*_PWD",  "AUTHORIZATION", "COOKIE" };

static const char *const key_values[] = { "sk-**",    "sk_live_**", "gh*_**",       "github_pat_**",
                                          "glpat-**", "xox*-**",    "AKIA*",        "AIza*",
                                          "hf_*",     "*://*:*@**", "-----BEGIN **" };

bool key_name_is_usual(struct slice name)
{
    if (glob_match_value_nocase(SLICE("*MAX*TOKENS"), name) ||
        slice_ends_with_nocase(name, SLICE("token_limit")))
        return false;
    for (size_t i = 0; i < COUNT_OF(key_names); i++) {
        if (glob_match_value_nocase(slice_of(key_names[i]), name))
            return true;
    }
    return false;
}

bool key_has_known_shape(struct slice value)
{
    for (size_t i = 0; i < COUNT_OF(key_values); i++) {
        if (glob_match_value(slice_of(key_values[i]), value))
            return true;
    }
    return false;
}

bool key_is_private(struct slice text)
{
    return slice_find(text, SLICE("PRIVATE KEY-----")) < text.len ||
           slice_find(text, SLICE("PRIVATE KEY BLOCK-----")) < text.len;
}

static bool is_word_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "-_.+/~%");
}

static bool is_between_words(char c)
{
    return !is_word_character(c);
}

static bool has_digit(struct slice word)
{
    struct slice rest = word;
    return slice_next_of(&rest, "0123456789").len < word.len;
}

static bool looks_random(struct slice word)
{
    while (word.len > 0) {
        struct slice run = slice_take_while(&word, ascii_is_alnum);
        if (run.len >= RANDOM_RUN_MIN && has_digit(run) && !slice_all(run, ascii_is_digit))
            return true;
        word = slice_from(word, 1);
    }
    return false;
}

static bool is_scheme_of_login(struct slice word)
{
    return slice_equal_nocase(word, SLICE("Bearer")) || slice_equal_nocase(word, SLICE("Basic")) ||
           slice_equal_nocase(word, SLICE("token"));
}

static bool is_blank(char c)
{
    return ascii_is_one_of(c, " \t");
}

static bool is_blank_or_line_end(char c)
{
    return ascii_is_one_of(c, " \t\r\n\\");
}

bool key_is_variable_character(char c)
{
    return (c >= 'A' && c <= 'Z') || ascii_is_digit(c) || c == '_';
}

static bool is_variable_name(struct slice name)
{
    return slice_all(name, key_is_variable_character);
}

static bool is_closing(char c)
{
    return ascii_is_one_of(c, "\\\"']");
}

/*
 * Takes what makes the next text a value of `name`: `=` or `": `, and after a flag also a space or `", `.
 * Gives the quote that opens the value, if any.
 */
static bool take_assignment(struct slice name, struct slice *text, struct slice *quote)
{
    static const char *const quotes[] = { "\"\"\"", "'''", "\\\"", "\"", "'" };
    bool is_flag = slice_starts_with(name, SLICE("-"));
    struct slice closing = slice_take_while(text, is_closing), blanks = slice_take_while(text, is_blank);
    if (is_flag && closing.len == 1 && slice_skip(text, SLICE(",")))
        slice_take_while(text, is_blank_or_line_end);
    else if (slice_skip(text, SLICE("=")) || (!is_flag && slice_skip(text, SLICE(":"))))
        slice_take_while(text, is_blank);
    else if (!is_flag || closing.len > 0 || blanks.len == 0)
        return false;
    *quote = SLICE("");
    for (size_t i = 0; i < COUNT_OF(quotes) && quote->len == 0; i++)
        *quote = slice_skip(text, slice_of(quotes[i])) ? slice_of(quotes[i]) : *quote;
    return quote->len > 0 ||
           (text->len > 0 && (is_variable_name(name) || !ascii_is_one_of(text->ptr[0], "{[-=")));
}

/* A value may have characters that no word has, as a password does. */
static struct slice take_value(struct slice *text, struct slice quote, bool is_variable)
{
    struct slice whole = *text;
    if (quote.len == 0)
        return slice_next_of(text, is_variable ? " \t\r\n\"'`\\" : " \t\r\n\"'`,;&\\()]}");
    while (text->len > 0 && !slice_starts_with(*text, quote) && (quote.len == 3 || text->ptr[0] != '\n'))
        *text = slice_from(*text, text->ptr[0] == '\\' ? 2 : 1);
    return slice_head(whole, whole.len - text->len);
}

static bool is_capital_or_underscore(char c)
{
    return (c >= 'A' && c <= 'Z') || c == '_';
}

static bool is_in_number(char c)
{
    return ascii_is_digit(c) || c == '_';
}

static bool is_for_password(struct slice name)
{
    return slice_ends_with_nocase(name, SLICE("pass")) || slice_ends_with_nocase(name, SLICE("password")) ||
           slice_ends_with_nocase(name, SLICE("passwd")) || slice_ends_with_nocase(name, SLICE("_pwd"));
}

/* Settings often name the variable, file or number that is meant, rather than hold a key. */
static bool is_reference(struct slice name, struct slice value)
{
    static const char *const starts[] = { "${", "$(",    "{env:",  "{file:", "~/",
                                          "./", "/etc/", "/home/", "/run/",  "/var/" };
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (slice_starts_with(value, slice_of(starts[i])))
            return true;
    }
    struct slice rest = value;
    bool is_variable = slice_skip(&rest, SLICE("$"))
                           ? slice_take_while(&rest, key_is_variable_character).len > 1 &&
                                 (rest.len == 0 || ascii_is_one_of(rest.ptr[0], ";)&|/ "))
                           : slice_has(value, '_') && slice_all(value, is_capital_or_underscore);
    bool is_plain_url = slice_starts_with(value, SLICE("https://")) &&
                        slice_next_of(&(struct slice){ value.ptr, value.len }, "@?").len == value.len;
    return is_variable || is_plain_url || (slice_all(value, is_in_number) && !is_for_password(name)) ||
           slice_equal(value, SLICE("true")) || slice_equal(value, SLICE("false")) ||
           slice_equal(value, SLICE("null")) || slice_ends_with_nocase(name, SLICE("env_key")) ||
           slice_ends_with_nocase(name, SLICE("_var"));
}

static void skip_scheme(struct slice *text)
{
    struct slice rest = *text;
    if (is_scheme_of_login(slice_take_while(&rest, is_word_character)) && slice_skip(&rest, SLICE(" ")))
        *text = rest;
}

/* The key that the text after `name` gives it, or nothing. Prose says "token: required", and so needs more to
 * go by. */
static struct slice find_named_key(struct slice name, struct slice text, bool is_settings)
{
    struct slice quote = SLICE("");
    bool follows_scheme = is_scheme_of_login(name) && slice_starts_with(text, SLICE(" ")) &&
                          slice_from(text, 1).len > 0 && is_word_character(text.ptr[1]);
    struct slice after_blanks = slice_trim(text);
    bool is_in_netrc = is_settings && slice_equal(name, SLICE("password")) && after_blanks.len > 0 &&
                       is_blank(text.ptr[0]) && !ascii_is_one_of(after_blanks.ptr[0], "=:");
    if (is_in_netrc) {
        slice_take_while(&text, is_blank);
        quote = slice_skip(&text, SLICE("\"")) ? SLICE("\"") : quote;
    } else if (follows_scheme)
        text = slice_from(text, 1);
    else if (!key_name_is_usual(name) || !take_assignment(name, &text, &quote))
        return SLICE("");
    skip_scheme(&text);
    struct slice value = take_value(&text, quote, is_in_netrc || (is_settings && is_variable_name(name)));
    bool is_key = is_settings && !follows_scheme
                      ? value.len > PLAIN_WORD_MAX || is_for_password(name)
                      : value.len >= SHAPED_MIN && has_digit(value) && !slice_has(value, ' ');
    return is_key && !is_reference(name, value) && !slice_starts_with(text, SLICE("(")) ? value : SLICE("");
}

static bool is_placeholder(struct slice word)
{
    struct slice minted;
    return slice_equal(word, SLICE(KEY_LEFT_OUT)) ||
           (minted_find(word, &minted) == MINTED_PLACEHOLDER && word.len - minted.len < SHAPED_MIN + 2);
}

/* In scheme://user:password@host, the password. */
static bool is_password_in_url(struct slice gap, struct slice earlier_gap, struct slice name,
                               struct slice *rest)
{
    struct slice after = *rest;
    slice_next_of(&after, "@ \t\r\n\"'");
    if (!slice_equal(gap, SLICE(":")) || !slice_equal(earlier_gap, SLICE(":")) ||
        !slice_starts_with(name, SLICE("//")) || !slice_starts_with(after, SLICE("@")))
        return false;
    *rest = after;
    return true;
}

static bool names_digest(struct slice name)
{
    return slice_equal(name, SLICE("sha256")) || slice_equal(name, SLICE("checksum")) ||
           slice_equal(name, SLICE("integrity"));
}

/* In scheme://TOKEN@host. */
static bool is_token_in_url(struct slice gap, struct slice word, struct slice rest)
{
    return slice_equal(gap, SLICE(":")) && slice_skip(&word, SLICE("//")) &&
           slice_starts_with(rest, SLICE("@")) && word.len >= SHAPED_MIN && !slice_has(word, '/') &&
           !is_placeholder(word);
}

size_t keys_leave_out(struct slice text, bool is_settings, const struct variables *sandbox,
                      struct buffer *out)
{
    size_t count = 0;
    for (struct slice name = SLICE(""), earlier_gap = SLICE(""); text.len > 0;) {
        struct slice named = find_named_key(name, text, is_settings);
        struct slice gap = named.len > 0 ? slice_head(text, (size_t)(named.ptr - text.ptr))
                                         : slice_take_while(&text, is_between_words);
        struct slice word = named.len > 0 ? named : slice_take_while(&text, is_word_character);
        if (named.len > 0)
            text = slice_from(text, gap.len + named.len);
        struct slice after_word = text;
        bool is_key = named.len > 0 || is_password_in_url(gap, earlier_gap, name, &text) ||
                      (word.len >= SHAPED_MIN && has_digit(word) && key_has_known_shape(word)) ||
                      (is_settings && looks_random(word) && !names_digest(name));
        if (is_key && is_placeholder(word)) {
            text = after_word;
            is_key = false;
        }
        if (!is_key && is_token_in_url(gap, word, text)) {
            gap.len += strlen("//");
            is_key = true;
        }
        const char *own = named.len > 0 ? variables_get(sandbox, name) : NULL;
        buffer_add(out, gap);
        buffer_add(out, !is_key ? word : slice_of(own ? own : KEY_LEFT_OUT));
        count += is_key;
        name = is_key ? SLICE("") : word;
        earlier_gap = gap;
    }
    return count;
}
