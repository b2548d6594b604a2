/* A file of JSON or YAML as jansson's values, and the references within it. */
#pragma once

#include "keygate/base/error.h"
#include "keygate/base/view.h"

/* Reads JSON, or YAML if the text does not start with a brace. NULL on failure. */
MUST_USE json_t *document_read(const char *path, struct error *error);

/* One YAML document, in which every scalar but null becomes a string. An alias shares its anchor's value. */
MUST_USE json_t *document_parse_yaml(struct slice text, struct error *error);

/* What the node's `$ref` names, or NULL if it has none. It fails for anything outside the document. */
MUST_USE bool document_follow(json_t *root, const json_t *node, json_t **target, struct error *error);

/* Follows references until `*node` is none. It fails if they form a loop. */
MUST_USE bool document_resolve(json_t *root, json_t **node, struct error *error);
