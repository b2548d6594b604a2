/* A rule with `action = mask`, which allows nothing, and masks fields in the responses that other rules
 * allow. */
#include "loader.h"

static bool is_mask_action(struct slice value)
{
    return slice_equal_nocase(ini_unquote(value), SLICE("mask"));
}

void finish_mask(struct loader *loader, struct rule *rule)
{
    static const char *keys[] = { "host", "path", "action", "mask", "graphql", "reason" };
    const struct ini_entry *action = ini_find(loader->section, SLICE("action"));
    if ((action && is_mask_action(action->value)) != (ini_find(loader->section, SLICE("mask")) != NULL)) {
        LOADER_ERROR(loader, "'mask' and 'action = mask' go together, in a rule of their own");
        return;
    }
    if (!rule_masks(rule))
        return;
    for (size_t i = 0; i < rule->lines.count; i++) {
        const char *key = rule->lines.items[i].key;
        if (!strings_contain((struct strings){ keys, COUNT_OF(keys) }, slice_of(key)))
            LOADER_ERROR(loader, "a mask holds for every request to its hosts and paths, so it takes no '%s'",
                         key);
    }
    if (!rule->reason)
        rule->reason = "This field is masked, so ask for it under its own name, with no alias";
}
