#include "keygate/base/list.h"

void list_remove(struct link *link)
{
    struct list *list = link->list;
    if (!list)
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    list->count--;
    *link = (struct link){ 0 };
}

void list_append(struct list *list, struct link *link)
{
    list_remove(link);
    *link = (struct link){ .previous = list->last, .list = list };
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
    list->count++;
}

void list_append_all(struct list *list, struct list *other)
{
    while (other->first)
        list_append(list, other->first);
}

struct link *list_pop(struct list *list)
{
    struct link *first = list->first;
    if (first)
        list_remove(first);
    return first;
}
