/* Where a request keeps its GraphQL documents (GraphQL over HTTP, section 5). */
#include "keygate/inspect/graphql.h"

#include "keygate/base/encoding.h"
#include "keygate/http/query.h"
#include "keygate/inspect/json.h"
#include "keygate/inspect/media.h"

#define PERSISTED OBSTACLE(UNREADABLE, "the GraphQL request has no 'query', or names a stored one")

/* Servers run the document that one of these names, whatever `query` says. */
static const char *const document_ids[] = { "id", "documentId", "doc_id", "queryId" };

static struct obstacle read_document(struct inspection *inspection, struct slice document,
                                     struct slice object, struct graphql_reader *reader)
{
    struct obstacle obstacle = inspection_spend(inspection, (uint64_t)document.len * EFFORT_EACH_VALUE);
    return obstacle.kind ? obstacle : reader->read(reader, document, object);
}

static struct obstacle read_url(struct inspection *inspection, bool has_body, struct graphql_reader *reader)
{
    struct query_cursor cursor = { .rest = inspection->request->query };
    struct buffer document = { 0 };
    struct obstacle obstacle = NO_OBSTACLE;
    bool extended = false, is_found = false;
    for (struct parameter parameter; !obstacle.kind && query_next(&cursor, &parameter);) {
        enum name_match match = parameter_is_named(&parameter, SLICE("query"));
        extended |= parameter_is_within(&parameter, SLICE("extensions"));
        for (size_t i = 0; i < COUNT_OF(document_ids); i++) {
            if (parameter_is_named(&parameter, slice_of(document_ids[i])) != NAME_DIFFERS)
                obstacle = PERSISTED;
        }
        if (match == NAME_DIFFERS)
            continue;
        percent_decode_form(parameter.value, &document);
        obstacle = has_body || match != NAME_EQUALS || is_found || slice_has(parameter.value, ';')
                       ? OBSTACLE(UNREADABLE, "the GraphQL 'query' is given twice, or in a doubtful spelling")
                   : document.failed ? NO_MEMORY_TO_INSPECT
                                     : read_document(inspection, buffer_slice(&document), SLICE(""), reader);
        is_found = true;
    }
    buffer_free(&document);
    return extended && !has_body && !is_found ? PERSISTED : obstacle;
}

static struct obstacle read_object(struct inspection *inspection, struct slice object,
                                   struct graphql_reader *reader)
{
    struct slice value;
    struct obstacle obstacle = inspection_spend(inspection, 0);
    if (obstacle.kind)
        return obstacle;
    for (size_t i = 0; i < COUNT_OF(document_ids); i++) {
        if (!json_step(object, slice_of(document_ids[i]), &inspection->memo, &value) ||
            (value.len > 0 && !slice_equal(value, SLICE("null"))))
            return PERSISTED;
    }
    if (!json_step(object, SLICE("query"), &inspection->memo, &value))
        return AMBIGUOUS_KEY;
    if (!json_opens_with(value, '"'))
        return PERSISTED;
    struct buffer document = { .cap = SIZE_MAX };
    json_write_meaning(value, &document);
    obstacle = document.failed ? NO_MEMORY_TO_INSPECT
                               : read_document(inspection, buffer_slice(&document), object, reader);
    buffer_free(&document);
    return obstacle;
}

struct obstacle graphql_find_documents(struct inspection *inspection, struct graphql_reader *reader)
{
    if (inspection->is_recalled && inspection->request->query.len > 0)
        return OBSTACLE(UNSEEN, NULL);
    struct slice body;
    bool is_bare = media_is(inspection->request->fields, SLICE("application/graphql"));
    struct obstacle obstacle =
        is_bare ? inspection_text(inspection, true, NULL, &body) : inspection_json(inspection, &body);
    if (obstacle.kind || (obstacle = read_url(inspection, body.len > 0, reader)).kind || body.len == 0)
        return obstacle;
    if (is_bare)
        return read_document(inspection, body, SLICE(""), reader);
    struct json_cursor batch = json_enter_batch(body);
    for (struct slice object; !obstacle.kind && json_next(&batch, &object);)
        obstacle = read_object(inspection, object, reader);
    return obstacle;
}

struct root_reader {
    struct graphql_reader reader;
    struct operations *operations;
};

static struct obstacle read_roots(struct graphql_reader *reader, struct slice document, struct slice object)
{
    (void)object;
    return graphql_read_document(document, CONTAINER_OF(reader, struct root_reader, reader)->operations);
}

struct obstacle graphql_read_request(struct inspection *inspection, struct operations *operations)
{
    struct root_reader roots = { { read_roots }, operations };
    return graphql_find_documents(inspection, &roots.reader);
}
