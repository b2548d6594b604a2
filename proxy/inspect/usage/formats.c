#include "keygate/inspect/usage.h"

struct usage_field *usage_field_child(const struct usage_field *parent, struct slice name)
{
    struct usage_field *child = parent ? parent->first_child : NULL;
    while (child && !slice_equal(child->name, name))
        child = child->next;
    return child;
}

static bool is_model_character(char c)
{
    return ascii_is_alnum(c) || ascii_is_one_of(c, "-_.:/@+~[]");
}

bool model_name_copy(struct slice name, char model[MODEL_SIZE])
{
    slice_skip(&name, SLICE("models/"));
    return slice_all(name, is_model_character) && slice_to_string(name, model, MODEL_SIZE);
}
