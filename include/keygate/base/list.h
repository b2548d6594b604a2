/* A doubly linked list whose links live inside its members. Zeroed lists and links are ready for use. */
#pragma once

#include "keygate/base/compiler.h"

struct link {
    struct link *next, *previous;
    struct list *list; /* NULL when in none */
};

struct list {
    struct link *first, *last;
    size_t count;
};

/* The body may remove `each`, but no other member. */
#define LIST_EACH(each, members)                                                                     \
    for (struct link * (each) = (members)->first, *each##_next = (each) ? (each)->next : NULL; each; \
         (each) = each##_next, each##_next = (each) ? (each)->next : NULL)

/* Takes the link out of its list, if it is in one. */
void list_remove(struct link *link);
/* Moves the link to the end of `list`, from wherever it is. */
void list_append(struct list *list, struct link *link);
/* Moves all of `other` to the end of `list`, in order. */
void list_append_all(struct list *list, struct list *other);
/* Removes and returns the first link, or NULL. */
struct link *list_pop(struct list *list);
