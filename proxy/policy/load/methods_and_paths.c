/* Reading a rule's `method` and `path`. */
#include "loader.h"

#include "keygate/base/glob.h"

static bool is_method_character(char c)
{
    return ascii_is_letter(c) || c == '-';
}

/* A mistyped method in a deny rule would deny nothing, so one that is close to a common one gets a warning.
 */
static void warn_of_typo(struct loader *loader, struct slice method)
{
    static const char *const common[] = { "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS" };
    struct suggestion suggestion = { .typed = method };
    for (size_t i = 0; i < COUNT_OF(common); i++)
        suggestion_offer(&suggestion, common[i]);
    if (suggestion.distance > 0 && suggestion.distance <= 2)
        diagnostics_warn(loader->diagnostics, loader->at, "'%.*s' is an unusual method; the nearest is %s",
                         SLICE_ARG(method), suggestion.nearest);
}

void read_method(struct loader *loader, struct slice value, void *field)
{
    if (value.len == 0 || !slice_all(value, is_method_character)) {
        LOADER_ERROR(loader,
                     "'%.*s' is not a method: separate methods with commas, or leave the key out for any",
                     SLICE_ARG(value));
        return;
    }
    warn_of_typo(loader, value);
    ARENA_PUSH(loader->arena, (struct strings *)field, arena_string(loader->arena, value));
}

static const char *path_pattern_fault(struct slice pattern)
{
    if (!slice_starts_with(pattern, SLICE("/")))
        return "it must start with /";
    if (slice_has(pattern, '?') || slice_has(pattern, '#'))
        return "a path has no ? or #; put parameters under 'query'";
    if (slice_has(pattern, ' ') || slice_has(pattern, '\t'))
        return "separate paths with commas, and write a space as %20";
    if (slice_has(pattern, '{') || slice_has(pattern, '}'))
        return "write * for any segment, {NAME} for a variable, and a brace as %7B or %7D";
    if (!glob_is_path(pattern))
        return "** must be a whole segment, as in /a/**";
    if (slice_find(pattern, SLICE("%2a")) < pattern.len || slice_find(pattern, SLICE("%2A")) < pattern.len)
        return "a literal asterisk cannot be matched";
    return path_check(pattern).cause;
}

/* One reading drops all from a semicolon to the next slash, which a value could bring. */
static bool has_variable_in_parameters(struct slice delimited)
{
    while (delimited.len > 0) {
        struct slice segment = slice_next(&delimited, '/');
        if (slice_has(slice_from(segment, slice_find(segment, SLICE(";"))), PATH_DELIMITER))
            return true;
    }
    return false;
}

void read_path_pattern(struct loader *loader, struct slice value, void *field)
{
    struct rule *rule = field;
    const char *fault = path_pattern_fault(loader_sample(loader, value));
    struct slice delimited = loader_compile_variables(loader, value, PATH_DELIMITER);
    if (!fault && has_variable_in_parameters(delimited))
        fault = "a variable cannot follow a ; in its segment";
    if (fault) {
        LOADER_ERROR(loader, "'%.*s' is not a path pattern: %s", SLICE_ARG(value), fault);
        return;
    }
    struct path_pattern pattern;
    unsigned steps = path_ambiguities(delimited);
    if (slice_find(delimited, SLICE(":encoded\\")) < delimited.len)
        steps |= PATH_SPLIT_ESCAPED;
    for (unsigned reading = 0; reading < PATH_READINGS; reading++) {
        if (reading & ~steps) {
            pattern.readings[reading] = pattern.readings[reading & steps];
            continue;
        }
        struct buffer text = { 0 };
        path_read(delimited, reading, &text);
        pattern.readings[reading] = loader_keep(loader, &text);
    }
    rule->path_ambiguities |= steps;
    ARENA_PUSH(loader->arena, &rule->paths, pattern);
}
