#include "syntax.h"

enum { FRAGMENTS_MAX = 10000 };

const char *const graphql_operation_kinds[3] = { "query", "mutation", "subscription" };

/* Takes the next token if it is of this kind and, unless `text` is NULL, has this text. */
static bool take(struct slice *rest, unsigned kind, const char *text, struct slice *taken)
{
    struct slice after = *rest;
    struct token token = graphql_take_token(&after);
    if (token.kind != kind || (text && !slice_equal(token.text, slice_of(text))))
        return false;
    *rest = after;
    if (taken)
        *taken = token.text;
    return true;
}

bool graphql_take_sign(struct slice *rest, const char *sign)
{
    return take(rest, TOKEN_PUNCTUATOR, sign, NULL);
}

bool graphql_take_name(struct slice *rest, struct slice *name)
{
    return take(rest, TOKEN_NAME, NULL, name);
}

bool graphql_skip_brackets(struct slice *rest, const char *opener)
{
    char open[JSON_DEPTH_MAX] = { opener[0] };
    for (size_t depth = graphql_take_sign(rest, opener); depth > 0;) {
        struct token token = graphql_take_token(rest);
        if (token.kind == TOKEN_BAD || token.kind == TOKEN_END)
            return false;
        char c = token.text.ptr[0];
        if (c == '{' || c == '(' || c == '[') {
            if (depth == JSON_DEPTH_MAX)
                return false;
            open[depth++] = c;
        } else if ((c == '}' || c == ')' || c == ']') && open[--depth] != (c == '}'   ? '{'
                                                                           : c == ')' ? '('
                                                                                      : '[')) {
            return false;
        }
    }
    return true;
}

bool graphql_skip_directives(struct slice *rest)
{
    bool ok = true;
    while (ok && graphql_take_sign(rest, "@"))
        ok = graphql_take_name(rest, NULL) && graphql_skip_brackets(rest, "(");
    return ok;
}

/* `*list` gets what is in round brackets, if those come next. */
static bool take_list_and_directives(struct slice *rest, struct slice *list)
{
    *list = *rest;
    if (!graphql_skip_brackets(rest, "("))
        return false;
    list->len -= rest->len;
    return graphql_skip_directives(rest);
}

/* Up to its selections. `*fragment` is its name if it is a fragment, and otherwise empty. */
static bool take_heading(struct slice *rest, struct slice *fragment, struct operation *operation)
{
    struct slice keyword;
    *fragment = SLICE("");
    *operation = (struct operation){ 0 };
    take(rest, TOKEN_STRING, NULL, NULL); /* a description */
    if (!graphql_take_name(rest, &keyword))
        return true;
    if (slice_equal(keyword, SLICE("fragment")))
        return graphql_take_name(rest, fragment) && take(rest, TOKEN_NAME, "on", NULL) &&
               graphql_take_name(rest, NULL) && graphql_skip_directives(rest);
    for (; operation->kind < COUNT_OF(graphql_operation_kinds); operation->kind++) {
        if (slice_equal(keyword, slice_of(graphql_operation_kinds[operation->kind]))) {
            graphql_take_name(rest, NULL);
            return take_list_and_directives(rest, &operation->variables);
        }
    }
    return false;
}

static bool take_definition(struct slice *rest, struct slice *fragment, struct operation *operation)
{
    if (!take_heading(rest, fragment, operation))
        return false;
    struct slice ahead = *rest;
    operation->selections = *rest;
    return graphql_take_sign(&ahead, "{") && graphql_skip_brackets(rest, "{");
}

static bool note_fragment(struct document *document, struct slice name, struct slice selections)
{
    if (document->fragments.count == FRAGMENTS_MAX || table_find(&document->fragments, name))
        return false;
    struct fragment *fragment = arena_alloc(&document->arena, sizeof *fragment);
    if (!fragment)
        return false;
    fragment->selections = selections;
    table_add(&document->fragments, &fragment->entry, name);
    return true;
}

bool graphql_document_open(struct slice text, struct document *document)
{
    slice_skip(&text, SLICE("\xef\xbb\xbf"));
    *document = (struct document){ .rest = text };
    while (!take(&text, TOKEN_END, NULL, NULL)) {
        struct slice fragment;
        struct operation operation;
        if (!take_definition(&text, &fragment, &operation))
            return false;
        if (fragment.len == 0)
            document->operation_count++;
        else if (!note_fragment(document, fragment, operation.selections))
            return false;
    }
    return document->rest.len > 0;
}

bool graphql_document_next(struct document *document, struct operation *operation)
{
    for (struct slice fragment; take_definition(&document->rest, &fragment, operation);) {
        if (fragment.len == 0)
            return true;
    }
    return false;
}

void graphql_document_free(struct document *document)
{
    table_free(&document->fragments);
    arena_free(&document->arena);
}

bool graphql_take_selection(const struct document *document, struct slice *rest, struct selection *selection)
{
    struct slice name = { 0 };
    *selection = (struct selection){ .kind = SELECTION_FIELD };
    if (!graphql_take_sign(rest, "...")) {
        if (!graphql_take_name(rest, &selection->alias))
            return false;
        selection->name = selection->alias;
        if (graphql_take_sign(rest, ":") && !graphql_take_name(rest, &selection->name))
            return false;
        return take_list_and_directives(rest, &selection->arguments);
    }
    if (!graphql_take_name(rest, &name) || slice_equal(name, SLICE("on"))) {
        selection->kind = SELECTION_INLINE;
        return (name.len == 0 || graphql_take_name(rest, NULL)) && graphql_skip_directives(rest);
    }
    struct table_entry *entry = table_find(&document->fragments, name);
    if (!entry)
        return false;
    selection->kind = SELECTION_SPREAD;
    selection->fragment = CONTAINER_OF(entry, struct fragment, entry);
    return graphql_skip_directives(rest);
}
