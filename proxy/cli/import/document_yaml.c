/* From libyaml's events to jansson's values. Aliases are never expanded, so a file cannot grow by them. */
#include "document.h"

#include <yaml.h>

enum { DEPTH_MAX = 256, MERGED_MAX = 1000000 };

struct reader {
    yaml_parser_t parser;
    json_t *anchors; /* for each name, [value, height], or null while its value is being read */
    size_t merged;   /* how many members `<<` has copied */
    struct error *error;
};

struct node {
    json_t *value;
    size_t height; /* counting through aliases, since jansson frees by recursion */
};

static MUST_USE bool fault_at(struct reader *reader, yaml_mark_t mark, const char *fault)
{
    return FAIL(reader->error, "line %zu %s", mark.line + 1, fault);
}

static MUST_USE bool next_event(struct reader *reader, yaml_event_t *event)
{
    const yaml_parser_t *parser = &reader->parser;
    if (yaml_parser_parse(&reader->parser, event))
        return true;
    if (parser->error == YAML_READER_ERROR)
        return FAIL(reader->error, "byte %zu is not valid YAML in UTF-8: %s", parser->problem_offset,
                    parser->problem);
    return FAIL(reader->error, "line %zu is not valid YAML at column %zu: %s", parser->problem_mark.line + 1,
                parser->problem_mark.column + 1, parser->problem ? parser->problem : "out of memory");
}

static json_t *scalar_of(const yaml_event_t *event)
{
    struct slice text = { (const char *)event->data.scalar.value, event->data.scalar.length };
    bool is_null = text.len == 0 || slice_equal(text, SLICE("~"));
    return is_null && event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE ? json_null() : view_text(text);
}

static MUST_USE bool read_alias(struct reader *reader, const yaml_event_t *event, struct node *node)
{
    const json_t *anchor = json_object_get(reader->anchors, (const char *)event->data.alias.anchor);
    if (!anchor)
        return fault_at(reader, event->start_mark, "has an alias with no anchor before it");
    if (json_is_null(anchor))
        return fault_at(reader, event->start_mark, "has an alias inside its own anchor, which is a loop");
    node->value = json_incref(json_array_get(anchor, 0));
    node->height = (size_t)json_integer_value(json_array_get(anchor, 1));
    return true;
}

/* `<<` brings in the members of a mapping, or of each in a list. Those that are there already stay. */
static MUST_USE bool merge(struct reader *reader, json_t *mapping, yaml_mark_t mark)
{
    json_t *sources = json_incref(json_object_get(mapping, "<<"));
    if (!sources)
        return true;
    json_object_del(mapping, "<<");
    bool ok = true;
    for (size_t i = 0; ok && i < (json_is_array(sources) ? json_array_size(sources) : 1); i++) {
        json_t *source = json_is_array(sources) ? json_array_get(sources, i) : sources;
        reader->merged += 1 + json_object_size(source);
        if (reader->merged > MERGED_MAX)
            ok = fault_at(reader, mark, "merges too much with <<");
        else if (json_object_update_missing(mapping, source) != 0)
            ok = fault_at(reader, mark, "starts a mapping whose << names no mapping");
    }
    json_decref(sources);
    return ok;
}

static MUST_USE bool add_member(struct reader *reader, json_t *mapping, const json_t *key, json_t *value,
                                yaml_mark_t mark)
{
    const char *name = json_is_null(key) ? "" : json_string_value(key);
    if (!name || strlen(name) != json_string_length(key))
        return fault_at(reader, mark, "has a key that is not text");
    if (json_object_get(mapping, name))
        return FAIL(reader->error, "line %zu repeats the key '%.200s'", mark.line + 1, name);
    return json_object_set(mapping, name, value) == 0 || fault_at(reader, mark, "cannot be stored");
}

static MUST_USE bool read_node(struct reader *reader, const yaml_event_t *event, size_t depth,
                               struct node *node);

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX */
static MUST_USE bool read_children(struct reader *reader, size_t depth, struct node *parent)
{
    json_t *key = NULL;
    yaml_mark_t key_mark = { 0 };
    yaml_event_t event;
    bool ok = true, has_ended = false;
    while (ok && !has_ended && (ok = next_event(reader, &event))) {
        struct node child = { 0 };
        has_ended = event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        ok = has_ended || read_node(reader, &event, depth + 1, &child);
        if (ok && !has_ended) {
            parent->height = child.height < parent->height ? parent->height : child.height + 1;
            if (json_is_array(parent->value)) {
                json_array_append(parent->value, child.value);
            } else if (!key) {
                key = json_incref(child.value);
                key_mark = event.start_mark;
            } else {
                ok = add_member(reader, parent->value, key, child.value, key_mark);
                json_decref(key);
                key = NULL;
            }
        }
        json_decref(child.value);
        yaml_event_delete(&event);
    }
    json_decref(key);
    return ok;
}

/* The caller frees the node's value, even after a failure. */
/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX */
static bool read_node(struct reader *reader, const yaml_event_t *event, size_t depth, struct node *node)
{
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, event, node);
    const char *anchor;
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = (const char *)event->data.scalar.anchor;
        node->value = scalar_of(event);
    } else {
        bool is_mapping = event->type == YAML_MAPPING_START_EVENT;
        anchor =
            (const char *)(is_mapping ? event->data.mapping_start.anchor : event->data.sequence_start.anchor);
        node->value = is_mapping ? json_object() : json_array();
        if (anchor)
            json_object_set_new(reader->anchors, anchor, json_null());
        if (depth <= DEPTH_MAX && !read_children(reader, depth, node))
            return false;
        if (depth + node->height > DEPTH_MAX)
            return fault_at(reader, event->start_mark, "is nested too deeply");
        if (!merge(reader, node->value, event->start_mark))
            return false;
    }
    if (anchor)
        json_object_set_new(reader->anchors, anchor,
                            json_pack("[OI]", node->value, (json_int_t)node->height));
    return true;
}

static MUST_USE bool read_stream(struct reader *reader, struct node *root)
{
    yaml_event_t event;
    bool ok = true, has_ended = false;
    while (ok && !has_ended && (ok = next_event(reader, &event))) {
        has_ended = event.type == YAML_STREAM_END_EVENT;
        if (event.type == YAML_DOCUMENT_START_EVENT && root->value)
            ok = fault_at(reader, event.start_mark, "starts a second document");
        else if (event.type == YAML_ALIAS_EVENT || event.type == YAML_SCALAR_EVENT ||
                 event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT)
            ok = read_node(reader, &event, 0, root);
        yaml_event_delete(&event);
    }
    return ok && (root->value || FAIL(reader->error, "it is empty"));
}

json_t *document_parse_yaml(struct slice text, struct error *error)
{
    struct reader reader = { .error = error };
    struct node root = { 0 };
    if (!yaml_parser_initialize(&reader.parser)) {
        error_format(error, "out of memory");
        return NULL;
    }
    reader.anchors = json_object();
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text.ptr, text.len);
    bool ok = read_stream(&reader, &root);
    yaml_parser_delete(&reader.parser);
    json_decref(reader.anchors);
    if (ok)
        return root.value;
    json_decref(root.value);
    return NULL;
}
