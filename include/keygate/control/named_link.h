/* Lists of credentials' names: those that are paused, or withdrawn from one sandbox. */
#pragma once

#include "keygate/base/compiler.h"
#include "keygate/base/list.h"
#include "keygate/base/name.h"

struct named_link {
    struct link link;
    char name[NAME_SIZE];
};

/* NULL without memory, or if the name is too long. */
MUST_USE struct named_link *named_link_new(const char *name);
/* NULL if the list does not have the name. */
struct named_link *named_link_find(const struct list *list, const char *name);
/* Frees every member, and leaves the list empty. */
void named_links_free(struct list *list);
