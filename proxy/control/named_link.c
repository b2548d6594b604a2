#include "keygate/control/named_link.h"

#include "keygate/base/slice.h"

#include <stdlib.h>

struct named_link *named_link_new(const char *name)
{
    struct named_link *named = calloc(1, sizeof *named);
    if (named && slice_to_string(slice_of(name), named->name, sizeof named->name))
        return named;
    free(named);
    return NULL;
}

struct named_link *named_link_find(const struct list *list, const char *name)
{
    LIST_EACH(link, list) {
        struct named_link *named = CONTAINER_OF(link, struct named_link, link);
        if (strcmp(named->name, name) == 0)
            return named;
    }
    return NULL;
}

void named_links_free(struct list *list)
{
    for (struct link *link; (link = list_pop(list));)
        free(CONTAINER_OF(link, struct named_link, link));
}
