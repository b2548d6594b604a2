#include "key_shapes.h"

#include "keygate/base/glob.h"

enum { PLAIN_WORD_MAX = 7, SHAPED_MIN = 16, RANDOM_RUN_MIN = 20 };

static const char *const key_names[] = { "*KEY",          "*KEY_ID",    "*KEYS",    "*TOKEN*",
                                         "*SECRET*",      "*PASSWORD*", "*PASSWD*", "*_PASS",
                                         "*CREDENTIAL*",  "*_PAT",      "*_AUTH",   "*_DSN",
                                         "AUTHORIZATION", "COOKIE" };

static const char *const key_values[] = { "sk-**",    "sk_live_**", "gh*_**",       "github_pat_**",
                                          "glpat-**", "xox*-**",    "AKIA*",        "AIza*",
                                          "hf_*",     "*://*:*@**", "-----BEGIN **" };

bool key_name_is_usual(struct slice name)
{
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

/* Whether what stands between two words makes the second a value of the first: `=`, `": "`, or `", "` after a
 * flag. */
static bool assigns(struct slice name, struct slice gap)
{
    if (slice_has(gap, '{') || slice_has(gap, '[') || slice_has(gap, '$'))
        return false; /* a structure, or the name of a variable that holds the key */
    if (slice_starts_with(name, SLICE("-")))
        return true;
    return !slice_has(gap, '\n') && !slice_has(gap, ',') && (slice_has(gap, '=') || slice_has(gap, ':'));
}

/* Settings often name the variable, file or number that is meant, rather than hold a key. */
static bool is_reference(struct slice name, struct slice word)
{
    return slice_all(word, ascii_is_digit) || slice_ends_with_nocase(name, SLICE("env_key")) ||
           slice_ends_with_nocase(name, SLICE("_var")) || slice_starts_with(word, SLICE("~/"));
}

/* The rest of a value, which may have characters that no word has, as a password does. */
static struct slice take_value(struct slice word, struct slice gap, struct slice *rest)
{
    bool is_quoted = slice_ends_with(gap, SLICE("\"")) || slice_ends_with(gap, SLICE("'"));
    struct slice more = *rest;
    if (!is_quoted) {
        slice_next_of(rest, " \t\r\n\"'`,;&\\)]}");
    } else {
        while (rest->len > 0 && rest->ptr[0] != gap.ptr[gap.len - 1] && rest->ptr[0] != '\n')
            *rest = slice_from(*rest, rest->ptr[0] == '\\' ? 2 : 1);
    }
    return (struct slice){ word.ptr, word.len + more.len - rest->len };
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

size_t keys_leave_out(struct slice text, bool is_settings, const struct variables *sandbox,
                      struct buffer *out)
{
    size_t count = 0;
    for (struct slice name = SLICE(""), earlier_gap = SLICE(""); text.len > 0;) {
        struct slice gap = slice_take_while(&text, is_between_words),
                     word = slice_take_while(&text, is_word_character);
        struct slice after_value = text;
        bool follows_scheme = is_scheme_of_login(name) && slice_equal(gap, SLICE(" "));
        bool is_named = word.len > 0 && (follows_scheme || (assigns(name, gap) && key_name_is_usual(name)));
        struct slice value = is_named ? take_value(word, gap, &after_value) : word;
        /* Prose says "token: required", and so needs more to go by. */
        bool is_key = is_named && !is_scheme_of_login(word) && !is_reference(name, word) &&
                      (is_settings && !follows_scheme
                           ? value.len > PLAIN_WORD_MAX || slice_has_nocase(name, SLICE("pass"))
                           : value.len >= SHAPED_MIN && has_digit(word));
        if (is_key)
            text = after_value;
        is_key = is_key || is_password_in_url(gap, earlier_gap, name, &text) ||
                 (word.len >= SHAPED_MIN && has_digit(word) && key_has_known_shape(word)) ||
                 (is_settings && looks_random(word));
        const char *own = is_key && is_named ? variables_get(sandbox, name) : NULL;
        buffer_add(out, gap);
        buffer_add(out, !is_key ? word : slice_of(own ? own : KEY_LEFT_OUT));
        count += is_key;
        name = is_key ? SLICE("") : word;
        earlier_gap = gap;
    }
    return count;
}
